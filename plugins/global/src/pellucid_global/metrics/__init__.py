"""The metrics of permutation importance."""
