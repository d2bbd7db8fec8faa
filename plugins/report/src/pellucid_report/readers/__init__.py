"""Opens the user's models and data."""
