"""The explainers."""
