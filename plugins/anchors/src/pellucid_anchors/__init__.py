"""Anchors for tables, texts and images."""

__version__ = "0.1.0"
