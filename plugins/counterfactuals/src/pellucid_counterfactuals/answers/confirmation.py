"""Asks the real model about the answers once more, and reports those that pass."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import Counterfactual
from pellucid.data import EncodedRows, batches, frames
from pellucid_counterfactuals.answers.changes import ChangeReader
from pellucid_counterfactuals.search.goals import Predictions
from pellucid_counterfactuals.search.problem import Answers, Problem
from pellucid_counterfactuals.search.spaces import differ, places_among_equals

# From a row and its answers to how plausible each of these is.
Plausibility = Callable[[Problem, int, np.ndarray], np.ndarray]

UNCONFIRMED = "The model did not confirm the answer when asked again. If it has a tuned threshold, call fit first."


@attrs.frozen
class Findings:
    """What is known of some rows, each under its number."""

    answers: dict[int, Answers]
    far_ends: Mapping[int, np.ndarray] = attrs.Factory(dict)  # Of each answer's working ranges.
    proven: Sequence[int] = ()
    obstacles: Mapping[int, Sequence[str]] = attrs.Factory(dict)
    notes: Mapping[int, tuple[str, ...]] = attrs.Factory(dict)

    def with_note(self, note: str, rows: Iterable[int]) -> "Findings":
        return attrs.evolve(self, notes={**self.notes, **{row: (*self.notes.get(row, ()), note) for row in rows}})


def confirmed(
    problem: Problem, findings: Findings, reader: ChangeReader | None, plausibility: Plausibility | None
) -> list[Counterfactual]:
    """`reader` is None for images."""
    source = problem.source
    goal = problem.goal
    origin = problem.space.origin
    before = problem.predicted
    rows = np.arange(len(origin))
    answers = [findings.answers[row] for row in range(len(rows))]
    offered = [origin[:0] if isinstance(answer, str) else answer for answer in answers]
    points = np.concatenate(offered)
    owners = rows.repeat([len(row_points) for row_points in offered])
    numbers = places_among_equals(owners)  # Of each answer among those offered for its row.
    predicted = before.take(rows[:0])
    if len(points):
        predicted = Predictions.of(problem.adapter, problem.decode(points, owners))
        passed = np.flatnonzero(goal.met(predicted, owners) & problem.allows(points, owners))
        points, owners, numbers = points[passed], owners[passed], numbers[passed]
        predicted = predicted.take(passed)
    unfolded = problem.unfold(points, owners)
    stability = None if problem.lasting is None else problem.lasting.stability(unfolded, owners)
    # One batch holds the originals and the answers, so that they have the same dtypes.
    batch: Any = source.decode(np.vstack([problem.unfolded_space.origin, unfolded]), np.append(rows, owners))
    # Each slice is numbered from 0, without the cost of a new index.
    frames.set_index(batch, np.append(np.zeros_like(rows), places_among_equals(owners)))
    sliced = batch.tocsr() if batches.is_sparse(batch) else frames.by_position(batch)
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
        has_lost_best = not isinstance(answer, str) and 0 not in numbers[part]
        changes = []
        for place in range(part.start, part.stop):
            far_end = findings.far_ends[row][numbers[place]] if row in findings.far_ends else None
            if reader is not None:
                changes.append(reader.changes(row, space.change_sizes(points[place]), unfolded[place], far_end))
        results.append(
            Counterfactual(
                original=sliced[row : row + 1] if isinstance(source, EncodedRows) else batch[row],
                original_prediction=prediction,
                original_probability=probability,
                target=goal.target(row),
                instances=sliced[len(answers) + part.start : len(answers) + part.stop],
                predictions=predictions[part],
                probabilities=probabilities[part],
                favoured=None if favoured is None else favoured[part],
                distances=space.distances(points[part]),
                reason=reason,
                changes=tuple(changes),
                plausibility=None if plausibility is None else plausibility(problem, row, points[part]),
                stability=None if stability is None else stability[part],
                proven=row in findings.proven and not has_lost_best,
                has_costs=bool((space.costs != 1).any()),
                obstacles=tuple(findings.obstacles.get(row, ())),
                notes=findings.notes.get(row, ()),
            )
        )
    return results
