"""The audit: changes that flip the classifier for many images."""
