"""Audits and walks, and their plots."""
