"""The search for pertinent negatives: changes that move values away from the uninformative ones."""

import functools
from collections.abc import Mapping

import attrs
import numpy as np

from pellucid_counterfactuals.search.gradient.contrastive import Contrast
from pellucid_counterfactuals.search.gradient.descent import FLAT, NOT_REACHED
from pellucid_counterfactuals.search.problem import Answers, Problem
from pellucid_counterfactuals.search.solving import Fallback, Solver
from pellucid_counterfactuals.search.spaces import SearchSpace

_ONE_WAY = " With only_add, values only move away from the uninformative ones."
_TAKES_AWAY = "No addition was found to be enough, so this answer may also take something away."


def solver(contrast: Contrast, only_add: bool) -> Solver:
    fallback = None if only_add else Fallback(functools.partial(_either_way, contrast), _TAKES_AWAY)
    return Solver(functools.partial(_by_adding, contrast), fallback)


def _by_adding(contrast: Contrast, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
    space = problem.space
    blank = problem.folding.fold_loosely(contrast.uninformative_point(problem))
    descent = contrast.descent(problem)
    outward = _away_from(space, blank)
    answers = descent.solve(attrs.evolve(problem, space=outward), rows)

    mirror = 2 * blank - space.start
    can_cross = space.numeric & (space.low <= mirror) & (mirror <= space.high) & (mirror != space.start)
    failed = [row for row in rows if isinstance(answers[row], str) and answers[row] is not FLAT]
    if retried := [row for row in failed if can_cross[row].any() or space.allowed]:
        across = attrs.evolve(
            outward,
            allowed=space.allowed,
            low=np.where(can_cross, space.low, outward.low),
            high=np.where(can_cross, space.high, outward.high),
            min_crossing=np.where(can_cross, mirror, space.start),
        )
        answers |= descent.solve(attrs.evolve(problem, space=across), retried)
    return {row: NOT_REACHED + _ONE_WAY if answer is NOT_REACHED else answer for row, answer in answers.items()}


def _either_way(contrast: Contrast, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
    return contrast.descent(problem).solve(problem, rows)


def _away_from(space: SearchSpace, blank: np.ndarray) -> SearchSpace:
    """The part of the space in which no value is nearer to the uninformative one than at the start."""
    allowed = {}
    for column, levels in space.allowed.items():
        is_informative = np.arange(levels.shape[1]) != blank[column]
        starts_blank = space.start[:, [column]] == blank[column]
        allowed[column] = levels & (is_informative | starts_blank)
    low = np.where(space.start > blank, space.start, space.low)
    high = np.where(space.start < blank, space.start, space.high)
    return attrs.evolve(space, low=low, high=high, allowed=allowed)
