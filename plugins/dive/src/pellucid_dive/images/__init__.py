"""Images as the methods handle them, and the classifier's view of them."""
