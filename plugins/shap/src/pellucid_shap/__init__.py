"""Shapley values for Pellucid."""

__version__ = "0.1.0"
