"""The options and terms that CEM and prototypes share: the elastic net, and an autoencoder's error."""

from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import options
from pellucid_counterfactuals import autoencoders
from pellucid_counterfactuals.autoencoders import Coder, Design
from pellucid_counterfactuals.constrained import ConstrainedMethod
from pellucid_counterfactuals.gradient.optimiser import Optimiser, Slope
from pellucid_counterfactuals.gradient.slopes import differentiated
from pellucid_counterfactuals.problem import Problem

# From the lanes' standard values, and their rows, to a penalty for each.
Term = Callable[[Tensor, Tensor], Tensor]


@attrs.frozen(eq=False, kw_only=True, slots=False)
class ElasticMethod(ConstrainedMethod):
    """Weighs a change by its L1 norm, its squared L2 norm, and how badly an autoencoder rebuilds the outcome.

    Args:
        l2: The weight of the squared L2 norm, where that of the L1 norm is 1. More of it spreads a change out.
        autoencoder: True to train a small one in `fit`; or your own, as one network or as (encoder, decoder).
        realism: The weight of the autoencoder's squared error.
        steps: The most steps of the optimiser.
    """

    l2: float = attrs.field(default=0.02, validator=options.number(0))
    autoencoder: Any = attrs.field(default=None, validator=autoencoders.choice)
    realism: float = attrs.field(default=0.5, validator=options.number(0))
    steps: int = attrs.field(default=150, validator=options.whole(1))

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Take rows or images like those of training, and train an autoencoder on them if one is wanted."""
        super().fit(X, categorical=categorical)
        if self._trains():
            with self.running() as run:
                self.state["autoencoder"] = autoencoders.trained(Design.of(self), self.fitted_points, self.seed, run)
        return self

    def _trains(self) -> bool:
        return self.autoencoder is True

    def _optimiser(self) -> Optimiser:
        return Optimiser(l1=1, l2=self.l2, steps=self.steps)

    def _coder(self) -> Coder:
        if self.autoencoder is None and "autoencoder" not in self.state:
            return Coder(None, None, None)
        return Coder.of(self.autoencoder, Design.of(self), self.state.get("autoencoder"))

    def _realism(self, coder: Coder) -> list[Term]:
        if (rebuild := coder.rebuild) is None or not self.realism:
            return []
        return [lambda standard, rows: self.realism * (standard - rebuild(standard)).square().sum(1)]

    def _penalty(self, problem: Problem, terms: list[Term], starts: np.ndarray, owners: np.ndarray) -> Slope | None:
        """The sum of the terms, as a function of each lane's shift."""
        if not terms:
            return None
        design = Design.of(self)
        base, scale = design(starts), torch.tensor(problem.space.scale[owners][:, design.numeric])

        def total(shifts: Tensor, lanes: Tensor) -> Tensor:
            moves = shifts[:, design.numeric] * scale[lanes]
            standard = design.standard(
                base[lanes] + torch.nn.functional.pad(moves, (0, base.shape[1] - moves.shape[1]))
            )
            return torch.stack([term(standard, torch.tensor(owners)[lanes]) for term in terms]).sum(0)

        return differentiated(total)
