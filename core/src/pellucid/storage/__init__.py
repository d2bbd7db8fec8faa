"""`.pellucid` files: a zip of one JSON manifest and plain arrays. Opening one runs no code."""
