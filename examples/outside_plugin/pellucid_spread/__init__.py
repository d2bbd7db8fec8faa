"""A complete plugin: one method, and one adapter."""
