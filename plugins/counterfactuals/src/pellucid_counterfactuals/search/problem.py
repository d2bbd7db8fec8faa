"""Some rows with their goals and spaces, and the model's verdict on points in them."""

import inspect
import itertools
from collections.abc import Callable, Generator, Mapping
from typing import Any, TypeVar

import attrs
import numpy as np

from pellucid import Adapter, DataError, NetworkAdapter, OptionError
from pellucid.data import EncodedRows, batches
from pellucid.toolkit import describe_error, together
from pellucid_counterfactuals.relations.folding import Folding
from pellucid_counterfactuals.search.goals import Goal, Predictions
from pellucid_counterfactuals.search.real_rows import RealRows, TargetRows
from pellucid_counterfactuals.search.spaces import Pixels, SearchSpace
from pellucid_counterfactuals.stability.lasting import Lasting

Value = TypeVar("Value")
# One row's search. It yields (points, features), and is sent their margins. Through `in_step` it can ask for several.
SearchSteps = Generator[np.ndarray | dict[int, Any], Any, Value]
# For a row: its answers as (points, features), best first; or why it has none.
Answers = np.ndarray | str

_JOLTS = 4  # Random changes of the last bits, from which a network's rounding is estimated.
REFUSED = -1e-300  # The margin of a point that meets its goal, but not the user's rule or the relations.


