"""Some rows with their goals and spaces, and the model's verdict on points in them."""

import inspect
from collections.abc import Callable, Generator, Mapping
from typing import Any, TypeVar

import attrs
import numpy as np

from pellucid import Adapter, DataError, NetworkAdapter, OptionError
from pellucid.data import EncodedRows, batches
from pellucid.toolkit import describe_error, together
from pellucid_counterfactuals.goals import Goal, Predictions
from pellucid_counterfactuals.spaces import Pixels, SearchSpace

Value = TypeVar("Value")
# One row's search. It yields (points, features), and is sent their margins.
SearchSteps = Generator[np.ndarray, np.ndarray, Value]
# For a row: its answers as (points, features), best first; or why it has none.
Answers = np.ndarray | str

_JOLTS = 4  # Random changes of the last bits, from which a network's rounding is estimated.
REFUSED = -1e-300  # The margin of a point that meets its goal, but not the user's rule.


@attrs.frozen(eq=False)
class Problem:
    adapter: Adapter
    source: EncodedRows | Pixels
    space: SearchSpace
    goal: Goal
    predicted: Predictions  # Of the rows as they are.
    rule: Callable[..., Any] | None
    trusted: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # A method's own test of points and scores.
    rounding_margin: np.ndarray | None = None  # (rows,): taken off each margin
    cache: dict[Any, Any] = attrs.Factory(dict)  # What a method has worked out for these rows.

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
            inputs = adapter.inputs(self.source.decode(space.origin[:1], rows[:1]))
        except DataError:
            return self
        if len(inputs.arrays) > 1 or adapter.are_tokens(inputs.arrays[0]):
            return self
        signs = np.random.default_rng(0).choice([-2, 2], (_JOLTS, 1, len(space.step))) * space.numeric
        points = np.vstack([space.origin, *space.origin * (1 + signs * adapter.site(inputs).precision)])
        margins = self.margins(points, np.tile(rows, _JOLTS + 1), ruled=False).reshape(-1, len(rows))
        return attrs.evolve(self, rounding_margin=2 * np.abs(margins - margins[0]).max(axis=0))

    def margins(self, points: np.ndarray, rows: np.ndarray, ruled: bool = True) -> np.ndarray:
        """At least 0 where the real model meets the goal of the point's row, and the rule allows it."""
        margins = np.empty(len(points))
        for part in batches.slices(len(points), self.adapter.rows_per_call(points.shape[1])):
            batch = points[part]
            owners = rows[part]
            scores = self.goal.scores(self.adapter, self.source.decode(batch, owners))
            margins[part] = self.goal.margins(scores, owners) - (
                0 if self.rounding_margin is None else self.rounding_margin[owners]
            )
            if ruled and len(met := np.flatnonzero(margins[part] >= 0)):
                allowed = self.allows(batch[met], owners[met])
                if self.trusted is not None:
                    allowed = allowed & self.trusted(batch[met], scores[met])
                margins[part.start + met[~allowed]] = REFUSED
        return margins

    def allows(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The user's rule, which gets the new rows and, if it takes two arguments, their originals."""
        if self.rule is None or not len(points):
            return np.ones(len(points), bool)
        needed = [
            parameter
            for parameter in inspect.signature(self.rule).parameters.values()
            if parameter.default is parameter.empty
        ]
        arguments = [self.source.decode(points, rows)]
        if len(needed) == 2:
            arguments.append(self.source.decode(self.space.origin[rows], rows))
        try:
            verdict = batches.as_array(self.rule(*arguments))
        except Exception as error:
            raise OptionError(f"rule failed on a batch of rows. {describe_error(error)}") from error
        if verdict.shape != (len(points),):
            raise OptionError(
                f"rule must return one boolean for each of {len(points)} rows, not shape {verdict.shape}."
            )
        # A comparison with a missing value may give neither True nor False.
        return np.array([isinstance(value, int | float) and value == 1 for value in verdict.tolist()])

    def run(self, searches: Mapping[int, SearchSteps[Value]]) -> dict[int, Value]:
        """Each row's search, with shared calls of the model."""
        rows = np.array(list(searches), int)

        def ask(numbers: list[int], points: list[np.ndarray]) -> list[np.ndarray]:
            sizes = [len(question) for question in points]
            margins = self.margins(np.concatenate(points), rows[numbers].repeat(sizes))
            return np.split(margins, np.cumsum(sizes)[:-1])

        return dict(zip(searches, together(list(searches.values()), ask), strict=True))
