"""Pertinent positives and summaries of recourse, and their plots."""
