"""A complete plugin: two methods, a result type, an adapter and a tree reader."""
