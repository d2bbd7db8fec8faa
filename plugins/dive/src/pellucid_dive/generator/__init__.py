"""DiVE's generator: its networks, its loss and its latent space."""
