"""Benchmarks of DiVE and Progressive Exaggeration."""
