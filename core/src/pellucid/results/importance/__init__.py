"""Rankings of features, and comparisons of two attributions."""
