"""Baselines, and how each kind of input gets its credit."""
