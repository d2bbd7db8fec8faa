"""Neighbours and suspects, and their plots."""
