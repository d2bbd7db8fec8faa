"""The single rows of a table's report: a list to search, and a few cases with a rule and advice."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pellucid import Attribution
from pellucid.data import Column, Table
from pellucid.toolkit import format_exact, format_value
from pellucid_report.analysis.disclosure import level_text
from pellucid_report.analysis.quality import Answers
from pellucid_report.analysis.study import Study
from pellucid_report.pages import charts, wording

MAX_LISTED = 500
_LISTED_COLUMNS = 30  # The most important ones.
_BARS = 8
_CELL_WIDTH = 200


def listed(table: Table, ids: tuple[str, np.ndarray], answers: Answers, credit: Mapping[Any, float]) -> dict[str, Any]:
    """For the page's script: each column with its cells and their ranks."""
    names = sorted(table.names, key=lambda name: -credit.get(name, 0))
    answer_columns = [(ids[0], ids[1]), ("predicted", answers.predictions)]
    if answers.probabilities is not None:
        answer_columns.append(("probability", answers.confidence.round(3)))
    if answers.truth is not None:
        answer_columns.append(("true answer", answers.truth))
    if answers.truth is not None and not answers.is_classifier:
        answer_columns.append(("miss", answers.errors))
    columns = [_listed_column(Column.of_values(np.array(values, object)), name) for name, values in answer_columns]
    columns[0]["cells"] = [format_exact(value) for value in ids[1].tolist()]
    columns += [_listed_column(table.column(table.position(name)), name) for name in names[:_LISTED_COLUMNS]]
    return {
        "columns": columns,
        "wrong": np.nan_to_num(answers.errors) > 0 if answers.is_classifier and answers.known.any() else None,
    }


def _listed_column(column: Column, name: Any) -> dict[str, Any]:
    cells = [level_text(column, code)[:_CELL_WIDTH] for code in column.codes.tolist()]
    return {"name": str(name), "cells": cells, "ranks": column.codes}


def waterfall(attribution: Attribution, row: int, answers: Answers) -> charts.Chart:
    """Of the row's predicted class, if that has an output of its own."""
    label = answers.predictions[row : row + 1].tolist()[0]
    has_own_output = answers.is_classifier and label in attribution.output_names
    output = attribution.output_names.index(label) if has_own_output else -1
    values = attribution.values[row, :, output]
    order = np.argsort(-np.abs(values), kind="stable")
    names = attribution.names(row)
    cells = [""] * len(names) if attribution.data is None else attribution.data[row].tolist()
    steps = {f"{names[i]} = {format_value(cells[i])}".removesuffix(" = "): values[i] for i in order[:_BARS]}
    if len(order) > _BARS:
        steps[f"{len(order) - _BARS} more"] = values[order[_BARS:]].sum()
    return charts.waterfall(steps, attribution.base_values[row, output], attribution.scale(output))


def cases(
    study: Study,
    attribution: Attribution | None,
    names: Sequence[str],
    reasons: Sequence[str],
    scored: Answers,
    few: Answers,
    constraints: Mapping[str, Sequence[Any]],
) -> dict[str, Any]:
    """What the template shows of the chosen rows."""
    anchors = study.rule()
    recourse = study.advice(_targets(scored, few), constraints)
    cells = study.chosen.table.plain().tolist()
    shown = []
    for row, (name, why) in enumerate(zip(names, reasons, strict=True)):
        case = {"name": name, "why": why, "verdict": wording.of_prediction(few, row), "cells": cells[row]}
        with study.draft.part(f"the account of {name}", quietly=True):
            if attribution is not None:
                case |= {
                    "chart": waterfall(attribution, row, few),
                    "evidence": wording.of_attribution(attribution, row),
                }
            case["rule"] = None if anchors is None else wording.of_anchor(anchors[row])
            case["advice"] = None if recourse is None else recourse[row]
        shown.append(case)
    results = {"case_attribution": attribution, "anchors": anchors, "recourse": recourse}
    return {"cases": shown, "limits": wording.of_constraints(constraints), **results}


def _targets(scored: Answers, few: Answers) -> Any:
    """Any other class; or for a regression, the other side of the median prediction."""
    if scored.is_classifier:
        return None
    median = float(np.median(scored.predictions))
    return [(None, median) if prediction > median else (median, None) for prediction in few.predictions]
