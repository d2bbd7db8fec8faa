"""Recourse: a search without gradients, training or torch."""
