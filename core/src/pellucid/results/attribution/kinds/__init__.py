"""Attributions to data other than tables."""
