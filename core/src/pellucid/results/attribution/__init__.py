"""Attributions: the result, its tables and its plots."""
