"""The plots of attributions."""
