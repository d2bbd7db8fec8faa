"""Pellucid's benchmarks. `python -m benchmarks list`, from the repository's root, names them."""
