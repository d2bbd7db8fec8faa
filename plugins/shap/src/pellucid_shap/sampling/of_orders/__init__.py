"""Estimates from sampled orders of the players and background rows."""
