"""Proposes changes and ranks them, on the images that are not held out."""
