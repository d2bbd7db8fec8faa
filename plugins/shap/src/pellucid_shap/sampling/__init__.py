"""Shapley values of a black box."""
