"""Contrastive explanations (Dhurandhar et al., 2018): what, if added, would change the class."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from pellucid import options
from pellucid_counterfactuals.methods import contrastive, shared_options
from pellucid_counterfactuals.methods.outcome import CounterfactualMethod
from pellucid_counterfactuals.search import autoencoders
from pellucid_counterfactuals.search.autoencoders import Autoencoder
from pellucid_counterfactuals.search.gradient.descent import FLAT, NOT_REACHED, Descent
from pellucid_counterfactuals.search.problem import Answers, Problem
from pellucid_counterfactuals.search.solving import Fallback
from pellucid_counterfactuals.search.spaces import SearchSpace

_ONE_WAY = " With only_add, values only move away from the uninformative ones."
_TAKES_AWAY = "No addition was found to be enough, so this answer may also take something away."


@attrs.frozen(eq=False, kw_only=True)
class PertinentNegative(CounterfactualMethod):
    """A counterfactual that only adds: no value ends nearer to the uninformative one, unless its range demands it.

    Only if nothing else works may a value cross over, to at least as far on the other side, and a category
    become the uninformative one. Where that fails too, values move either way, and the answer's `notes` say so.

    Args:
        only_add: Whether a row is rather left without an answer than given one that takes something away.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import PertinentNegative

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(PertinentNegative(model).fit(X).explain(X[60:62]))
        ```
    """

    needs_fit: ClassVar[bool] = False

    only_add: bool = attrs.field(default=False, validator=options.flag)
    uninformative: Any = shared_options.uninformative()
    l2: float = shared_options.l2()
    autoencoder: Any = shared_options.autoencoder()
    realism: float = shared_options.realism()
    steps: int = shared_options.steps()

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, categorical: Any = None) -> Self:
        """Take rows or images like those of training, and train an autoencoder on them if one is wanted.

        Args:
            y: The labels that the model was trained on. With them it is trained again, to measure `stability`.
            sample_weight: The weights that it was trained with, if any.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        super().fit(X, y, sample_weight=sample_weight, categorical=categorical)
        if self.autoencoder is True:
            with self.running() as run:
                autoencoders.train_small(self, run)
        return self

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        space = problem.space
        blank = problem.folding.fold_loosely(contrastive.uninformative_point(self, self.uninformative, problem))
        descent = self._descent(problem)
        outward = _away_from(space, blank)
        answers = descent.solve(attrs.evolve(problem, space=outward), rows, self.count)

        mirror = 2 * blank - space.start
        can_cross = space.numeric & (space.low <= mirror) & (mirror <= space.high) & (mirror != space.start)
        failed = [row for row in rows if isinstance(answers[row], str) and answers[row] is not FLAT]
        if retried := [row for row in failed if can_cross[row].any() or space.allowed]:
            across = attrs.evolve(
                outward,
                allowed=space.allowed,
                low=np.where(can_cross, space.low, outward.low),
                high=np.where(can_cross, space.high, outward.high),
                min_crossing=np.where(can_cross, mirror, space.start),
            )
            answers |= descent.solve(attrs.evolve(problem, space=across), retried, self.count)
        return {row: NOT_REACHED + _ONE_WAY if answer is NOT_REACHED else answer for row, answer in answers.items()}

    @property
    def _fallback(self) -> Fallback | None:
        return None if self.only_add else Fallback(self._solve_either_way, _TAKES_AWAY)

    def _solve_either_way(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        return self._descent(problem).solve(problem, rows, self.count)

    def _descent(self, problem: Problem) -> Descent:
        autoencoder = Autoencoder.of(self, self.autoencoder)
        return contrastive.descent(self, problem, autoencoder, l2=self.l2, realism=self.realism, steps=self.steps)


def _away_from(space: SearchSpace, blank: np.ndarray) -> SearchSpace:
    """The part of the space in which no value is nearer to the uninformative one than at the start."""
    allowed = {}
    for column, levels in space.allowed.items():
        is_informative = np.arange(levels.shape[1]) != blank[column]
        starts_blank = space.start[:, [column]] == blank[column]
        allowed[column] = levels & (is_informative | starts_blank)
    low = np.where(space.start > blank, space.start, space.low)
    high = np.where(space.start < blank, space.start, space.high)
    return attrs.evolve(space, low=low, high=high, allowed=allowed)
