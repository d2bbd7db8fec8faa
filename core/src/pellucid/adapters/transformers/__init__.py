"""The pipelines of `transformers`. Its bare models are torch modules."""
