"""Faithfulness, and its plot."""
