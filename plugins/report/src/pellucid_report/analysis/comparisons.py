"""The model across cohorts, beside a challenger, and beside an earlier period."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import stats

from pellucid.data import Column
from pellucid.toolkit import format_value
from pellucid_report.analysis.disclosure import EVERYTHING, RARE_VALUES, SHARED_ROWS, Disclosure, level_text
from pellucid_report.analysis.findings import FALSE_ALARMS, Finding, least_z, stderr, z_of_gap, z_of_mean
from pellucid_report.analysis.quality import Answers
from pellucid_report.analysis.slices import MIN_ROWS

_MAX_COHORTS = 12
_MIN_COHORT = 10  # Rows. A smaller one says nothing, and may give a person away.
_OTHERS = "all others"
_WORSE = 1.25  # The factor by which a cohort's error exceeds the others'.
_SHIFT_BINS = 10
_SHIFTED = 0.1  # The population stability index from which a shift is commonly taken to matter.
_INTERVAL = 1.96  # Standard errors, for 95%.


def cohorts_of(values: np.ndarray, disclosure: Disclosure = EVERYTHING, name: Any = None) -> np.ndarray:
    """(rows,): a name for each row's cohort. Numbers are cut at their quartiles, and the smallest cohorts joined."""
    column = attrs.evolve(Column.of_values(values), name=name)
    if column.kind != "category" and len(column.levels) > _MAX_COHORTS:
        places, names = disclosure.ranges(column, 4)
    else:
        counts = np.where(disclosure.is_shared(column), column.counts, 0)
        kept = [code for code in np.argsort(-counts, kind="stable")[:_MAX_COHORTS] if counts[code] >= _MIN_COHORT]
        places = column.codes
        names = [level_text(column, code) if code in kept else _OTHERS for code in range(len(counts))]
    cohorts = np.array(names, object)[places]
    sizes = pd.Series(cohorts).value_counts()
    is_large = (sizes >= _MIN_COHORT).to_numpy()
    is_apart = disclosure.shown(sizes.to_numpy(), is_large)
    if (is_apart != is_large).any():
        cohorts[np.isin(cohorts, sizes.index[~is_apart])] = _OTHERS
    return cohorts


def left_out(cohorts: np.ndarray) -> str:
    """The rows that the table lacks, in words; empty if there are none."""
    sizes = pd.Series(cohorts).value_counts()
    rows = sizes[sizes < _MIN_COHORT].sum()
    return f"Cohorts of fewer than {_MIN_COHORT} rows are left out. They hold {rows:,} of the rows." if rows else ""


def cohort_table(cohorts: np.ndarray, answers: Answers, disclosure: Disclosure) -> dict[str, list[Any]]:
    sizes = pd.Series(cohorts).value_counts()
    members = [answers.take(cohorts == name) for name in sizes.index]
    is_listed = (sizes >= _MIN_COHORT).to_numpy()
    table = {"cohort": sizes.index.tolist(), "rows": [f"{size:,}" for size in sizes]}
    classes = answers.classes or ()
    has_two_classes = len(classes) == 2 and not disclosure.aliases
    if has_two_classes:
        table[f"predicted {classes[1]}"] = [f"{part.one_hot(part.predictions)[:, 1].mean():.1%}" for part in members]
    elif not answers.is_classifier:
        means = (disclosure.coarse(part.predictions.mean(), answers) for part in members)
        table["mean prediction"] = [format_value(float(mean)) for mean in means]

    labelled = [part.labelled for part in members]
    counts = np.array([len(part.predictions) for part in labelled])
    is_shown = disclosure.shown(counts, is_listed & (counts >= max(2, disclosure.min_rows)))
    if is_shown.any():
        table[answers.error_name] = [
            _error(part) if shown else "" for part, shown in zip(labelled, is_shown, strict=True)
        ]
    if has_two_classes:
        table |= _missed(labelled, is_listed, disclosure)
    return {heading: list(itertools.compress(cells, is_listed)) for heading, cells in table.items()}


def _error(labelled: Answers) -> str:
    errors = labelled.errors
    margin = f" ± {labelled.error_text(_INTERVAL * stderr(errors))}" if errors.any() else ""
    return labelled.error_text(errors.mean()) + margin


def _missed(cohorts: Sequence[Answers], is_listed: np.ndarray, disclosure: Disclosure) -> dict[str, list[str]]:
    """A column for each of two classes. A cohort's errors less those of one class are those of the other."""
    has_class = [cohort.one_hot(cohort.true_answers) for cohort in cohorts]
    counts = np.array([rows.sum(axis=0) for rows in has_class])
    is_wanted = is_listed & ((counts == 0) | (counts >= disclosure.min_rows)).all(axis=1)
    for class_counts in counts.T:
        has_rows = class_counts > 0
        is_wanted &= disclosure.shown(class_counts, is_wanted & has_rows) | ~has_rows
    return {
        f"true {label} missed": [
            f"{cohort.errors[rows[:, position]].mean():.1%}" if wanted and rows[:, position].any() else ""
            for cohort, rows, wanted in zip(cohorts, has_class, is_wanted, strict=True)
        ]
        for position, label in enumerate(cohorts[0].classes or ())
    }


