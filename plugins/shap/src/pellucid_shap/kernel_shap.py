"""Shapley values of any model (Lundberg and Lee, 2017), with standard errors."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter, Attribution, ModelError, NotFittedError, OptionError, options
from pellucid.data import Table
from pellucid_shap import coalitions, estimation, games
from pellucid_shap.background import BackgroundMethod

_DEFAULT_BUDGET = 2048
_MAX_BUDGET = 2**20
_MAX_SAMPLED = 2**15  # Coalitions. A larger budget serves only to reach all of them.
_MAX_PLAYERS = 2000  # Solving takes cubic time.
_SPARE_PAIRS = 16  # Beyond one for each player, so that the errors can be estimated.
_MAX_ROWS_A_TASK = 16
_MIN_TASKS = 8  # So that the progress bar moves, even for a few rows.


class _Row(NamedTuple):
    values: np.ndarray
    stderr: np.ndarray
    coalitions: int
    converged: bool


@attrs.frozen(eq=False, kw_only=True)
class KernelShap(BackgroundMethod):
    """Asks the model about coalitions of a row's features, with the others taken from a background.

    Args:
        budget: The most coalitions for a row; each costs a prediction for every background row. By default 2,048, or
            four for each feature if that is more. If all coalitions fit, the values are exact. Otherwise at most 32,768
            are sampled.
        tolerance: Double the coalitions until no standard error is over this share of the row's largest value. The
            result's `converged` marks the rows that met it within the budget.
        estimator: "fixed", or "adaptive", which learns for each row which features interact. That is more accurate and
            takes up to a second a row, so it suits costly models.
        link: "identity", or "logit", which explains the log-odds of the mean probability. Probabilities are then kept
            1e-9 from 0 and 1, and `info["clipped"]` marks such rows.
        groups: Columns that play as one, as in `{"place": ["latitude", "longitude"]}`, or a list of such lists.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_shap import KernelShap

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(KernelShap(model, background_size=20).fit(X).explain(X[:3]))
        ```
    """

    budget: int | None = attrs.field(default=None, validator=options.whole(2, _MAX_BUDGET) | options.none)
    tolerance: float | None = attrs.field(default=None, validator=options.positive | options.none)
    estimator: str = attrs.field(default="fixed", validator=options.one_of("fixed", "adaptive"))
    link: str = attrs.field(default="identity", validator=options.one_of("identity", "logit"))
    groups: Any = attrs.field(
        default=None, validator=options.Check(lambda v: isinstance(v, dict | list | None), "a dict or a list")
    )

    def explain(self, X: Any, *, categorical: Any = None) -> Attribution:
        """Each feature's share of each row's output, relative to the background of `fit`.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        if not self.state:
            raise NotFittedError("kernel-shap needs a background: call fit(X) first, with some typical rows.")
        adapter, table = self.read(X, categorical)
        background = self.state["background"]
        players = games.players(table, self.groups)
        with self.running(adapter) as run:
            others = background.like(table)
            run.know_classes(table, others)
            background_outputs = run.adapter.outputs(others.batch())
            row_outputs = run.adapter.outputs(table.batch())
            if self.link == "logit":
                _check_probabilities(background_outputs, row_outputs)
            base = games.apply_link(background.weights @ background_outputs, self.link)
            predictions = games.apply_link(row_outputs, self.link)

            def task(part: slice) -> tuple[Table, np.ndarray]:
                return table.part(part).stacked(others), predictions[part] - base

            work = functools.partial(self._rows, weights=background.weights, groups=list(players.values()))
            parts = run.split_rows(table.rows, min(_MAX_ROWS_A_TASK, math.ceil(table.rows / _MIN_TASKS)))
            solved = [row for rows in run.map(work, parts, task) for row in rows]
            values, stderr, used, converged = map(np.array, zip(*solved, strict=True))
            near_an_end = (np.minimum(row_outputs, 1 - row_outputs) < games.MIN_SHARE).any(axis=1)
            clipped = near_an_end & (self.link == "logit")
            data = table.plain()
            if self.groups:  # A group has no one value.
                blank = np.full(len(data), "", object)
                data = np.column_stack([data[:, group[0]] if len(group) == 1 else blank for group in players.values()])
            return Attribution(
                info=run.info(coalitions=used, background_rows=others.rows, clipped=clipped),
                values=values,
                stderr=stderr,
                base_values=np.tile(base, (table.rows, 1)),
                predictions=predictions,
                converged=converged,
                feature_names=tuple(players),
                output_names=run.adapter.name_outputs(len(base)),
                space="log-odds" if self.link == "logit" else run.adapter.output_space,
                data=data,
            )

    def _rows(
        self, adapter: Adapter, task: tuple[Table, np.ndarray], weights: np.ndarray, groups: Sequence[list[int]]
    ) -> list[_Row]:
        table, changes = task
        game = games.Games(adapter, table, len(changes), weights, groups, self.link)
        solved = []
        for row, varying in enumerate(game.varying()):
            values, stderr = np.zeros((2, len(groups), changes.shape[1]))
            active = np.flatnonzero(varying)
            used = 0
            converged = True
            if len(active):
                values[active], stderr[active], used, converged = self._solve(game, row, active, changes[row])
            solved.append(_Row(values, stderr, used, converged))
        return solved

    def _solve(self, game: games.Games, row: int, active: np.ndarray, change: np.ndarray) -> _Row:
        count = len(active)

        def gaps(members: np.ndarray) -> np.ndarray:
            if not len(members):
                return np.empty((0, len(change)))
            both = game.values(row, active, np.vstack([members, ~members]))
            return (both[: len(members)] - both[len(members) :]) / 2

        known = -change[None] / 2
        design = coalitions.design(count, 1, self.seed)
        for pairs in self._schedule(count):
            if pairs == 2 ** (count - 1):
                members, weights = coalitions.all_pairs_of(count)
                values = weights @ np.vstack([known[:1], gaps(members[1:])])
                return _Row(values, np.zeros_like(values), 2 * pairs, True)
            larger = coalitions.design(count, pairs, self.seed)
            old = larger.places_of(design)
            all_gaps = np.empty((pairs, len(change)))
            new = np.bincount(old, minlength=pairs) == 0
            all_gaps[old] = known
            all_gaps[new] = gaps(larger.members[new])
            known, design = all_gaps, larger
            values, stderr = estimation.estimate(count, self.seed, known, self.estimator == "adaptive")
            if self.tolerance is not None and (stderr <= self.tolerance * np.abs(values).max()).all():
                return _Row(values, stderr, 2 * pairs, True)
        return _Row(values, stderr, 2 * pairs, self.tolerance is None)

    def _schedule(self, players: int) -> list[int]:
        """The numbers of pairs to try in turn."""
        max_pairs = (self.budget or max(_DEFAULT_BUDGET, 4 * players)) // 2
        all_pairs = 2 ** (players - 1)
        min_pairs = players + 1 + min(players, _SPARE_PAIRS)
        if max_pairs < min(min_pairs, all_pairs):
            raise OptionError(
                f"{players} features differ from the background, which takes a budget of "
                f"at least {2 * min(min_pairs, all_pairs)}. Raise it, or use groups."
            )
        if players > _MAX_PLAYERS:
            raise OptionError(
                f"{players:,} features differ from the background, past the limit of {_MAX_PLAYERS:,}. Use groups."
            )
        sampled = min(max_pairs, _MAX_SAMPLED // 2)
        last = all_pairs if all_pairs <= max_pairs else sampled
        if self.tolerance is None:
            return [last]
        doublings = (2**power for power in range(6, 15))
        return [*(pairs for pairs in doublings if 2 * min_pairs <= pairs < min(last, sampled)), last]


def _check_probabilities(*outputs: np.ndarray) -> None:
    if any(array.min() < 0 or array.max() > 1 for array in outputs):
        raise ModelError("link='logit' needs a model that returns probabilities. Use link='identity'.")
