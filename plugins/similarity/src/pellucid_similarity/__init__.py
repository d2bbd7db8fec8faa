"""Similar training examples for Pellucid."""

__version__ = "0.1.0"
