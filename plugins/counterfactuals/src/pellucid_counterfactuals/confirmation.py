"""Asks the real model about the answers once more, and reports those that pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pellucid import Change, Counterfactual
from pellucid.data import EncodedRows, batches, frames
from pellucid_counterfactuals.goals import Predictions
from pellucid_counterfactuals.problem import Answers, Problem
from pellucid_counterfactuals.spaces import SearchSpace, differ

UNCONFIRMED = "The model did not confirm the answer when asked again. If it has a tuned threshold, call fit first."


def confirmed(
    problem: Problem,
    answers: Sequence[Answers],
    plausibility: Callable[[int, np.ndarray], np.ndarray | None],
) -> list[Counterfactual]:
    source = problem.source
    goal = problem.goal
    origin = problem.space.origin
    before = problem.predicted
    rows = np.arange(len(answers))
    offered = [origin[:0] if isinstance(answer, str) else answer for answer in answers]
    points = np.concatenate(offered)
    owners = rows.repeat([len(row_points) for row_points in offered])
    predicted = before.take(rows[:0])
    if len(points):
        predicted = Predictions.of(problem.adapter, source.decode(points, owners))
        passed = np.flatnonzero(goal.met(predicted, owners) & problem.allows(points, owners))
        points = points[passed]
        owners = owners[passed]
        predicted = predicted.take(passed)
    # One batch holds the originals and the answers, so that they have the same dtypes.
    batch: Any = source.decode(np.vstack([origin, points]), np.append(rows, owners))
    # Each slice is numbered from 0, without the cost of a new index.
    answer_numbers = np.arange(len(owners)) - owners.searchsorted(owners)
    frames.set_index(batch, np.append(np.zeros_like(rows), answer_numbers))
    sliced = batch.tocsr() if batches.is_sparse(batch) else frames.by_position(batch)
    cells = source.table.plain() if isinstance(source, EncodedRows) else None
    starts = owners.searchsorted([*rows, len(answers)])
    predictions = goal.predictions(predicted)
    probabilities = goal.probabilities(predicted, owners)
    originals = zip(goal.predictions(before).tolist(), goal.probabilities(before, rows).tolist(), strict=True)
    favoured = goal.favoured(predicted, owners)
    results = []
    for row, (prediction, probability) in enumerate(originals):
        part = slice(starts[row], starts[row + 1])
        space = problem.space[row]
        answer = answers[row]
        reason = None
        if part.start == part.stop:
            reason = answer if isinstance(answer, str) else UNCONFIRMED
        elif not differ(points[part], space.origin).any():
            reason = "It already has the target, and is returned unchanged."
        results.append(
            Counterfactual(
                original=batch[row] if cells is None else sliced[row : row + 1],
                original_prediction=prediction,
                original_probability=probability,
                target=goal.target(row),
                instances=sliced[len(answers) + part.start : len(answers) + part.stop],
                predictions=predictions[part],
                probabilities=probabilities[part],
                favoured=None if favoured is None else favoured[part],
                distances=space.distances(points[part]),
                reason=reason,
                changes=()
                if cells is None
                else tuple(_changes(source, space, cells[row], point) for point in points[part]),
                plausibility=plausibility(row, points[part]),
            )
        )
    return results


def _changes(source: Any, space: SearchSpace, cells: np.ndarray, point: np.ndarray) -> tuple[Change, ...]:
    sizes = space.change_sizes(point)
    changes = []
    for position in sorted(np.flatnonzero(differ(point, space.origin)), key=source.places.__getitem__):
        feature = source.features[position]
        place = source.places[position]
        old = space.origin[position]
        unseen = feature.kind == "category" and old == len(feature.levels)
        ordered = feature.kind != "category" and not np.isnan(old)
        rounded = feature.kind == "number" and abs(old) > frames.MAX_EXACT_INTEGER
        before = cells.tolist()[place] if unseen or rounded else feature.value(old)
        changes.append(
            Change(source.table.names[place], before, feature.value(point[position]), float(sizes[position]), ordered)
        )
    return tuple(changes)
