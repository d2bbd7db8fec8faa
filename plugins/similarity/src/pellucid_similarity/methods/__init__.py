"""The explainer."""
