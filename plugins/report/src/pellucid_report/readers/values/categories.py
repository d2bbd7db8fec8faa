"""Matches a file's texts to the categories that the model was trained on."""

import collections
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pellucid.adapters import Vocabulary
from pellucid.data import canonical_text
from pellucid_report.readers.files.sheets import CellError
from pellucid_report.readers.values.numerals import GAPS


class Matcher:
    """From a cell to its category. Spellings that differ only in spaces or Unicode form match; other text stays."""

    def __init__(self, vocabulary: Vocabulary | None, lenient: bool) -> None:
        levels = [] if vocabulary is None or vocabulary.levels is None else vocabulary.levels
        self.missing_value = vocabulary.missing_value if vocabulary else np.nan
        if any(level is None for level in levels):
            self.missing_value = None
        self.lenient = lenient  # A label "1.0" can only be the class "1".
        present = [level for level in levels if not pd.isna(level)]
        if len(present) < len(levels):  # An empty cell is then a gap rather than an empty text.
            present = [level for level in present if str(level).strip()]
        self.by_spelling = [
            (spell, _group_by_spelling(spell, present)) for spell in (str, canonical_text, _without_spaces)
        ]
        self.lookalikes = {_retyped(str(level)): level for level in present}

    def __call__(self, cell: Any) -> Any:
        text = str(int(cell)) if isinstance(cell, float) and cell % 1 == 0 else str(cell)
        for spell, levels in self.by_spelling if self.lookalikes else ():
            if len(matches := levels.get(spell(text), [])) == 1:
                return matches[0]
            if matches:
                raise CellError(f"which may be {matches[0]!r} or {matches[1]!r}. Write it as the model knows it.")
        if not text.strip() or (self.lookalikes and text.strip() in GAPS):
            return self.missing_value
        if self.lookalikes and (level := self.lookalikes.get(_retyped(text))) is not None:
            if self.lenient:
                return level
            raise CellError(
                f"where the model knows {level!r}. A spreadsheet may have retyped it: write it as the model knows it."
            )
        return text


def unseen(values: pd.Series, vocabulary: Vocabulary) -> np.ndarray:
    """The rows that hold a category which the model is known never to have seen."""
    present = values.value_counts().loc[lambda counts: counts > 0].index.tolist()
    if vocabulary.levels is not None:
        unseen_values = set(present) - set(vocabulary.levels)
    else:
        unseen_values = vocabulary.unseen(list(map(str, present))) if vocabulary.unseen else set()
    return np.flatnonzero(values.isin(unseen_values))


def _group_by_spelling(spell: Callable[[str], str], levels: Sequence[Any]) -> dict[str, list[Any]]:
    by_spelling = collections.defaultdict(list)
    for level in levels:
        by_spelling[spell(str(level))].append(level)
    return by_spelling


def _without_spaces(text: str) -> str:
    return canonical_text(text).replace(" ", "")


def _retyped(text: str) -> Any:
    """What is left of a text after a spreadsheet has taken it for a number or a truth value."""
    text = canonical_text(text).casefold()
    return float(text) if re.fullmatch(r"[-+]?\d+(\.\d*)?", text) else text
