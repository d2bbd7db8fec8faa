"""Smooth terms that CEM and prototypes add to the optimiser's loss, such as an autoencoder's error."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pellucid_counterfactuals.search.autoencoders import Autoencoder, Encoding
from pellucid_counterfactuals.search.gradient.gradients import differentiated
from pellucid_counterfactuals.search.gradient.optimiser import ValueAndGradient
from pellucid_counterfactuals.search.problem import Problem

# From the lanes' standard values, and their rows, to a penalty for each.
Term = Callable[[Tensor, Tensor], Tensor]


def realism_terms(autoencoder: Autoencoder, weight: float) -> list[Term]:
    """The squared error with which the autoencoder rebuilds a point, if it can."""
    rebuild = autoencoder.rebuild
    if rebuild is None or not weight:
        return []
    return [lambda standard, rows: weight * (standard - rebuild(standard)).square().sum(1)]


def total(
    problem: Problem, encoding: Encoding, terms: list[Term], starts: np.ndarray, owners: np.ndarray
) -> ValueAndGradient:
    """The sum of the terms, as a function of each lane's shift."""
    base = encoding(problem.unfold(starts, owners))
    scale = torch.tensor(problem.space.scale[owners][:, encoding.numeric])

    def penalties(shifts: Tensor, lanes: Tensor) -> Tensor:
        moves = shifts[:, encoding.numeric] * scale[lanes]
        moves = functional.pad(moves, (0, base.shape[1] - moves.shape[1]))  # Categories stay as they start.
        standard = encoding.standard(base[lanes] + moves)
        rows = torch.tensor(owners)[lanes]
        return torch.stack([term(standard, rows) for term in terms]).sum(0)

    return differentiated(penalties)
