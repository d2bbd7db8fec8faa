"""The smallest realistic change that gets the wanted outcome, for any model on tables."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from pellucid import DataError, options
from pellucid_counterfactuals.constraints import declared
from pellucid_counterfactuals.constraints.declared import Constraints
from pellucid_counterfactuals.methods import shared_options
from pellucid_counterfactuals.methods.other_outcome import CounterfactualMethod
from pellucid_counterfactuals.search.problem import Answers, Problem
from pellucid_counterfactuals.search.recourse.moves import Moves
from pellucid_counterfactuals.search.recourse.search import Search
from pellucid_counterfactuals.search.solving import Solver
from pellucid_counterfactuals.search.spaces import Pixels

_NEARBY_ROWS = 5  # The values of so many real rows with the target are tried too.


@attrs.frozen(eq=False, kw_only=True)
class Recourse(CounterfactualMethod):
    """Changes as few columns as it can, and those as little as it can.

    Args:
        costs: For a column, what a change of it costs. The others cost 1.
        max_columns: The most columns that an answer changes, beyond those that `ranges` force.
        budget: About the most predictions for one row.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier

        from pellucid_counterfactuals import Recourse

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = RandomForestClassifier(20, random_state=0).fit(X, y)
        explainer = Recourse(model, frozen=["sepal width (cm)"]).fit(X)
        print(explainer.explain(X[:2], target=1))
        ```
    """

    rows_at_once: ClassVar[int] = 100
    cells_at_once: ClassVar[int] = 2**13
    rounded: ClassVar[bool] = True

    costs: Mapping[Any, float] = attrs.field(factory=dict, converter=declared.or_empty, validator=declared.by_column)
    max_columns: int = attrs.field(default=10, validator=options.whole(1, 60))
    budget: int = attrs.field(default=20_000, validator=options.whole(100))
    prove: float = shared_options.prove()
    channels: None = attrs.field(default=None, init=False, repr=False)  # No option here, since it takes no images.

    def _constraints(self) -> Constraints:
        return attrs.evolve(super()._constraints(), costs=self.costs)

    @property
    def _max_columns(self) -> int:
        return self.max_columns

    def _pixels(self, X: Any) -> Pixels:
        raise DataError("recourse takes a table. For images, use counterfactual-proto or dive.")

    def _solver(self) -> Solver:
        return Solver(self._solve, plausibility=self._plausibility)

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        facts = self._facts
        searches = {}
        for row in rows:
            space = problem.space[row]
            nearby = problem.target_rows(row).nearest(space.start, _NEARBY_ROWS)
            moves = Moves.of(space, facts.breakpoints, facts.real_rows.statistics.counts, nearby)
            searches[row] = Search(problem, row, moves, self.budget, self.max_columns).run()
        return problem.run(searches)

    def _plausibility(self, problem: Problem, row: int, points: np.ndarray) -> np.ndarray:
        """0 for an impossible row, even if the search was told to ignore the relations."""
        if not len(points):
            return np.empty(0)
        owners = np.full(len(points), row)
        decode = functools.partial(problem.source.decode, origins=owners)
        is_impossible = self._relations(self.unlinked).are_broken(problem.unfold(points, owners), decode)
        return np.where(is_impossible, 0, problem.target_rows(row).plausibility(points))
