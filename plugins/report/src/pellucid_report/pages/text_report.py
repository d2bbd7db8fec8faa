"""The report on a model of texts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pellucid import Adapter, Attribution, DataError
from pellucid.adapters import TextModel
from pellucid.toolkit import format_list, format_value
from pellucid_report.analysis import examples
from pellucid_report.analysis.quality import Answers
from pellucid_report.pages import charts
from pellucid_report.pages.page import Draft, Report
from pellucid_report.pages.quality_section import add_mistakes, add_overview

# For a model with a tokenizer, which is a large network, and for any other.
_MAX_SCORED = 2000, 50_000
_MAX_STUDIED = 40, 300
_BUDGETS = 128, 512  # Of the model's passes for each studied text. A mistake gets twice as many.
_SHOWN_CLASSES = 4


def made(
    draft: Draft, adapter: Adapter, strings: list[str], ids: tuple[str, np.ndarray] | None, truth: np.ndarray | None
) -> Report:
    size = 0 if TextModel.behind(adapter).tokenizer is not None else 1
    rows = _readable(draft, adapter, strings, draft.sampled(len(strings), _MAX_SCORED[size]))
    texts = [strings[row] for row in rows]
    draft.content["unit"] = "texts"
    if page := draft.too_few(len(texts)):
        return page
    draft.tell("predictions")
    answers = draft.disclosed(Answers.of(adapter, texts, None if truth is None else truth[rows]))
    add_overview(draft, answers, "texts", len(strings))
    if draft.disclosure.shows_rows:
        names = [f"Text {row}" if ids is None else f"Text {row}, {ids[0]} {ids[1][row]}" for row in rows]
        cases = add_mistakes(draft, answers, names)
        _shade_words(draft, adapter, texts, cases, 2 * _BUDGETS[size])
    with draft.part("the words that recur"):
        explainer = draft.explainer("shap", adapter, budget=_BUDGETS[size])
        _add_words(draft, explainer.explain(texts[: _MAX_STUDIED[size]]))
    return draft.finished("examples.html")


def _readable(draft: Draft, adapter: Adapter, strings: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """The rows without those whose text is empty, or too long for the model."""
    too_long = TextModel.behind(adapter).overlong([strings[row] for row in rows])
    is_kept = np.array([place not in too_long and bool(strings[row].strip()) for place, row in enumerate(rows)])
    if not is_kept.any():
        raise DataError("Every text is empty, or too long for the model.")
    if left_out := sorted(rows[~is_kept].tolist()):
        why = f"They are empty, or too long for the model: those in the rows {format_list(left_out, 5)}."
        draft.problems.append((f"{len(left_out)} of the texts", why))
    return rows[is_kept]


def _shade_words(
    draft: Draft, adapter: Adapter, texts: Sequence[str], cases: Mapping[int, dict[str, Any]], budget: int
) -> None:
    for row, case in cases.items():  # The plain text stays if the method fails.
        case["pieces"] = [(texts[row], 0)]
    if not cases:
        return
    with draft.part("the words of the mistakes"):
        words = draft.explainer("shap", adapter, budget=budget).explain([texts[row] for row in cases])
        draft.content["case_result"] = words
        for number, case in enumerate(cases.values()):
            case["pieces"] = _shaded(words, number)


def _shaded(attribution: Attribution, row: int) -> list[tuple[str, float]]:
    """The text in pieces, each with its value as a share of the largest."""
    assert attribution.spans is not None and attribution.data is not None
    text = attribution.data[row]
    values = attribution.values[row, : len(attribution.spans[row]), 0]
    pieces = []
    done = 0
    for (start, end), share in zip(attribution.spans[row], values / (np.abs(values).max() or 1), strict=True):
        pieces += [(text[done:start], 0.0), (text[start:end], float(share))]
        done = end
    return [*pieces, (text[done:], 0.0)]


def _add_words(draft: Draft, attribution: Attribution) -> None:
    shown = list(examples.recurring_words(attribution, draft.disclosure.min_rows).items())[:_SHOWN_CLASSES]
    recurring = []
    for label, words in shown:
        names = [f"{word} ({count})" for word, count in words["texts"].items()]
        title = f"Words for {format_value(label)}"
        recurring.append(
            charts.bars(title, names, {"": words["total"] / words["texts"]}, f"mean {attribution.space} added")
        )
    draft.content |= {"recurring": recurring, "studied": len(attribution)}
    if parts := [f"{format_list(words.index[:3])} for {format_value(label)}" for label, words in shown[:2]]:
        draft.summary.append(
            (f"Across {len(attribution)} texts, the words that add most are {'; and '.join(parts)}.", "recurring")
        )
