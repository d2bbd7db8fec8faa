"""The game of a text or an image, in which a player that is left out is hidden."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter, Attribution, Run
from pellucid.adapters import Targets, TextModel, affordable_passes, answers
from pellucid.data import Passage, Picture, batches, texts
from pellucid_shap.games import of_rows, passages, pictures
from pellucid_shap.sampling import pace
from pellucid_shap.sampling.of_coalitions.kernel_solver import KernelSolver, Solution

_MIN_BUDGET = 128

Parts = Picture | Passage


class _Task(NamedTuple):
    parts: Parts
    as_batch: Callable[[Any], Any]  # Puts copies into the user's container.
    target: Targets
    solver: KernelSolver


def explain(
    run: Run,
    X: Any,
    rows: Sequence[Any],
    make: Callable[[Any, int], Parts],
    target: Any,
    space: str,
    solver: KernelSolver,
) -> Attribution:
    """`make(row, budget)` cuts one of the `rows` of `X` into parts."""
    if run.adapter.returns == "labels" and run.adapter.classes is None:
        run.adapter = attrs.evolve(run.adapter, classes=_with_other(run.adapter.labels(X), target))
    adapter = run.adapter
    outputs = _answers(adapter, X)
    targets = Targets.of(
        attrs.evolve(adapter, returns="scores") if adapter.returns == "labels" else adapter, outputs, target
    )
    are_texts = isinstance(rows[0], str)
    as_batch = texts.form_of(X) if are_texts else np.asarray
    tasks = []
    for number, row in enumerate(rows):
        passes = affordable_passes(adapter, batches.rows_of(X, np.array([number])))
        parts = make(row, _budget(solver, passes, players=0))
        budget = _budget(solver, passes, parts.count)
        tasks.append(_Task(parts, as_batch, targets[number : number + 1], attrs.evolve(solver, budget=budget)))
    _announce(run, tasks)

    solved = list(run.map(functools.partial(_solved, space=space), tasks))
    solutions = [solution for solution, _ in solved]
    base, predictions = np.transpose([ends for _, ends in solved])
    values, stderr = np.zeros((2, len(tasks), max(task.parts.count for task in tasks), 1))
    for row, solution in enumerate(solutions):
        values[row, : len(solution.values)] = solution.values
        stderr[row, : len(solution.values)] = solution.stderr
    is_exact = all(solution.is_complete for solution in solutions)
    details = of_rows.accuracy_details("kernel", is_exact, stderr)
    if are_texts and any(subjects := list(map(TextModel.behind(adapter).subject_of, rows))):
        details["subjects"] = np.array(subjects, object)
    if "probabilities" not in adapter.capabilities:
        space = adapter.output_space
    return Attribution(
        info=run.info(**details, coalitions=np.array([solution.coalitions for solution in solutions])),
        values=values,
        stderr=stderr,
        base_values=base[:, None],
        predictions=predictions[:, None],
        converged=np.array([solver.has_converged(solution.values, solution.stderr) for solution in solutions]),
        **attrs.evolve(targets, space=space).fields(),
        **(passages if are_texts else pictures).fields([task.parts for task in tasks]),
    )


def _budget(solver: KernelSolver, affordable: int, players: int) -> int:
    return solver.budget or int(np.clip(affordable, _MIN_BUDGET, solver.budget_for(players)))


def _with_other(labels: np.ndarray, target: Any) -> list[Any]:
    """The classes of a model that names none. It may give further ones to what is partly hidden."""
    wanted = [] if target is None else np.ravel(target).tolist()
    return [*dict.fromkeys([*labels.tolist(), *wanted]), "any other"]


def _answers(adapter: Adapter, batch: Any) -> np.ndarray:
    """(rows, outputs). A model of labels has an output for each class, which is 1 or 0."""
    if adapter.returns != "labels":
        return adapter.predict(batch)
    labels = attrs.evolve(adapter, classes=None).labels(batch).tolist()
    return np.array([[label == name for name in adapter.classes or ()] for label in labels], float)


def _worth(adapter: Adapter, outputs: np.ndarray, target: Targets, space: str) -> np.ndarray:
    """The game's value for each of the model's answers."""
    column = int(target.columns[0])
    if "probabilities" not in adapter.capabilities:
        return target.signs * outputs[:, column]
    column = int(target.signs[0] > 0) if outputs.shape[1] == 1 else column
    if space == "log-odds" and adapter.returns == "logits":
        logits = answers.by_class(outputs, "logits")
        return logits[:, column] - np.logaddexp.reduce(np.delete(logits, column, axis=1), axis=1)
    shares = answers.probabilities(outputs, adapter.returns)[:, column]
    return of_rows.apply_link(shares, "logit" if space == "log-odds" else "identity")


def _solved(adapter: Adapter, task: _Task, space: str) -> tuple[Solution, np.ndarray]:
    """Also returns the game's value with all parts hidden, and with none."""
    parts = task.parts

    def worth(members: np.ndarray) -> np.ndarray:
        chunks = batches.slices(len(members), adapter.rows_per_call(parts.size))
        outputs = np.vstack([_answers(adapter, task.as_batch(parts.showing(members[chunk]))) for chunk in chunks])
        return _worth(adapter, outputs, task.target, space)[:, None]

    ends = worth(np.repeat([[False], [True]], parts.count, axis=1))
    return task.solver.solve(worth, parts.count, np.diff(ends.T)), ends[:, 0]


def _announce(run: Run, tasks: Sequence[_Task]) -> None:
    total = sum(min(2**task.parts.count, task.solver.budget_for(task.parts.count)) for task in tasks)
    parts = tasks[0].parts
    uncounted = run.adapter.metered()

    def predict(count: int) -> None:
        _answers(uncounted, tasks[0].as_batch(parts.showing(np.ones((count, parts.count), bool))))

    pace.announce(run, predict, total, 2, "A smaller budget takes less.")
