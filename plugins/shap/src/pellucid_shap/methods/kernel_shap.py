"""Shapley values of any model (Lundberg and Lee, 2017), with standard errors."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter, Attribution, ModelError, NotFittedError, options
from pellucid.data import Background, Table
from pellucid_shap.games import of_rows
from pellucid_shap.games.players import Players
from pellucid_shap.methods.background import FittedRows, SummarisingMethod
from pellucid_shap.methods.other_data import AnyDataMethod
from pellucid_shap.sampling import black_box, pace
from pellucid_shap.sampling.effort import Effort
from pellucid_shap.sampling.of_coalitions.kernel_solver import KernelSolver

_MAX_BUDGET = 2**20
_MAX_PREDICTIONS = 2**19  # For a row, unless the user sets the budget or the background's size.
_MAX_ROWS_A_TASK = 16
_FOLDS = 64  # Of a summarised background. Each is left out in turn, to see how much the choice of rows matters.
_MIN_TASKS = 8  # So that the progress bar moves, even for a few rows.


class _Task(NamedTuple):
    table: Table  # Some rows, and then the background.
    changes: np.ndarray  # (rows, weightings, outputs): from the background's output to each row's
    varying: np.ndarray  # (rows, players)


class _Row(NamedTuple):
    values: np.ndarray
    stderr: np.ndarray
    coalitions: int
    converged: bool
    is_complete: bool  # Whether all coalitions were tried.


@attrs.frozen(eq=False, kw_only=True)
class KernelShap(AnyDataMethod, SummarisingMethod):
    """Asks the model about coalitions of a row's features, with the others taken from a background.

    If the default budget times the background's rows would pass half a million predictions for a row, it samples the
    background together with orders of the features, as `shap` does. Under the logit link it keeps fewer rows instead.

    Args:
        budget: The most coalitions for a row; each costs a prediction for every background row. By default 2,048, or
            four for each feature if that is more. If all coalitions fit, the values are exact. Otherwise at most 32,768
            are sampled.
        tolerance: Double the coalitions until the error that comes from sampling them is nowhere over this share of the
            row's largest value. The result's `converged` marks the rows whose whole error is within it, or by default
            within 0.05.
        estimator: "fixed", or "adaptive", which learns for each row which features interact. That is more accurate and
            takes up to a second a row, so it suits costly models.
        link: "identity", or "logit", which explains the log-odds of the mean probability. Probabilities are then kept
            1e-9 from 0 and 1, and `info["clipped"]` marks such rows.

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

    def _of_table(self, X: Any, categorical: Any) -> Attribution:
        if (background := self.background) is None:
            raise NotFittedError("kernel-shap needs a background: call fit(X) first, with some typical rows.")
        adapter, table = self.read(X, categorical)
        players = Players(table, self.groups)
        groups = list(players.groups.values())
        with self.running(adapter) as run:
            if self.link == "identity" and background.table.rows > self._affordable_rows(len(groups)):
                effort = Effort.of(self.tolerance, _MAX_PREDICTIONS, len(groups))
                return black_box.explain(run, table, background, players, effort, self.row_random)
            others = background.like(table)
            varying = of_rows.varying(table, others, groups)
            self._solver().check(max(1, int(varying.sum(axis=1).max())))
            run.know_classes(table, others)
            background_outputs = run.adapter.outputs(others.batch())
            row_outputs = run.adapter.outputs(table.batch())
            if self.link == "logit":
                _check_probabilities(background_outputs, row_outputs)
            of_rows.check_model(run.adapter, others, background_outputs)
            coalition_count = min(2 ** len(groups), self._solver().budget_for(len(groups)))
            advice = "A smaller budget, or fewer rows, take less."
            pace.announce_predictions(run, others, table.rows * coalition_count * others.rows, advice)

            weights = self._weightings(background)
            bases = of_rows.apply_link(weights @ background_outputs, self.link)
            predictions = of_rows.apply_link(row_outputs, self.link)

            def task(part: slice) -> _Task:
                return _Task(table.part(part).stacked(others), predictions[part, None] - bases, varying[part])

            work = functools.partial(self._rows, weights=weights, groups=groups)
            parts = run.split_rows(table.rows, min(_MAX_ROWS_A_TASK, math.ceil(table.rows / _MIN_TASKS)))
            solved = [row for rows in run.map(work, parts, task) for row in rows]
            values, stderr, used, converged, is_complete = map(np.array, zip(*solved, strict=True))
            near_an_end = (np.minimum(row_outputs, 1 - row_outputs) < of_rows.MIN_SHARE).any(axis=1)
            clipped = near_an_end & (self.link == "logit")
            is_exact = bool(is_complete.all()) and self._kept_share == 1
            details = of_rows.accuracy_details("kernel", is_exact, stderr)
            outputs = of_rows.output_fields(run.adapter, bases.shape[1])
            if self.link == "logit":
                outputs["space"] = "log-odds"
            return Attribution(
                info=run.info(**details, coalitions=used, background_rows=others.rows, clipped=clipped),
                values=values,
                stderr=stderr,
                base_values=np.tile(bases[0], (table.rows, 1)),
                predictions=predictions,
                converged=converged,
                **outputs,
                **players.fields(table),
            )

    def _affordable_rows(self, players: int) -> float:
        """Of the background, each with every coalition."""
        if self.budget or self.background_size:
            return math.inf
        return _MAX_PREDICTIONS // min(2**players, self._solver().budget_for(players))

    def _kept_size(self, background: Background) -> float:
        """The log-odds of a mean cannot be sampled row by row."""
        if self.link == "identity" or self.background_size:
            return super()._kept_size(background)
        return self._affordable_rows(len(Players(background.table, self.groups)))

    @property
    def _kept_share(self) -> float:
        """How many of the fitted rows the background holds."""
        assert isinstance(self.fitted, FittedRows)
        if self.fitted.rows is None:
            return 0 if self.background_size else 1
        return self.fitted.background.table.rows / self.fitted.rows

    def _weightings(self, background: Background) -> np.ndarray:
        """The background's weights; and if it stands for more rows, also those with each of its folds left out."""
        weights = background.weights
        folds = min(_FOLDS, len(weights))
        if self._kept_share == 1 or folds < 2:
            return weights[None]
        without = weights * (np.arange(len(weights)) % folds != np.arange(folds)[:, None])
        return np.vstack([weights, without / without.sum(axis=1, keepdims=True)])

    def _rows(self, adapter: Adapter, task: _Task, weights: np.ndarray, groups: Sequence[list[int]]) -> list[_Row]:
        table, changes, varying = task
        game = of_rows.Games(adapter, table, len(changes), weights, groups, self.link)
        solver = self._solver()
        solved = []
        for row, is_varying in enumerate(varying):
            solution = solver.solve_row(game, row, is_varying, changes[row])
            of_background = self._background_stderr(solution.by_weighting, changes.shape[2])
            stderr = np.hypot(solution.stderr, np.where(is_varying[:, None], of_background, 0))
            converged = solver.has_converged(solution.values, stderr)
            solved.append(_Row(solution.values, stderr, solution.coalitions, converged, solution.is_complete))
        return solved

    def _space_of_parts(self) -> str:
        if self.link == "logit" and "probabilities" not in self.adapter.capabilities:
            raise ModelError("link='logit' needs a model that returns probabilities. Use link='identity'.")
        return "log-odds" if self.link == "logit" else "probability"

    def _solver(self) -> KernelSolver:
        return KernelSolver(self.budget, self.tolerance, self.estimator == "adaptive", self.seed)

    def _background_stderr(self, values: np.ndarray, outputs: int) -> np.ndarray:
        """The error of taking the kept rows for all that were fitted, by a jackknife over the weightings."""
        without_each = values.reshape(len(values), -1, outputs)[:, 1:]
        folds = without_each.shape[1]
        if not folds:  # A single row does not show how the others differ.
            return np.full((len(values), outputs), np.nan if self._kept_share < 1 else 0)
        unseen_share = 1 - self._kept_share
        return np.sqrt(unseen_share * (folds - 1) * without_each.var(axis=1))


def _check_probabilities(*outputs: np.ndarray) -> None:
    if any(array.min() < 0 or array.max() > 1 for array in outputs):
        raise ModelError("link='logit' needs a model that returns probabilities. Use link='identity'.")
