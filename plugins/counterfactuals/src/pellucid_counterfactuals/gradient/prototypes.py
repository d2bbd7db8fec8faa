"""Counterfactuals guided by prototypes (Van Looveren and Klaise, 2019)."""

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pellucid import Adapter, ModelError, OptionError, options
from pellucid.data import Reference, Table
from pellucid_counterfactuals.autoencoders import Coder, Design
from pellucid_counterfactuals.gradient import categories
from pellucid_counterfactuals.gradient.descent import Descent, Penalty
from pellucid_counterfactuals.gradient.elastic import ElasticMethod
from pellucid_counterfactuals.method import CounterfactualMethod
from pellucid_counterfactuals.problem import Answers, Problem

_SHARES = {"abdm": 1.0, "mvdm": 0.0}


@attrs.frozen(eq=False, kw_only=True)
class Prototypes(ElasticMethod, CounterfactualMethod):
    """Pulls the search towards nearby fitted inputs that have the target.

    They are found in the encoder's space, and without an encoder in k-d trees of the scaled columns. Images get a
    small autoencoder by default.

    Args:
        neighbours: How many inputs make a prototype.
        prototype: Their "mean", or the "last", which is the farthest of them.
        pull: The prototype's first pull, where that of the L1 norm is 1. By default 0.2 on tables and 8 on images.
        category_distance: Learnt from the other columns ("abdm"), from the predictions ("mvdm"), or a blend, given
            as the share of the first.
        trust: The least trust score of an answer: its distance to the fitted inputs of the nearest other class, over
            that to those of its own.
        prediction_term: False follows the prototype alone, and only checks predictions. It is much faster on a black
            box, and works on trees.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import Prototypes

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(Prototypes(model).fit(X).explain(X[60:62], target=2))
        ```
    """

    neighbours: int = attrs.field(default=5, validator=options.whole(1))
    prototype: str = attrs.field(default="mean", validator=options.one_of("mean", "last"))
    pull: float | None = attrs.field(default=None, validator=options.positive | options.none)
    category_distance: Any = attrs.field(default="abdm", validator=options.one_of(*_SHARES) | options.between(0, 1))
    trust: float | None = attrs.field(default=None, validator=options.positive | options.none)
    prediction_term: bool = attrs.field(default=True, validator=options.flag)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.prediction_term and "smooth" not in self.adapter.capabilities:
            raise ModelError(
                "counterfactual-proto needs a model with a slope to follow, and trees and labels are flat. "
                "Use recourse, or pass prediction_term=False."
            )
        if self.trust is not None and self.adapter.returns == "values":
            raise OptionError("trust compares classes, so it needs a classifier.")

    def _trains(self) -> bool:
        return self.autoencoder is True or (self.autoencoder is None and "images" in self.state)

    def query_model(self, adapter: Adapter, reference: Reference, table: Table) -> dict[str, Any]:
        learnt = super().query_model(adapter, reference, table)
        said, share = learnt["said"], _SHARES.get(self.category_distance, self.category_distance)
        predictions = categories.quartiles(said.scores[:, 0]) if said.labels is None else said.labels.astype(str)
        return learnt | {"prices": categories.prices(reference, predictions, share)}

    def _places(self, coder: Coder, points: np.ndarray) -> np.ndarray:
        """Points in the space where neighbours are sought. Without an encoder, the standard numbers come first."""
        design = Design.of(self)
        if coder.encode is not None:
            return coder.codes(design, points)
        numbers = points[:, design.numeric]
        parts = [np.nan_to_num((numbers - design.centre) / design.scale)]
        for column, distances in self.cache["model_facts"].get("prices", {}).items():
            table = np.pad(categories.embedded(distances), ((0, 1), (0, 0)))
            parts.append(table[np.nan_to_num(points[:, column], nan=-1).astype(int)])
        return np.hstack(parts)

    def _fitted_places(self, coder: Coder) -> np.ndarray:
        if "places" not in self.cache:
            self.cache["places"] = self._places(coder, self.fitted_points)
        return self.cache["places"]

    def _prepared(self, problem: Problem) -> Problem:
        assert self.known is not None
        space = attrs.evolve(problem.space, prices=self.cache["model_facts"].get("prices", {}))
        if self.trust is None:
            return attrs.evolve(problem, space=space)
        coder, classes = self._coder(), problem.goal.scores_in(self.known).argmax(axis=1)
        trees = {own: KDTree(self._fitted_places(coder)[classes == own]) for own in np.unique(classes).tolist()}

        def trusted(points: np.ndarray, scores: np.ndarray) -> np.ndarray:
            places = self._places(coder, points)
            # The second neighbour, so that one stray input does not decide (Jiang et al., 2018).
            distances = np.column_stack([tree.query(places, [min(2, tree.n)])[0][:, 0] for tree in trees.values()])
            own = scores.argmax(axis=1)[:, None] == np.array(list(trees))
            near, other = (np.where(which, distances, np.inf).min(axis=1) for which in (own, ~own))
            return other >= self.trust * near

        return attrs.evolve(problem, space=space, trusted=trusted)

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        assert self.known is not None
        coder, goal = self._coder(), problem.goal
        fitted, classes = self._fitted_places(coder), goal.scores_in(self.known).argmax(axis=1)
        centres, examples, trees = np.zeros((len(goal.wanted), fitted.shape[1])), {}, {}
        for row, place in zip(rows, self._places(coder, problem.space.home[rows]), strict=True):
            if (key := goal.wanted[row].tobytes()) not in trees:
                met = goal.met(self.known, np.full(len(fitted), row))
                groups = [np.flatnonzero(met & (classes == own)) for own in np.unique(classes[met])]
                trees[key] = [(members, KDTree(fitted[members])) for members in groups]
            found = [
                members[tree.query(place, range(1, min(self.neighbours, tree.n) + 1))[1]]
                for members, tree in trees[key]
            ]
            if found:
                means = [fitted[near].mean(axis=0) if self.prototype == "mean" else fitted[near[-1]] for near in found]
                nearest = int(np.square(means - place).sum(axis=1).argmin())
                centres[row], examples[row] = means[nearest], self.fitted_points[found[nearest][0]].astype(float)
        penalty = self._pulled(problem, coder, centres)
        descent = Descent(
            optimiser=self._optimiser(), penalty=penalty, guided=self.prediction_term, examples=examples, slack=0.05
        )
        lacking = "The model gives the target to none of the fitted inputs, so there is no prototype."
        answers: dict[int, Answers] = dict.fromkeys(rows, lacking)
        return answers | (descent.solve(problem, list(examples), self.count) if examples else {})

    def _pulled(self, problem: Problem, coder: Coder, centres: np.ndarray) -> Penalty:
        """The squared distance to each row's prototype, and the autoencoder's term."""
        count, wanted, homes = len(Design.of(self).numeric), torch.tensor(centres).float(), problem.space.home

        def apart(standard: Tensor, rows: Tensor) -> Tensor:
            if coder.encode is None:
                return (standard[:, :count] - wanted[rows, :count]).square().sum(1)
            return (coder.encode(standard) - wanted[rows]).square().sum(1)

        # An encoder's units are arbitrary, so the term is scaled by its gradient at the row itself.
        with torch.inference_mode(False):
            alone = self._penalty(problem, [apart], homes, np.arange(len(homes)))
            assert alone is not None
            first = alone(torch.zeros(homes.shape, dtype=torch.float64), torch.arange(len(homes)))[1].abs().amax(1)
            pull = (self.pull or (8 if "images" in self.state else 0.2)) if self.prediction_term else 1
            weights = (pull / first).where(first > 0, 0).float()
        terms = [lambda standard, rows: weights[rows] * apart(standard, rows), *self._realism(coder)]
        return functools.partial(self._penalty, problem, terms)
