"""The base classes of methods, and what runs around each call of `fit` or `explain`."""
