"""How the page words each kind of result, and its evidence."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pellucid import Attribution, Importance, registry
from pellucid.toolkit import format_value
from pellucid_report.analysis.comparisons import Shift
from pellucid_report.analysis.quality import Answers
from pellucid_report.analysis.slices import Slice

if TYPE_CHECKING:  # Their plugins may not be installed.
    from pellucid import Anchor, Effects

_MIN_COVERED = 10  # Real rows.
_MAX_CONDITIONS = 6  # A longer rule explains nothing.


def of_importance(result: Importance) -> str:
    use = registry.spec(result.info.method).report
    reading = use.reading if use else ""
    if result.output_names == ("brier",):
        reading += " The Brier score is the mean squared error of the probabilities."
    return f"{reading} The thin lines are 95% intervals: bars whose lines overlap may be in either order."


def scale_of(effects: "Effects") -> str:
    is_of_one_class = len(effects.output_names) == 1 and effects.output_names != ("output",)
    return f"{effects.space} of {effects.output_names[0]}" if is_of_one_class else effects.space


def of_prediction(answers: Answers, row: int) -> str:
    confidence = answers.confidence[row]
    probability = "" if np.isnan(confidence) else f" (p = {confidence:.2f})"
    truth = f" The true answer is {format_value(answers.true_answers.tolist()[row])}." if answers.known[row] else ""
    return f"The model predicts {format_value(answers.predictions.tolist()[row])}{probability}.{truth}"


def of_attribution(result: Attribution, row: int) -> str:
    evidence = f"The bars add up to the model's own output to within {np.abs(result.residual[row]).max():.1g}."
    if result.stderr is not None and result.stderr[row].any():
        largest = format_value(result.stderr[row].max().item())
        evidence += f" They are estimates, with standard errors of at most {largest}."
    return evidence


def of_anchor(anchor: "Anchor") -> str:
    if anchor.holds and not anchor.conditions:
        return f"It needs none: the model predicts {anchor.outcome} for nearly every row."
    if anchor.holds and len(anchor.conditions) <= _MAX_CONDITIONS and (anchor.support or 0) >= _MIN_COVERED:
        return str(anchor)
    return "No short rule was found that keeps this prediction and covers other real rows too."


def of_constraints(constraints: Mapping[str, Sequence[Any]]) -> str:
    verbs = {"frozen": "must stay", "increase": "may only rise", "decrease": "may only fall"}
    limits = [f"{', '.join(map(str, names))} {verbs[kind]}" for kind, names in constraints.items() if names]
    return f"Here {'; '.join(limits)}." if limits else "Any column may change."


def slice_table(slices: Sequence[Slice], answers: Answers) -> dict[str, list[Any]]:
    return {
        "where": [found.rule for found in slices],
        "share of rows": [f"{found.share:.1%}" for found in slices],
        answers.error_name: [answers.error_text(found.error) for found in slices],
        "elsewhere": [answers.error_text(found.other_error) for found in slices],
        "measured on": [f"{found.rows:,} rows" for found in slices],
        "kind": ["a weak spot" if found.is_surprising else "hard cases" for found in slices],
    }


def shift_table(shifts: Sequence[Shift]) -> dict[str, list[Any]]:
    return {
        "column": [shift.name for shift in shifts],
        "stability index": [f"{shift.size:.3f}" for shift in shifts],
        "shifted": ["yes" if shift.is_clear else "no" for shift in shifts],
        "largest change": [shift.change for shift in shifts],
    }
