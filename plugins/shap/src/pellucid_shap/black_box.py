"""Shapley values of a model of which only the predictions are used: exact where that is cheap, and else sampled."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pellucid import Adapter, Attribution, Run
from pellucid.data import Background, Table
from pellucid_shap import coalitions, games, pace, stratification
from pellucid_shap.effort import Effort
from pellucid_shap.permutations import Estimate
from pellucid_shap.players import Players
from pellucid_shap.walks import Walker, keys_of

_MAX_ROWS_A_TASK = 16
_MAX_TASK_CELLS = 2**22  # Of the contributions that a task holds.
_MIN_TASKS = 8  # So that the progress bar moves, even for a few rows.


def explain(
    run: Run,
    table: Table,
    background: Background,
    players: Players,
    effort: Effort,
    row_random: Callable[[Any], np.random.Generator],
) -> Attribution:
    others = background.like(table)
    run.know_classes(table, others)
    adapter = run.adapter
    both = table.stacked(others)
    background_outputs = adapter.outputs(others.batch())
    predictions = adapter.outputs(table.batch())
    games.check_steady(adapter, others, background_outputs)
    base = background.weights @ background_outputs
    groups = list(players.groups.values())
    exact_cost = 2 ** len(groups) * others.rows
    is_exact = exact_cost <= effort.max_exact_cost
    cost = exact_cost if is_exact else effort.usual_cost(len(groups))
    advice = "A larger tolerance, or fewer rows, take less."
    pace.announce_predictions(run, others, table.rows * cost, advice, crosses=not is_exact)

    max_rows = min(_MAX_ROWS_A_TASK, math.ceil(table.rows / _MIN_TASKS), _MAX_TASK_CELLS // (cost * len(base) + 1))
    parts = run.split_rows(table.rows, max_rows)
    if is_exact:
        work = functools.partial(_enumerated, table=both, count=table.rows, weights=background.weights, groups=groups)
        solved = run.map(work, parts, lambda part: (part, predictions[part] - base))
    else:
        strata = _strata(others, background.weights, background_outputs, groups)
        walker = Walker(both, table.rows, keys_of(both, groups), predictions, groups, strata, effort)
        data = table.plain()[:, table.model_positions]
        solved = run.map(walker.solve, parts, lambda part: [(row, row_random(data[row])) for row in _rows(part)])
    values, stderr, samples, converged = map(np.array, zip(*(row for rows in solved for row in rows), strict=True))

    algorithm = "enumeration" if is_exact else "permutation"
    details = games.accuracy_details(algorithm, is_exact, stderr)
    return Attribution(
        info=run.info(**details, samples=samples, background_rows=others.rows),
        values=values,
        stderr=None if is_exact else stderr,
        converged=None if is_exact else converged,
        base_values=np.tile(base, (table.rows, 1)),
        predictions=predictions,
        **games.output_fields(adapter, len(base)),
        **players.fields(table),
    )


def _rows(part: slice) -> range:
    return range(part.start, part.stop)


def _enumerated(
    adapter: Adapter,
    task: tuple[slice, np.ndarray],
    table: Table,
    count: int,
    weights: np.ndarray,
    groups: Sequence[list[int]],
) -> list[Estimate]:
    """Every coalition, with every background row."""
    part, changes = task
    game = games.Games(adapter, table, count, weights[None], groups, "identity")
    members, shares = coalitions.all_pairs_of(len(groups))
    estimates = []
    for row, change in zip(_rows(part), changes, strict=True):
        values = shares @ np.vstack([-change / 2, game.gaps(row, np.arange(len(groups)), members[1:], len(change))])
        estimates.append(Estimate(values, np.zeros_like(values), 0, True))
    return estimates


def _strata(
    background: Table, weights: np.ndarray, outputs: np.ndarray, groups: Sequence[list[int]]
) -> stratification.Strata:
    """A group of columns has no one value, so its bins are those of the prediction."""
    bins = []
    for columns in groups:
        if len(columns) == 1:
            column = background.column(columns[0])
            bins.append(stratification.bins_of(column.codes, weights, column.kind != "category"))
        else:
            bins.append(stratification.bins_of(outputs[:, -1], weights, is_ordered=True))
    return stratification.Strata.of(np.column_stack(bins), weights, outputs)
