"""Shapley values from a model's structure."""
