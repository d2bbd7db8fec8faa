"""Counterfactuals guided by prototypes (Van Looveren and Klaise, 2019)."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import attrs
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pellucid import Adapter, ModelError, OptionError, options
from pellucid.data import Reference, Table
from pellucid_counterfactuals.methods import shared_options
from pellucid_counterfactuals.methods.outcome import CounterfactualMethod
from pellucid_counterfactuals.search import autoencoders
from pellucid_counterfactuals.search.autoencoders import Autoencoder, Encoding
from pellucid_counterfactuals.search.gradient import categories, penalties
from pellucid_counterfactuals.search.gradient.descent import Descent, Penalty
from pellucid_counterfactuals.search.gradient.optimiser import Optimiser
from pellucid_counterfactuals.search.gradient.trust import Neighbourhoods
from pellucid_counterfactuals.search.problem import Answers, Problem
from pellucid_counterfactuals.search.solving import Fallback

_ABDM_SHARES = {"abdm": 1.0, "mvdm": 0.0}
# An image's pull must outweigh the L1 norm on many faint pixels at once; a table's only breaks ties.
_TABLE_PULL = 0.2
_IMAGE_PULL = 8
_SLACK = 0.05  # The share of the loss that it is worth to change one column less.
_UNLIKE_REAL = "No answer was found among the fitted inputs of the new class, so this one may be unlike them."
_NO_PROTOTYPE = "The model gives the target to none of the fitted inputs, so there is no prototype."


@attrs.frozen(eq=False, kw_only=True)
class Prototypes(CounterfactualMethod):
    """Pulls the search towards nearby fitted inputs that have the target.

    They are found in the encoder's space, and without an encoder in k-d trees of the scaled columns. Images get a
    small autoencoder by default.

    Args:
        neighbours: How many inputs make a prototype.
        prototype: Their "mean", or the "last", which is the farthest of them.
        pull: The prototype's first pull, where that of the L1 norm is 1. By default 0.2 on tables and 8 on images.
        category_distance: How far apart two categories are. It is learnt from the other columns ("abdm"), from the
            predictions ("mvdm"), or from a blend, given as the share of the first. A column of over 300 categories has
            no such distances.
        trust: The least trust score of an answer: its distance to the fitted inputs of the nearest other class, over
            that to those of its own. By default an answer has a score of 1 and is no outlier among the
            inputs of its class; where there is no such answer, its `notes` say so. 0 asks for neither, and so
            does `stability=0`.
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
    category_distance: Any = attrs.field(
        default="abdm", validator=options.one_of(*_ABDM_SHARES) | options.between(0, 1)
    )
    trust: float | None = attrs.field(default=None, validator=options.number(0) | options.none)
    prediction_term: bool = attrs.field(default=True, validator=options.flag)
    l2: float = shared_options.l2()
    autoencoder: Any = shared_options.autoencoder()
    realism: float = shared_options.realism()
    steps: int = shared_options.steps()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.prediction_term and "smooth" not in self.adapter.capabilities:
            raise ModelError(
                "counterfactual-proto needs a model with a slope to follow, and trees and labels are flat. "
                "Use recourse, or pass prediction_term=False."
            )
        if self.trust and self.adapter.returns == "values":
            raise OptionError("trust compares classes, so it needs a classifier.")

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, categorical: Any = None) -> Self:
        """Take rows or images like those of training. For images, or if one is wanted, train an autoencoder.

        Args:
            y: The labels that the model was trained on. With them it is trained again, to measure `stability`.
            sample_weight: The weights that it was trained with, if any.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        super().fit(X, y, sample_weight=sample_weight, categorical=categorical)
        if self.autoencoder is True or (self.autoencoder is None and "images" in self.state):
            with self.running() as run:
                autoencoders.train_small(self, run)
        return self

    def query_model(self, adapter: Adapter, reference: Reference, table: Table) -> dict[str, Any]:
        facts = super().query_model(adapter, reference, table)
        predicted = facts["predictions"]
        outcomes = (
            categories.quartiles(predicted.scores[:, 0]) if predicted.labels is None else predicted.labels.astype(str)
        )
        share = _ABDM_SHARES.get(self.category_distance, self.category_distance)
        return facts | {"category_distances": categories.category_distances(reference, outcomes, share)}

    def _embed(self, autoencoder: Autoencoder, points: np.ndarray) -> np.ndarray:
        """Points in the space where neighbours are sought. Without an encoder, the standard numbers come first."""
        encoding = Encoding.of(self.fitted_data)
        if autoencoder.encode is not None:
            return autoencoder.codes(encoding, points)
        numbers = points[:, encoding.numeric]
        parts = [np.nan_to_num((numbers - encoding.centre) / encoding.scale)]
        for column, distances in self.cache["model_facts"].get("category_distances", {}).items():
            table = np.pad(categories.embedded(distances), ((0, 1), (0, 0)))
            parts.append(table[np.nan_to_num(points[:, column], nan=-1).astype(int)])
        return np.hstack(parts)

    def _fitted_embedding(self, autoencoder: Autoencoder) -> np.ndarray:
        if "embedding" not in self.cache:
            self.cache["embedding"] = self._embed(autoencoder, self.fitted_data.points)
        return self.cache["embedding"]

    def _prepared(self, problem: Problem) -> Problem:
        learnt = self.cache["model_facts"].get("category_distances", {})
        space = attrs.evolve(problem.space, category_distances={**learnt, **problem.space.category_distances})
        return attrs.evolve(problem, space=space, trusted=self._trust_filter(problem) if self.trust else None)

    def _trust_filter(self, problem: Problem) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        assert self.fitted_predictions is not None
        autoencoder = Autoencoder.of(self, self.autoencoder)

        def classes_of(scores: np.ndarray) -> np.ndarray:
            return np.zeros(len(scores), int) if self.adapter.returns == "values" else scores.argmax(axis=1)

        key = "neighbourhoods", getattr(problem.goal, "classes", None)  # Bare labels are numbered anew in each call.
        if key not in self.cache:
            classes = classes_of(problem.goal.scores_in(self.fitted_predictions))
            self.cache[key] = Neighbourhoods.of(self._fitted_embedding(autoencoder), classes)
        fitted = self.cache[key]
        return lambda points, scores: fitted.accept(self._embed(autoencoder, points), classes_of(scores), self.trust)

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        if self._seeks_realism:
            problem = attrs.evolve(problem, trusted=self._trust_filter(problem))
        return self._descend(problem, rows)

    @property
    def _seeks_realism(self) -> bool:
        """By default, and unless the boundary itself is asked for."""
        return self.trust is None and self.stability != 0

    @property
    def _fallback(self) -> Fallback | None:
        return Fallback(self._descend, _UNLIKE_REAL) if self._seeks_realism else None

    def _descend(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        autoencoder = Autoencoder.of(self, self.autoencoder)
        prototypes, examples = self._prototypes(problem, autoencoder, rows)
        descent = Descent(
            optimiser=Optimiser(l1=1, l2=self.l2, steps=self.steps),
            penalty=self._penalty(problem, autoencoder, prototypes),
            guided=self.prediction_term,
            examples=examples,
            slack=_SLACK,
        )
        answers: dict[int, Answers] = dict.fromkeys(rows, _NO_PROTOTYPE)
        if examples:
            answers |= descent.solve(problem, list(examples), self.count)
        return answers

    def _prototypes(
        self, problem: Problem, autoencoder: Autoencoder, rows: list[int]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Each row's nearest prototype, embedded; and for the rows that have one, its nearest fitted input."""
        assert self.fitted_predictions is not None
        goal = problem.goal
        fitted = self._fitted_embedding(autoencoder)
        fitted_points = self.fitted_data.points
        classes = goal.scores_in(self.fitted_predictions).argmax(axis=1)
        prototypes = np.zeros((len(goal.wanted), fitted.shape[1]))
        examples = {}
        trees = {}  # For each goal, the members and the k-d tree of each class that meets it.
        for row, embedded in zip(rows, self._embed(autoencoder, problem.unfolded_space.start[rows]), strict=True):
            key = goal.wanted[row].tobytes()
            if key not in trees:
                met = goal.met(self.fitted_predictions, np.full(len(fitted), row))
                groups = [np.flatnonzero(met & (classes == position)) for position in np.unique(classes[met])]
                trees[key] = [(members, KDTree(fitted[members])) for members in groups]
            neighbours = []
            for members, tree in trees[key]:
                _, nearest = tree.query(embedded, range(1, min(self.neighbours, tree.n) + 1))
                neighbours.append(members[nearest])
            if not neighbours:
                continue
            by_class = [
                fitted[near].mean(axis=0) if self.prototype == "mean" else fitted[near[-1]] for near in neighbours
            ]
            best = int(np.square(by_class - embedded).sum(axis=1).argmin())
            prototypes[row] = by_class[best]
            examples[row] = problem.folding.fold(fitted_points[neighbours[best][:1]].astype(float))[0]
        return prototypes, examples

    def _penalty(self, problem: Problem, autoencoder: Autoencoder, prototypes: np.ndarray) -> Penalty:
        """The squared distance to each row's prototype, and the autoencoder's term."""
        encoding = Encoding.of(self.fitted_data)
        numbers = len(encoding.numeric)
        wanted = torch.tensor(prototypes).float()
        starts = problem.space.start

        def squared_distance(standard: Tensor, rows: Tensor) -> Tensor:
            if autoencoder.encode is None:
                return (standard[:, :numbers] - wanted[rows, :numbers]).square().sum(1)
            return (autoencoder.encode(standard) - wanted[rows]).square().sum(1)

        pull = self.pull or (_IMAGE_PULL if "images" in self.state else _TABLE_PULL)
        if not self.prediction_term:
            pull = 1
        # An encoder's units are arbitrary, so the term is scaled by its gradient at the row itself.
        with torch.inference_mode(False):
            unscaled = penalties.total(problem, encoding, [squared_distance], starts, np.arange(len(starts)))
            _, gradient = unscaled(torch.zeros(starts.shape, dtype=torch.float64), torch.arange(len(starts)))
            steepest = gradient.abs().amax(1)
            weights = (pull / steepest).where(steepest > 0, 0).float()
        terms = [lambda standard, rows: weights[rows] * squared_distance(standard, rows)]
        return functools.partial(
            penalties.total, problem, encoding, [*terms, *penalties.realism_terms(autoencoder, self.realism)]
        )
