"""What only some models offer: trees, layers, gradients for parameters, and texts."""
