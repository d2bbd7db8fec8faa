"""The steps from a batch of rows to their counterfactuals: search, prove, find ranges and obstacles, confirm."""

from collections.abc import Sequence

import attrs

from pellucid import Adapter, Counterfactual
from pellucid.data import EncodedRows
from pellucid_counterfactuals.answers.changes import ChangeReader
from pellucid_counterfactuals.answers.confirmation import Findings, confirmed
from pellucid_counterfactuals.constraints.obstacles import Obstacle, find_obstacles
from pellucid_counterfactuals.proofs.prover import Prover
from pellucid_counterfactuals.relations.table_relations import Relations
from pellucid_counterfactuals.search import solving
from pellucid_counterfactuals.search.setting import Setting, TableSetting
from pellucid_counterfactuals.search.solving import Solver
from pellucid_counterfactuals.search.tasks import Task


def advise(
    setting: Setting, solver: Solver, prover: Prover | None, adapter: Adapter, task: Task
) -> list[Counterfactual]:
    """A result for each of the task's rows."""
    problem, reasons = setting.problem(adapter, task)
    settled = solving.without_search(problem, reasons)
    searched = [row for row in range(len(reasons)) if row not in settled]
    problem, findings = solver.run(problem, searched)
    findings = attrs.evolve(findings, answers=settled | findings.answers)
    reader = None
    if isinstance(setting, TableSetting):
        assert isinstance(task.source, EncodedRows) and task.limits is not None
        statistics = setting.data.statistics
        if prover is not None:
            unrounded, _ = task.limits.space(task.source, statistics, rounded=False)
            findings = prover.with_proofs(problem, unrounded, findings, searched)
        if setting.stability:
            findings = solving.with_ranges(problem, findings, searched, setting.facts.breakpoints, solver.may_round)
        reader = ChangeReader(task.source, setting.relations, statistics)
    elif isinstance(task.source, EncodedRows):
        reader = ChangeReader(task.source, Relations(task.source.features), None)
    findings = _with_obstacles(setting, solver.at_boundary or solver, adapter, task, findings)
    return confirmed(problem, findings, reader, solver.plausibility)


def _with_obstacles(setting: Setting, solver: Solver, adapter: Adapter, task: Task, findings: Findings) -> Findings:
    """The findings with, for each row without an answer, what would have to be lifted for one."""

    def solvable(lifted: Sequence[Obstacle], rows: list[int]) -> list[int]:
        freer = setting.without(lifted)
        problem, reasons = freer.problem(adapter, task._replace(limits=freer.limits(task.source)))
        answers = solving.without_search(problem, reasons)
        searched = [row for row in rows if row not in answers]
        answers |= solver.run(problem, searched)[1].answers
        return [row for row in rows if not isinstance(answers[row], str)]

    failed = {row: answer for row, answer in findings.answers.items() if isinstance(answer, str)}
    if not failed:
        return findings
    found = find_obstacles(setting.obstacles(), sorted(failed), solvable)
    names = {row: list(map(str, lifted)) for row, lifted in found.items()}
    reasons = {row: f"{failed[row]} There is an answer if you lift {' and '.join(names[row])}." for row in names}
    return attrs.evolve(findings, answers=findings.answers | reasons, obstacles=names)
