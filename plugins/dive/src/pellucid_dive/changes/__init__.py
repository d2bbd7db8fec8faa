"""Changes that can be made to any image, and how each is estimated from two sets of images."""
