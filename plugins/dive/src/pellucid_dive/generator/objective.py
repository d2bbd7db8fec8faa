"""The loss of the beta-TCVAE (Chen et al., 2018)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pellucid_dive import kernels

_CYCLES = 4  # Of the penalty's weight over a whole training, as Fu et al. recommend.


class Divergence(NamedTuple):
    """The three parts of the mean divergence of the posteriors from the prior, in nats."""

    information: Tensor
    total_correlation: Tensor
    marginals: Tensor


def stratified_log_weights(batch: int, population: int, device: torch.device) -> Tensor:
    """Weights under which a batch's posteriors estimate the whole data's mixture without bias.

    A code came from its own image, which is one among `population`; the rest of the batch stands for all others.
    """
    others = max(batch - 1, 1)
    weights = torch.full((batch, batch), 1 / others, device=device)
    rows = torch.arange(batch, device=device)
    weights[rows, (rows + 1) % batch] = (population - others) / (population * others)
    weights[rows, rows] = 1 / population
    return weights.log()


def decompose(z: Tensor, mean: Tensor, log_variance: Tensor, population: int) -> Divergence:
    """Estimate the parts from one code `z` for each image of a batch, drawn from its posterior."""
    log_weights = stratified_log_weights(len(z), population, z.device).to(z.dtype)
    joint, marginals = kernels.mixture_log_densities(z, mean, log_variance, log_weights)
    posterior = -0.5 * ((z - mean) ** 2 * torch.exp(-log_variance) + log_variance + math.log(2 * math.pi)).sum(1)
    prior = -0.5 * (z**2 + math.log(2 * math.pi)).sum(1)
    product = marginals.sum(1)
    return Divergence((posterior - joint).mean(), (joint - product).mean(), (product - prior).mean())


def penalty(z: Tensor, mean: Tensor, log_variance: Tensor, population: int, beta: float) -> Tensor:
    """Information + beta x total correlation + marginals. Their plain sum has a closed form, which is less noisy."""
    divergence = 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum(1).mean()
    if beta == 1:
        return divergence
    return divergence + (beta - 1) * decompose(z, mean, log_variance, population).total_correlation


def annealing(step: int, steps: int) -> float:
    """The penalty's weight: in each cycle it rises from 0 to 1 over the first half, then stays (Fu et al., 2019)."""
    return min(1.0, 2 * (step * _CYCLES / steps % 1))
