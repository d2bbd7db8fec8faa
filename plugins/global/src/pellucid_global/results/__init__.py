"""Effects, and their plots."""
