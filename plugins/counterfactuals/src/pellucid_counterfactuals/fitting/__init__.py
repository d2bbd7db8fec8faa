"""What `fit` learns from the data, and what is computed from the model."""
