"""Images with known biases, classifiers for them, and studies over several seeds."""
