"""The integral along a path."""
