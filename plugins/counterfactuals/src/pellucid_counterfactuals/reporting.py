"""Asks the real model about the answers once more, and reports those that pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pellucid import Change, Counterfactual
from pellucid.data import EncodedRows, batches
from pellucid_counterfactuals.goals import Said
from pellucid_counterfactuals.problem import Answers, Problem
from pellucid_counterfactuals.spaces import Space, differ

UNCONFIRMED = "The model did not confirm the answer when asked again. If it has a tuned threshold, call fit first."


def confirmed(
    problem: Problem,
    answers: Sequence[Answers],
    plausibility: Callable[[int, np.ndarray], np.ndarray | None],
) -> list[Counterfactual]:
    source, goal, origin, before = problem.source, problem.goal, problem.space.origin, problem.said
    everyone, offered = np.arange(len(answers)), [origin[:0] if isinstance(own, str) else own for own in answers]
    points, owners, said = (
        np.concatenate(offered),
        everyone.repeat([len(own) for own in offered]),
        before.take(everyone[:0]),
    )
    if len(points):
        said = Said.of(problem.adapter, source.decode(points, owners))
        passed = np.flatnonzero(goal.met(said, owners) & problem.allows(points, owners))
        points, owners, said = points[passed], owners[passed], said.take(passed)
    # One batch holds the originals and the answers, so that they have the same dtypes.
    batch: Any = source.decode(np.vstack([origin, points]), np.append(everyone, owners))
    if batches.is_a(batch, "pandas", "DataFrame"):  # Each slice is numbered from 0, without the cost of a new index.
        batch.index = np.append(0 * everyone, np.arange(len(owners)) - owners.searchsorted(owners))
    sliced = batch.tocsr() if batches.is_sparse(batch) else getattr(batch, "iloc", batch)
    cells = source.table.plain() if isinstance(source, EncodedRows) else None
    starts, predictions, probabilities = (
        owners.searchsorted([*everyone, len(answers)]),
        goal.predictions(said),
        goal.probabilities(said, owners),
    )
    originals = zip(goal.predictions(before).tolist(), goal.probabilities(before, everyone).tolist(), strict=True)
    favoured = goal.favoured(said, owners)
    results = []
    for row, (prediction, probability) in enumerate(originals):
        own, space, answer = slice(starts[row], starts[row + 1]), problem.space[row], answers[row]
        reason = None
        if own.start == own.stop:
            reason = answer if isinstance(answer, str) else UNCONFIRMED
        elif not differ(points[own], space.origin).any():
            reason = "It already has the target, and is returned unchanged."
        results.append(
            Counterfactual(
                original=batch[row] if cells is None else sliced[row : row + 1],
                original_prediction=prediction,
                original_probability=probability,
                target=goal.target(row),
                instances=sliced[len(answers) + own.start : len(answers) + own.stop],
                predictions=predictions[own],
                probabilities=probabilities[own],
                favoured=None if favoured is None else favoured[own],
                distances=space.distances(points[own]),
                reason=reason,
                changes=() if cells is None else tuple(_changes(source, space, cells[row], p) for p in points[own]),
                plausibility=plausibility(row, points[own]),
            )
        )
    return results


def _changes(source: Any, space: Space, cells: np.ndarray, point: np.ndarray) -> tuple[Change, ...]:
    sizes, changes = space.sizes(point), []
    for position in sorted(np.flatnonzero(differ(point, space.origin)), key=source.places.__getitem__):
        feature, place, old = source.features[position], source.places[position], space.origin[position]
        unseen = feature.kind == "category" and old == len(feature.levels)
        ordered = feature.kind != "category" and not np.isnan(old)
        rounded = feature.kind == "number" and abs(old) > 2**53
        before = cells.tolist()[place] if unseen or rounded else feature.value(old)
        changes.append(
            Change(source.table.names[place], before, feature.value(point[position]), float(sizes[position]), ordered)
        )
    return tuple(changes)
