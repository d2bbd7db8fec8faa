"""The section on the model's quality, which tables, images and texts share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pellucid_report.analysis import curves, examples, quality
from pellucid_report.analysis.quality import Answers
from pellucid_report.pages import charts, wording
from pellucid_report.pages.page import Draft

_THRESHOLDS = np.arange(101) / 100


def add_quality(draft: Draft, answers: Answers, unit: str) -> None:
    """`unit` is what the rows are, in the plural."""
    labelled = answers.labelled
    disclosure = draft.disclosure
    if not len(labelled.predictions):
        draft.summary.append(("Without the true answers, the model's quality is not known.", "quality"))
        return
    with draft.part("quality"):
        draft.summary.append((quality.verdict(labelled, unit, disclosure.shows_rows), "quality"))
        draft.findings += quality.weakness(labelled)
        section: dict[str, Any] = {
            "rows": len(labelled.predictions),
            "scores": quality.score_table({"this model": labelled, "a constant answer": quality.trivial(labelled)}),
            "charts": [],
        }
        if not labelled.is_classifier:
            section["charts"] = [
                charts.residual_bands(curves.residual_bands(labelled, disclosure)),
                charts.residual_histogram(curves.residual_counts(labelled, disclosure)),
            ]
        else:
            section["by_class"] = quality.by_class(labelled, disclosure.min_rows)
            section |= _about_probabilities(draft, labelled)
        draft.content["quality"] = section


def _about_probabilities(draft: Draft, labelled: Answers) -> dict[str, Any]:
    disclosure = draft.disclosure
    positions = curves.ranked_classes(labelled, disclosure.min_rows)
    if not positions:
        return {}
    ranked = [curves.counts_at(labelled, position, disclosure) for position in positions]
    by_class = {counts.label: counts for counts in ranked}
    bins = curves.calibration(labelled, disclosure.min_rows)
    draft.findings += curves.poor_calibration(bins)
    at_thresholds = [curves.counts_at(labelled, position, disclosure, _THRESHOLDS) for position in positions]
    draft.data["thresholds"] = [counts._replace(label=None)._asdict() for counts in at_thresholds]
    return {
        "charts": [charts.roc(by_class), charts.precision_recall(by_class), charts.calibration(bins)],
        "classes": list(by_class),
    }


def add_overview(draft: Draft, answers: Answers, unit: str, total: int) -> None:
    """How a page of photos or texts begins: with the quality on those that were scored, and the commonest mistakes."""
    draft.content |= {"total": total, "scored": len(answers.predictions), "has_truth": answers.known.any()}
    add_quality(draft, answers, unit)
    if not (answers.is_classifier and answers.known.any()):
        return
    with draft.part("the commonest mistakes"):
        table = examples.confusions(answers.labelled, draft.disclosure.min_rows)
        draft.content["confusions"] = table if table["times"] else None
        if sentence := examples.commonest_confusion(table):
            draft.summary.append((sentence, "recurring"))


def add_mistakes(draft: Draft, answers: Answers, names: Sequence[str]) -> dict[int, dict[str, Any]]:
    """A case for each of the surest mistakes, by its row. The caller adds a picture or words to each."""
    rows = examples.most_confident_mistakes(answers)
    cases = {row: {"name": names[row], "verdict": wording.of_prediction(answers, row)} for row in rows}
    draft.content |= {"cases": list(cases.values()), "held_rows": len(cases)}
    return cases
