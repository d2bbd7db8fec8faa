"""Adapters hide a model's framework. No other part of Pellucid looks inside a model."""