def outcome_gap(name: str, cohorts: np.ndarray, answers: Answers, disclosure: Disclosure = EVERYTHING) -> str | None:
    """Between the cohorts that get the second of two classes most and least often, or the highest and lowest values."""
    classes = answers.classes
    if classes is not None and (len(classes) != 2 or disclosure.aliases):
        return None
    outcomes = answers.predictions if classes is None else answers.one_hot(answers.predictions)[:, 1]
    by_cohort = pd.Series(outcomes, dtype=float).groupby(cohorts).agg(["mean", "size"])
    means = by_cohort["mean"][by_cohort["size"] >= MIN_ROWS]
    if len(means) < 2:
        return None
    ends = [f"{answers.error_text(means[cohort])} for {cohort}" for cohort in (means.idxmin(), means.idxmax())]
    outcome = "mean prediction" if classes is None else f"share that is predicted {classes[1]}"
    return f"Across {name}, the {outcome} runs from {ends[0]} to {ends[1]}."


def worse_cohorts(name: str, cohorts: np.ndarray, answers: Answers) -> list[Finding]:
    """The cohort with the most errors; for two classes, the one in which each class is missed most.

    That is fairer, since a cohort in which one class is rare has few errors whatever the model does.
    """
    labelled = answers.labelled
    cohorts = cohorts[answers.known]
    measures = {f"the {answers.error_name}": np.ones(len(cohorts), bool)}
    if len(answers.classes or ()) == 2:
        first, second = answers.classes or ()
        is_first, is_second = labelled.one_hot(labelled.true_answers).T
        measures = {
            f"the share of true {second} that is taken for {first}": is_second,
            f"the share of true {first} that is taken for {second}": is_first,
        }
    findings = []
    for measure, rows in measures.items():
        errors = labelled.errors[rows]
        sides = {
            cohort: (errors[cohorts[rows] == cohort], errors[cohorts[rows] != cohort])
            for cohort in dict.fromkeys(cohorts)
        }
        gaps = {
            cohort: z_of_gap(inside, outside)
            for cohort, (inside, outside) in sides.items()
            if len(inside) >= MIN_ROWS and len(outside) >= SHARED_ROWS
        }
        if not gaps or max(gaps.values()) < least_z(len(gaps) * len(measures)):
            continue
        worst = max(gaps, key=gaps.__getitem__)
        error, other_error = (side.mean() for side in sides[worst])
        if error >= _WORSE * other_error:
            text = (
                f"Where {name} is {worst}, {measure} is {answers.error_text(error)}, against "
                f"{answers.error_text(other_error)} elsewhere."
            )
            findings.append(Finding("cohort", text, "cohorts"))
    return findings


def challenge(ours: Answers, theirs: Answers) -> tuple[str, list[Finding]]:
    """How the challenger compares on the same rows, in words; and a finding if it is better."""
    if ours.is_classifier:
        differing = np.mean(ours.predictions.astype(object) != theirs.predictions.astype(object))
        text = f"The challenger gives another class to {differing:.1%} of the rows."
    else:
        text = f"The two differ by {ours.error_text(np.abs(ours.predictions - theirs.predictions).mean())} on average."
    if not ours.known.any():
        return text, []
    gains = ours.labelled.errors - theirs.labelled.errors
    errors = " against ".join(ours.error_text(answers.labelled.errors.mean()) for answers in (theirs, ours))
    z = z_of_mean(gains)
    standing = "better" if z > _INTERVAL else "worse" if z < -_INTERVAL else "not clearly better or worse"
    comparison = f"The challenger is {standing}: its {ours.error_name} is {errors}."
    return f"{comparison} {text}", [Finding("challenger", comparison, "challenger")] if z > least_z() else []


class Shift(NamedTuple):
    name: Any
    size: float  # The population stability index.
    is_clear: bool
    change: str


def shift_of(name: Any, now: np.ndarray, before: np.ndarray, tests: int, disclosure: Disclosure = EVERYTHING) -> Shift:
    column = Column.of_values(np.concatenate([now.astype(object), before.astype(object)]))
    is_now = np.arange(len(column.codes)) < len(now)
    bins, names = disclosure.ranges(column, _SHIFT_BINS)
    is_common = np.bincount(bins) >= MIN_ROWS
    places, bins = np.unique(np.where(is_common[bins], bins, -1), return_inverse=True)
    counts = np.array([np.bincount(bins[rows], minlength=bins.max() + 1) for rows in (is_now, ~is_now)])
    new, old = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    index = float((new - old) @ np.log(new / old))
    is_clear = index >= _SHIFTED and stats.chi2_contingency(counts).pvalue < FALSE_ALARMS / tests
    moved = np.abs(new - old).argmax()
    values = RARE_VALUES if places[moved] < 0 else names[places[moved]]
    return Shift(name, index, bool(is_clear), f"the share of {values} went from {old[moved]:.0%} to {new[moved]:.0%}")


def shift_findings(shifts: Sequence[Shift], now: Answers, before: Answers) -> list[Finding]:
    text = "{} has shifted since the baseline (stability index {:.2f}): {}."
    findings = [Finding("shift", text.format(s.name, s.size, s.change), "baseline") for s in shifts if s.is_clear][:3]
    new, old = now.labelled.errors, before.labelled.errors
    if z_of_gap(new, old) > least_z():
        errors = " to ".join(now.error_text(side.mean()) for side in (old, new))
        findings.append(
            Finding("shift", f"The {now.error_name} has risen from {errors} since the baseline.", "baseline")
        )
    return findings
