"""The search that is pulled towards prototypes: nearby fitted inputs that have the target."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import attrs
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pellucid_counterfactuals.fitting.records import Fitted, FittedImages, FittedRows
from pellucid_counterfactuals.search.autoencoders import Autoencoder, Encoding
from pellucid_counterfactuals.search.goals import Predictions
from pellucid_counterfactuals.search.gradient import categories, penalties
from pellucid_counterfactuals.search.gradient.descent import Descent, Penalty
from pellucid_counterfactuals.search.gradient.optimiser import Optimiser
from pellucid_counterfactuals.search.gradient.trust import Neighbourhoods
from pellucid_counterfactuals.search.problem import Answers, Problem
from pellucid_counterfactuals.search.solving import Fallback, Solver

# An image's pull must outweigh the L1 norm on many faint pixels at once; a table's only breaks ties.
_TABLE_PULL = 0.2
_IMAGE_PULL = 8
_SLACK = 0.05  # The share of the loss that it is worth to change one column less.
_UNLIKE_REAL = "No answer was found among the fitted inputs of the new class, so this one may be unlike them."
_NO_PROTOTYPE = "The model gives the target to none of the fitted inputs, so there is no prototype."


@attrs.frozen(eq=False)
class EmbeddedInputs:
    """The fitted inputs in the space where neighbours are sought, and what the model says of them."""

    fitted: Fitted
    choice: Any  # The option `autoencoder`.
    predictions: Predictions
    category_distances: dict[int, np.ndarray]
    embedding: np.ndarray = attrs.field(init=False)
    # By the goal's classes, since bare labels are numbered anew in each call.
    neighbourhoods: dict[Any, Neighbourhoods] = attrs.Factory(dict)

    @embedding.default
    def _embedded(self) -> np.ndarray:
        return self.embed(self.autoencoder(), self.fitted.data.points)

    @classmethod
    def of(cls, fitted: Fitted, choice: Any, predictions: Predictions, abdm_share: float) -> Self:
        if not isinstance(fitted.data, FittedRows):
            return cls(fitted, choice, predictions, {})
        labels = predictions.labels
        outcomes = categories.quartiles(predictions.scores[:, 0]) if labels is None else labels.astype(str)
        distances = categories.category_distances(fitted.data.reference, outcomes, abdm_share)
        return cls(fitted, choice, predictions, distances)

    def autoencoder(self) -> Autoencoder:
        """Made for each use, since its closures cannot be pickled."""
        return Autoencoder.of(self.fitted, self.choice)

    def embed(self, autoencoder: Autoencoder, points: np.ndarray) -> np.ndarray:
        """Without an encoder, the standard numbers come first."""
        encoding = Encoding.of(self.fitted.data)
        if autoencoder.encode is not None:
            return autoencoder.codes(encoding, points)
        numbers = points[:, encoding.numeric]
        parts = [np.nan_to_num((numbers - encoding.centre) / encoding.scale)]
        for column, distances in self.category_distances.items():
            table = np.pad(categories.embedded(distances), ((0, 1), (0, 0)))
            parts.append(table[np.nan_to_num(points[:, column], nan=-1).astype(int)])
        return np.hstack(parts)

    def trust_filter(self, problem: Problem, trust: float | None) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """From points and their scores to whether each is trusted."""
        autoencoder = self.autoencoder()

        def classes_of(scores: np.ndarray) -> np.ndarray:
            return np.zeros(len(scores), int) if problem.adapter.returns == "values" else scores.argmax(axis=1)

        key = getattr(problem.goal, "classes", None)
        if key not in self.neighbourhoods:
            classes = classes_of(problem.goal.scores_in(self.predictions))
            self.neighbourhoods[key] = Neighbourhoods.of(self.embedding, classes)
        fitted = self.neighbourhoods[key]
        return lambda points, scores: fitted.accept(self.embed(autoencoder, points), classes_of(scores), trust)


@attrs.frozen(eq=False, kw_only=True)
class PrototypeSearch:
    """All but `inputs` are the explainer's options of these names."""

    inputs: EmbeddedInputs
    neighbours: int
    prototype: str
    pull: float | None
    trust: float | None
    prediction_term: bool
    l2: float
    realism: float
    steps: int

    def solver(self, seeks_realism: bool) -> Solver:
        """With `seeks_realism`, answers lie among the fitted inputs of their class wherever they can."""
        plain = Solver(self._descend, prepare=self._prepared)
        if not seeks_realism:
            return plain
        return Solver(self._among_real, Fallback(self._descend, _UNLIKE_REAL), self._prepared, at_boundary=plain)

    def _prepared(self, problem: Problem) -> Problem:
        distances = {**self.inputs.category_distances, **problem.space.category_distances}
        space = attrs.evolve(problem.space, category_distances=distances)
        trusted = self.inputs.trust_filter(problem, self.trust) if self.trust else None
        return attrs.evolve(problem, space=space, trusted=trusted)

    def _among_real(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        return self._descend(attrs.evolve(problem, trusted=self.inputs.trust_filter(problem, None)), rows)

    def _descend(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        autoencoder = self.inputs.autoencoder()
        prototypes, examples = self._prototypes(problem, autoencoder, rows)
        descent = Descent(
            optimiser=Optimiser(l2=self.l2, steps=self.steps),
            penalty=self._penalty(problem, autoencoder, prototypes),
            guided=self.prediction_term,
            examples=examples,
            slack=_SLACK,
        )
        return dict.fromkeys(rows, _NO_PROTOTYPE) | descent.solve(problem, list(examples))

    def _prototypes(
        self, problem: Problem, autoencoder: Autoencoder, rows: list[int]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Each row's nearest prototype, embedded; and for the rows that have one, its nearest fitted input."""
        goal = problem.goal
        fitted = self.inputs.embedding
        fitted_points = self.inputs.fitted.data.points
        classes = goal.scores_in(self.inputs.predictions).argmax(axis=1)
        prototypes = np.zeros((len(goal.wanted), fitted.shape[1]))
        examples = {}
        trees = {}  # For each goal, the members and the k-d tree of each class that meets it.
        for row, embedded in zip(rows, self.inputs.embed(autoencoder, problem.unfolded_space.start[rows]), strict=True):
            key = goal.wanted[row].tobytes()
            if key not in trees:
                met = goal.met(self.inputs.predictions, np.full(len(fitted), row))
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
        encoding = Encoding.of(self.inputs.fitted.data)
        numbers = len(encoding.numeric)
        wanted = torch.tensor(prototypes).float()
        starts = problem.space.start

        def squared_distance(standard: Tensor, rows: Tensor) -> Tensor:
            if autoencoder.encode is None:
                return (standard[:, :numbers] - wanted[rows, :numbers]).square().sum(1)
            return (autoencoder.encode(standard) - wanted[rows]).square().sum(1)

        pull = self.pull or (_IMAGE_PULL if isinstance(self.inputs.fitted.data, FittedImages) else _TABLE_PULL)
        if not self.prediction_term:
            pull = 1
        # An encoder's units are arbitrary, so the term is scaled by its gradient at the row itself.
        with torch.inference_mode(False):
            unscaled = penalties.total(problem, encoding, [squared_distance], starts, np.arange(len(starts)))
            _, gradient = unscaled(torch.zeros(starts.shape, dtype=torch.float64), torch.arange(len(starts)))
            steepest = gradient.abs().amax(1)
            weights = (pull / steepest).where(steepest > 0, 0).float()
        terms: list[penalties.Term] = [lambda standard, rows: weights[rows] * squared_distance(standard, rows)]
        terms += penalties.realism_terms(autoencoder, self.realism)
        return functools.partial(penalties.total, problem, encoding, terms)
