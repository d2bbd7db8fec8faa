"""Shapley values of a model of which only the predictions are used: exact where that is cheap, and else sampled."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, Attribution, Run
from pellucid.data import Background, Table
from pellucid_shap.games import of_rows
from pellucid_shap.games.players import Players
from pellucid_shap.sampling import pace
from pellucid_shap.sampling.effort import Effort
from pellucid_shap.sampling.of_coalitions.kernel_solver import KernelSolver
from pellucid_shap.sampling.of_orders import stratification
from pellucid_shap.sampling.of_orders.permutations import Estimate
from pellucid_shap.sampling.of_orders.walks import Walker, keys_of

# With so few background rows, a coalition with all of them tells more than as many steps of random orders.
_MAX_KERNEL_ROWS = 16
_MIN_COALITIONS_A_PLAYER = 16
_MAX_COALITIONS = 2**13  # More take seconds to prepare.
_MAX_KERNEL_COST = 2**16  # Of the orders that those coalitions are worth.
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
    of_rows.check_model(adapter, others, background_outputs)
    base = background.weights @ background_outputs
    groups = list(players.groups.values())
    algorithm = _algorithm(len(groups), others.rows, effort)
    is_exact = algorithm == "enumeration"
    cost = 2 ** len(groups) * others.rows if is_exact else effort.usual_cost(len(groups))
    advice = "A larger tolerance, or fewer rows, take less."
    pace.announce_predictions(run, others, table.rows * cost, advice, crosses=algorithm == "permutation")

    max_rows = min(_MAX_ROWS_A_TASK, math.ceil(table.rows / _MIN_TASKS), _MAX_TASK_CELLS // (cost * len(base) + 1))
    parts = run.split_rows(table.rows, max_rows)
    if algorithm == "permutation":
        strata = _strata(others, background.weights, background_outputs, groups)
        walker = Walker(both, table.rows, keys_of(both, groups), predictions, groups, strata, effort)
        data = table.plain()[:, table.model_positions]
        solved = run.map(walker.solve, parts, lambda part: [(row, row_random(data[row])) for row in _rows(part)])
    else:
        tolerance = None if is_exact else effort.tolerance
        budget = 2 ** len(groups) if is_exact else min(_MAX_COALITIONS, effort.budget // others.rows)
        solver = KernelSolver(budget, tolerance, False, run.options["seed"])
        game = of_rows.Games(adapter, both, table.rows, background.weights[None], groups, "identity")
        work = functools.partial(_by_coalitions, game=game, solver=solver, accepted=effort.accepted)
        varying = of_rows.varying(table, others, groups)
        solved = run.map(
            work, parts, lambda part: list(zip(_rows(part), varying[part], predictions[part] - base, strict=True))
        )
    values, stderr, samples, converged = map(np.array, zip(*(row for rows in solved for row in rows), strict=True))

    details = of_rows.accuracy_details(algorithm, is_exact, stderr)
    return Attribution(
        info=run.info(**details, samples=samples, background_rows=others.rows),
        values=values,
        stderr=None if is_exact else stderr,
        converged=None if is_exact else converged,
        base_values=np.tile(base, (table.rows, 1)),
        predictions=predictions,
        **of_rows.output_fields(adapter, len(base)),
        **players.fields(table),
    )


def _rows(part: slice) -> range:
    return range(part.start, part.stop)


def _algorithm(players: int, background_rows: int, effort: Effort) -> str:
    if 2**players * background_rows <= effort.max_exact_cost:
        return "enumeration"
    has_enough = effort.budget // background_rows >= _MIN_COALITIONS_A_PLAYER * players
    needs_no_more = effort.budget <= _MAX_KERNEL_COST * background_rows and not effort.must_meet_tolerance
    return "kernel" if background_rows <= _MAX_KERNEL_ROWS and has_enough and needs_no_more else "permutation"


def _by_coalitions(
    adapter: Adapter,
    rows: Sequence[tuple[int, np.ndarray, np.ndarray]],
    game: of_rows.Games,
    solver: KernelSolver,
    accepted: float,
) -> list[Estimate]:
    """Each coalition with every background row. A row comes with the players that vary, and what they add up to."""
    game = attrs.evolve(game, adapter=adapter)
    estimates = []
    for row, is_varying, change in rows:
        values, stderr, _, coalitions, _ = solver.solve_row(game, row, is_varying, change[None])
        estimates.append(Estimate(values, stderr, coalitions, stderr.max() <= accepted * np.abs(values).max()))
    return estimates


def _strata(
    background: Table, weights: np.ndarray, outputs: np.ndarray, groups: Sequence[list[int]]
) -> stratification.Strata:
    """A group of columns has no one value, so its bins are those of the prediction."""
    bins = []
    numbers = []
    for columns in groups:
        read = list(map(background.column, columns))
        numbers += [np.append(of.levels, np.nan)[of.codes] for of in read if of.kind == "number" and len(of.levels)]
        if len(columns) == 1:
            (column,) = read
            bins.append(stratification.bins_of(column.codes, weights, column.kind != "category"))
        else:
            bins.append(stratification.bins_of(outputs[:, -1], weights, is_ordered=True))
    return stratification.Strata.of(np.column_stack(bins), weights, outputs, numbers)