@attrs.frozen(eq=False, kw_only=True)
class Problem:
    """Its points are folded: see `Folding`. Without relations, they are the rows themselves."""

    adapter: Adapter
    source: EncodedRows | Pixels
    space: SearchSpace
    unfolded_space: SearchSpace
    goal: Goal
    predicted: Predictions  # Of the rows as they are.
    rule: Callable[..., Any] | None
    count: int = 1  # The most answers for a row.
    folding: Folding = attrs.Factory(Folding)
    lasting: Lasting | None = None
    real_rows: RealRows | None = None
    trusted: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # A method's own test of rows and scores.
    rounding_margin: np.ndarray = attrs.field()  # (rows,): taken off each margin
    overshoot: np.ndarray = attrs.field()  # (rows,): how much further than is known to be needed an optimiser aims
    cache: dict[Any, Any] = attrs.Factory(dict)  # What a method has worked out for these rows.

    @rounding_margin.default
    @overshoot.default
    def _zeros(self) -> np.ndarray:
        return np.zeros(len(self.space.origin))

    @property
    def aim(self) -> np.ndarray:
        """(rows,): the model's margin at which an optimiser may stop."""
        return self.rounding_margin + self.overshoot + (0 if self.lasting is None else self.lasting.least_margin)

    @property
    def objector(self) -> str:
        """What may refuse a point that meets its goal, as the start of a sentence."""
        has_relations = self.folding.pairs is not None or self.folding.computed
        objectors = {"the rule": self.rule, "the trust filter": self.trusted, "the columns' relations": has_relations}
        return " or ".join(name for name, is_there in objectors.items() if is_there).capitalize()

    def target_rows(self, row: int) -> TargetRows:
        """The fitted rows that meet this row's goal. Rows with the same goal share them."""
        assert self.real_rows is not None
        key = self.goal.wanted[row].tobytes()
        if key not in self.cache:
            self.cache[key] = self.real_rows.with_target(self.goal, row, self.space.numeric)
        return self.cache[key]

    def with_safety(self, share: float) -> "Problem":
        """The problem with this share of the margin, and no look at the points around an answer."""
        if self.lasting is None:
            return self
        lasting = attrs.evolve(self.lasting, safety=share * self.lasting.safety, guides=(), jitter=None)
        return attrs.evolve(self, lasting=lasting)

    def with_rounding_margin(self) -> "Problem":
        """The problem with room for a network's own rounding, which differs from batch to batch.

        That is about as large as the effect of the last bits of its input, which large raw values magnify.
        """
        adapter = self.adapter
        space = self.space
        rows = np.arange(len(self.space.origin))
        if not isinstance(adapter, NetworkAdapter) or "gradient" not in adapter.capabilities:
            return self
        try:
            inputs = adapter.inputs(self.decode(space.origin[:1], rows[:1]))
        except DataError:
            return self
        if len(inputs.arrays) > 1 or adapter.are_tokens(inputs.arrays[0]):
            return self
        signs = np.random.default_rng(0).choice([-2, 2], (_JOLTS, 1, len(space.step))) * space.numeric
        points = np.vstack([space.origin, *space.origin * (1 + signs * adapter.site(inputs).precision)])
        margins = self.margins(points, np.tile(rows, _JOLTS + 1), ruled=False).reshape(-1, len(rows))
        return attrs.evolve(self, rounding_margin=2 * np.abs(margins - margins[0]).max(axis=0))

    def unfold(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._unfolded(points, rows)[0]

    def decode(self, points: np.ndarray, rows: np.ndarray) -> Any:
        """The points as a batch in the user's form."""
        return self.source.decode(self.unfold(points, rows), rows)

    def margins(
        self, points: np.ndarray, rows: np.ndarray, ruled: bool = True, askers: np.ndarray | None = None
    ) -> np.ndarray:
        """At least 0 where a point is an answer: the real model meets the goal, it is allowed, and it lasts.

        Unless `ruled`, they are the model's margins alone, less the `aim`. `askers` tells whose question each point is,
        where a row has several.
        """
        if not len(points):
            return np.empty(0)
        unfolded, can_unfold = self._unfolded(points, rows)
        parts = batches.slices(len(points), self.adapter.rows_per_call(points.shape[1]))
        scores = np.vstack(
            [self.goal.scores(self.adapter, self.source.decode(unfolded[part], rows[part])) for part in parts]
        )
        if not ruled:
            return self.goal.margins(scores, rows) - self.aim[rows]
        margins = self.goal.margins(scores, rows) - self.rounding_margin[rows]
        met = margins >= 0
        is_candidate = met.copy()
        if met.any():
            is_candidate[met] = can_unfold[met] & self._allows(points[met], unfolded[met], rows[met])
            if self.trusted is not None:
                is_candidate[met] &= self.trusted(unfolded[met], scores[met])
        if self.lasting is not None:
            surplus = self.lasting.surplus(unfolded, rows, scores, is_candidate, rows if askers is None else askers)
            margins = np.minimum(margins, surplus)
        return np.where(met & ~is_candidate, np.minimum(margins, REFUSED), margins)

    def allows(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Whether each point keeps to the relations, to the constraints on computed columns, and to the user's rule."""
        unfolded, can_unfold = self._unfolded(points, rows)
        return can_unfold & self._allows(points, unfolded, rows)

    def _allows(self, points: np.ndarray, unfolded: np.ndarray, rows: np.ndarray) -> np.ndarray:
        allowed = np.ones(len(points), bool)
        if self.folding.computed:
            space = self.unfolded_space[rows]
            for column in self.folding.computed:
                allowed &= space.permits(column, unfolded[:, [column]])[:, 0]
        if self.folding.pairs is not None:
            allowed &= ~self.folding.pairs.clashing(points, self.space.origin[rows])
        if self.rule is not None and len(points):
            allowed &= self._passes_rule(self.rule, unfolded, rows)
        return allowed

    def _unfolded(self, points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.source, Pixels):
            return points, np.ones(len(points), bool)
        return self.folding.unfold(points, rows, self.source, self.space)

    def _passes_rule(self, rule: Callable[..., Any], unfolded: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The rule gets the new rows and, if it takes two arguments, their originals."""
        parameters = inspect.signature(rule).parameters.values()
        needed = [parameter for parameter in parameters if parameter.default is parameter.empty]
        arguments = [self.source.decode(unfolded, rows)]
        if len(needed) == 2:
            arguments.append(self.source.decode(self.unfolded_space.origin[rows], rows))
        try:
            verdict = batches.as_array(rule(*arguments))
        except Exception as error:
            raise OptionError(f"rule failed on a batch of rows. {describe_error(error)}") from error
        if verdict.shape != (len(rows),):
            raise OptionError(f"rule must return one boolean for each of {len(rows)} rows, not shape {verdict.shape}.")
        # A comparison with a missing value may give neither True nor False.
        return np.array([isinstance(value, int | float) and value == 1 for value in verdict.tolist()])

    def run(self, searches: Mapping[int, SearchSteps[Value]]) -> dict[int, Value]:
        """Each row's search, with shared calls of the model."""
        return dict(zip(searches, self.run_each(list(searches.values()), np.array(list(searches), int)), strict=True))

    def run_each(self, searches: list[SearchSteps[Value]], rows: np.ndarray) -> list[Value]:
        """The same for any number of searches a row. `rows` holds the row of each."""

        def ask(numbers: list[int], questions: list[Any]) -> list[Any]:
            by_search = [list(asked.values()) if isinstance(asked, dict) else [asked] for asked in questions]
            points = list(itertools.chain.from_iterable(by_search))
            owners = rows[numbers].repeat(list(map(len, by_search)))
            sizes = list(map(len, points))
            askers = np.arange(len(points)).repeat(sizes)
            margins = self.margins(np.concatenate(points), owners[askers], askers=askers)
            answers = iter(np.split(margins, np.cumsum(sizes)[:-1]))
            return [[next(answers) for _ in asked] if isinstance(asked, dict) else next(answers) for asked in questions]

        return together(searches, ask)
