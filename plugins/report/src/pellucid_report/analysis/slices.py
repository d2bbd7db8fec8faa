"""The slices of the data where the model errs most: found on one half of the rows, and confirmed on the other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pellucid.data import Column
from pellucid_report.analysis.disclosure import EVERYTHING, Disclosure, level_text, value_text
from pellucid_report.analysis.findings import Finding, least_z, z_of_gap
from pellucid_report.analysis.quality import Answers

MIN_ROWS = 15  # Of a slice, in each half.
_MAX_CATEGORIES = 30
_CUTS = np.array([0.05, *np.linspace(0.1, 0.9, 9), 0.95])
_BEAM = 12  # The single conditions that are tried with a second one.
_WORTH_A_CONDITION = 1.15  # The factor by which a second condition must raise the score.
_KEPT = 3  # For each of the two searches.
_MAX_OVERLAP = 0.5  # Of the smaller of two slices.
_WORSE = 1.5  # The factor by which a slice's error exceeds the rest's.
_LOST_SKILL = 0.25  # The share of the skill on the other rows that is left in a slice where the model is lost.


class Slice(NamedTuple):
    """The figures are those of the rows that did not find it."""

    rule: str
    share: float
    rows: int
    error: float
    other_error: float
    is_surprising: bool  # False where the model errs only as it must: in close calls that it knows to be close.


def weak_slices(columns: Sequence[Column], labelled: Answers, disclosure: Disclosure = EVERYTHING) -> list[Slice]:
    """The rows are in random order."""
    errors = labelled.errors
    half = len(errors) // 2
    conditions = [condition for column in columns for condition in _conditions(column, disclosure)]
    if not conditions or half < 2 * MIN_ROWS:
        return []
    texts = [text for text, _ in conditions]
    members = np.array([rows for _, rows in conditions])
    measures = [errors] if labelled.probabilities is None else [errors - (1 - labelled.confidence), errors]
    candidates: list[tuple[tuple[int, ...], np.ndarray]] = []
    for measure in measures:
        limit = len(candidates) + _KEPT
        for rule in _best_rules(members[:, :half], measure[:half]):
            inside = members[rule[0]] & members[rule[-1]]
            if all((inside & other).sum() <= _MAX_OVERLAP * min(inside.sum(), other.sum()) for _, other in candidates):
                candidates.append((rule, inside))
            if len(candidates) == limit:
                break
    fresh = labelled.take(np.arange(half, len(errors)))
    rules = {" and ".join(texts[number] for number in rule): inside[half:] for rule, inside in candidates}
    confirmed = [_confirmed(rule, inside, fresh, least_z(len(rules))) for rule, inside in rules.items()]
    return sorted((found for found in confirmed if found), key=lambda found: (not found.is_surprising, -found.error))


def findings(slices: Sequence[Slice], answers: Answers) -> list[Finding]:
    text = "Where {}, the {} is {}, against {} elsewhere. That is {:.0%} of the rows."
    return [
        Finding(
            "slice",
            text.format(
                found.rule, answers.error_name, *map(answers.error_text, (found.error, found.other_error)), found.share
            ),
            "slices",
        )
        for found in slices[:2]
        if found.is_surprising
    ]


def _conditions(column: Column, disclosure: Disclosure) -> Iterator[tuple[str, np.ndarray]]:
    gap = len(column.levels)
    if column.has_missing:
        yield f"{column.name} is missing", column.codes == gap
    counts = column.counts[:gap]
    if column.kind == "category" or gap <= 2:
        for code in np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]:
            yield f"{column.name} = {level_text(column, code)}", column.codes == code
        return
    quantiles = column.levels[np.searchsorted(counts.cumsum(), _CUTS * counts.sum()).clip(max=gap - 2)]
    for cut in np.unique(disclosure.nearest(column, quantiles)):
        above = column.levels.searchsorted(cut, side="right")
        yield f"{column.name} ≤ {value_text(cut)}", column.codes < above
        yield f"{column.name} > {value_text(cut)}", (column.codes >= above) & (column.codes < gap)


def _best_rules(members: np.ndarray, measure: np.ndarray) -> list[tuple[int, ...]]:
    """One or two of the (conditions, rows), those first under which the measure stands out most."""
    centred = measure - measure.mean()

    def scores(within: np.ndarray) -> np.ndarray:
        inside = members[:, within]
        sizes = inside.sum(axis=1)
        spread = np.sqrt((sizes * (1 - sizes / len(measure))).clip(1))
        sums = inside.astype(np.float32) @ centred[within].astype(np.float32)
        return np.where((sizes >= MIN_ROWS) & (sizes <= len(measure) / 2 + MIN_ROWS), sums / spread, 0)

    alone = scores(np.ones(len(measure), bool))
    rules: dict[tuple[int, ...], float] = {(number,): score for number, score in enumerate(alone.tolist())}
    for first in np.argsort(-alone)[:_BEAM].tolist():
        paired = scores(members[first])
        second = int(paired.argmax())
        rules[first, second] = paired[second] / _WORTH_A_CONDITION
    return [rule for rule in sorted(rules, key=lambda rule: -rules[rule]) if rules[rule] > 0]


def _confirmed(rule: str, inside: np.ndarray, fresh: Answers, needed_z: float) -> Slice | None:
    errors = fresh.errors
    if inside.sum() < MIN_ROWS or z_of_gap(errors[inside], errors[~inside]) < needed_z:
        return None
    error, other_error = float(errors[inside].mean()), float(errors[~inside].mean())
    is_surprising = error >= _WORSE * other_error and _is_more_than_close_calls(fresh, inside, needed_z)
    return Slice(rule, float(inside.mean()), int(inside.sum()), error, other_error, is_surprising)


def _is_more_than_close_calls(fresh: Answers, inside: np.ndarray, needed_z: float) -> bool:
    """Whether the model errs there more often than it expects to, or cannot tell the rows there apart at all."""
    if fresh.probabilities is None:
        return True
    errors = fresh.errors
    expected = 1 - fresh.confidence
    expected *= errors[~inside].sum() / max(expected[~inside].sum(), 1e-9)  # A model may be too sure everywhere.
    excess = errors - expected
    if (
        errors[inside].sum() >= _WORSE * expected[inside].sum()
        and z_of_gap(excess[inside], excess[~inside]) >= needed_z
    ):
        return True
    skill, other_skill = (_skill(fresh.take(rows)) for rows in (inside, ~inside))
    return skill + 2 / np.sqrt(inside.sum()) * _LOST_SKILL <= _LOST_SKILL * other_skill


def _skill(labelled: Answers) -> float:
    """The squared correlation between the probabilities and what happened."""
    assert labelled.probabilities is not None
    stated, happened = (
        array - array.mean(axis=0) for array in (labelled.probabilities, labelled.one_hot(labelled.true_answers))
    )
    return float(max(0, (stated * happened).sum()) ** 2 / max((stated**2).sum() * (happened**2).sum(), 1e-12))
