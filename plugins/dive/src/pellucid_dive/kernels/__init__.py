"""The three operations on DiVE's hot path."""

from pellucid_dive.kernels.twins import Motion, latent_step, mixture_log_densities, modulated_swish

__all__ = ["Motion", "latent_step", "mixture_log_densities", "modulated_swish"]
