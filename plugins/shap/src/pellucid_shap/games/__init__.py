"""The players, and what a coalition of them is worth."""
