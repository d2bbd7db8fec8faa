"""Opens the model that a command names."""
