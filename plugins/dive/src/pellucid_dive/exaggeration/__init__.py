"""Progressive Exaggeration (Singla et al., 2020): a conditional GAN that redraws an image at a wanted probability."""
