"""Rules, and their plots."""
