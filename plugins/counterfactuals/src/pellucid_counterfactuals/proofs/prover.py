"""Tries a proof for each row of a problem."""

from typing import NamedTuple

import attrs
import numpy as np

from pellucid.adapters import TreeModel, Trees
from pellucid.data import EncodedRows
from pellucid_counterfactuals.answers.confirmation import Findings
from pellucid_counterfactuals.proofs.agreement import agrees_at
from pellucid_counterfactuals.proofs.bounds import TreeBounds
from pellucid_counterfactuals.proofs.branch_and_bound import Proof
from pellucid_counterfactuals.search.cells import find_cells
from pellucid_counterfactuals.search.problem import Problem
from pellucid_counterfactuals.search.spaces import SearchSpace

_NOT_TRIED = "No proof was tried, since the trees could not be shown to reproduce the model."


class Prover(NamedTuple):
    trees_agree: bool  # Whether the model's trees reproduce it.
    fitted: np.ndarray  # (rows, features)
    seconds: float  # For each row.
    max_columns: int

    def with_proofs(self, problem: Problem, unrounded: SearchSpace, findings: Findings, rows: list[int]) -> Findings:
        """The findings with the rows that are proven, and with the better answers that the proofs came upon.

        `unrounded` has the bounds as the data and the user give them, since a fitted value may lie off the grid.
        """
        trees = TreeModel.behind(problem.adapter).trees()
        agreeing = _agreeing(problem, trees, rows) if self.trees_agree else []
        findings = findings.with_note(_NOT_TRIED, [row for row in rows if row not in agreeing])
        if not agreeing:
            return findings
        problem = _widened(problem, unrounded)
        assert isinstance(problem.source, EncodedRows)
        low, high = np.fmin.reduce(problem.space.low), np.fmax.reduce(problem.space.high)
        low[problem.folding.bound] = np.nan  # What a folded point holds there is no value of the column.
        cells = find_cells(problem.adapter, trees, problem.source, self.fitted, low, high)
        bounds = TreeBounds.of(problem, trees, cells)
        answers = dict(findings.answers)
        proven = []
        for row in agreeing:
            known = answers[row]
            if isinstance(known, str):
                proof = Proof(problem.with_safety(0), bounds, row, None, self.max_columns)
            else:
                proof = Proof(problem, bounds, row, known[0], self.max_columns)
            is_proven = proof.run(self.seconds)
            if proof.better is not None:
                answers[row] = np.array([proof.better, *([] if isinstance(known, str) else known[:-1])])
            elif is_proven and isinstance(known, str):
                answers[row] = self._none_exists(problem)
            if is_proven:
                proven.append(row)
        return attrs.evolve(findings, answers=answers, proven=proven)

    def _none_exists(self, problem: Problem) -> str:
        is_limited = self.max_columns < len(problem.space.costs)
        limit = f" with max_columns={self.max_columns}" if is_limited else ""
        return f"It is proven that no answer exists within the constraints and the relations{limit}."


def _agreeing(problem: Problem, trees: Trees, rows: list[int]) -> list[int]:
    """A row may hold what no fitted row does, such as a new category."""
    assert isinstance(problem.source, EncodedRows)
    owners = np.array(rows, int)
    agrees = agrees_at(problem.adapter, trees, problem.source, problem.source.matrix[owners], owners)
    return owners[agrees].tolist()


def _widened(problem: Problem, unrounded: SearchSpace) -> Problem:
    space = problem.space
    is_free = space.numeric & ~np.isin(np.arange(len(space.costs)), problem.folding.bound)
    low = np.where(is_free, np.fmin(space.low, unrounded.low), space.low)
    high = np.where(is_free, np.fmax(space.high, unrounded.high), space.high)
    return attrs.evolve(problem, space=attrs.evolve(space, low=low, high=high))
