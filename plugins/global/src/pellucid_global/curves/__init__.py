"""The grids and the mathematics of effect curves."""
