"""Estimates from sampled coalitions."""
