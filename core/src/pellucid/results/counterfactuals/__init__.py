"""Counterfactuals, for tables and for images."""
