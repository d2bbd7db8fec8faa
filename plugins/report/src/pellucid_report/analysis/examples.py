"""What recurs across the examples of a model of images or texts."""

import collections
from typing import Any

import numpy as np
import pandas as pd

from pellucid import Attribution
from pellucid.toolkit import format_value
from pellucid_report.analysis.findings import Finding, least_z, z_of_mean
from pellucid_report.analysis.quality import Answers

_MISTAKES = 8
_MIN_RECURRENCES = 3
_WORDS = 10
_PLACES = ("top left", "top", "top right", "left", "middle", "right", "bottom left", "bottom", "bottom right")
_CROWDED = 0.33  # The share of the heat that lies in one ninth of the image, off its middle.


def most_confident_mistakes(answers: Answers) -> np.ndarray:
    """Without true answers, the rows of which the model is least sure."""
    confidence = np.nan_to_num(answers.confidence)
    if not answers.known.any():
        return np.argsort(confidence, kind="stable")[:_MISTAKES]
    errors = np.nan_to_num(answers.errors)
    wrong = np.flatnonzero(errors)
    return wrong[np.argsort(-(errors + confidence)[wrong], kind="stable")][:_MISTAKES]


def confusions(labelled: Answers, min_rows: int) -> dict[str, list[Any]]:
    """The commonest pairs of a true class and a wrong one."""
    wrong = labelled.take(labelled.errors > 0)
    counts = collections.Counter(zip(wrong.true_answers.tolist(), wrong.predictions.tolist(), strict=True))
    pairs = [(pair, count) for pair, count in counts.most_common(8) if count >= min_rows]
    sizes = collections.Counter(labelled.true_answers.tolist())
    return {
        "true class": [truth for (truth, _), _ in pairs],
        "taken for": [predicted for (_, predicted), _ in pairs],
        "times": [count for _, count in pairs],
        "share of the class": [f"{count / sizes[truth]:.0%}" for (truth, _), count in pairs],
    }


def commonest_confusion(table: dict[str, list[Any]]) -> str | None:
    if not table["times"] or table["times"][0] < _MIN_RECURRENCES:
        return None
    truth, predicted, times, _ = (values[0] for values in table.values())
    return f"Its commonest mistake is to take {format_value(truth)} for {format_value(predicted)}, {times} times."


def recurring_words(attribution: Attribution, min_rows: int) -> dict[Any, pd.DataFrame]:
    """For each predicted class, the words that add most to it: their "total", and in how many "texts"."""
    lines = [
        (attribution.output_of(row, 0), word.casefold(), row, value)
        for row in range(len(attribution))
        for word, value in zip(attribution.names(row), attribution.values[row, :, 0].tolist(), strict=False)
        if any(map(str.isalnum, word))
    ]
    words = pd.DataFrame(lines, columns=["label", "word", "row", "value"])
    by_class = {}
    for label, of_class in words.groupby("label", sort=False):
        totals = of_class.groupby("word").agg(total=("value", "sum"), texts=("row", "nunique"))
        totals["weight"] = totals["total"] / np.sqrt(totals["texts"])  # By the total alone, "the" would win.
        recurring = totals[(totals["texts"] >= max(2, min_rows)) & (totals["total"] > 0)]
        if len(recurring):
            by_class[label] = recurring.nlargest(_WORDS, "weight")
    return by_class


def heat_shares(maps: np.ndarray) -> np.ndarray:
    """(maps, height, width), each adding up to 1. Empty maps are left out."""
    totals = maps.sum(axis=(1, 2), keepdims=True)
    return (maps / np.where(totals > 0, totals, 1))[totals.ravel() > 0]


def crowded_place(label: Any, shares: np.ndarray) -> list[Finding]:
    """Objects lie anywhere, and mostly in the middle. Heat that keeps to one edge or corner hints at a mark there."""
    ninths = [cell for band in np.array_split(shares, 3, axis=1) for cell in np.array_split(band, 3, axis=2)]
    heat = {place: cell.sum(axis=(1, 2)) for place, cell in zip(_PLACES, ninths, strict=True) if place != "middle"}
    place = max(heat, key=lambda name: heat[name].mean())
    if heat[place].mean() < _CROWDED or z_of_mean(heat[place] - 1 / 9) < least_z(len(heat)):
        return []
    text = (
        f"For {format_value(label)}, {heat[place].mean():.0%} of the heat lies at the {place} of the photos, in a "
        "ninth of their area. The model may read a mark there."
    )
    return [Finding("place", text, "recurring")]
