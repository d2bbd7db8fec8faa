"""Proofs, for tree ensembles, that no answer changes fewer columns, or that there is none."""
