"""Counterfactuals by reinforcement learning."""
