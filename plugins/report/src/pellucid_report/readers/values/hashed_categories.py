"""Categories for a model that keeps only their hashes, as CatBoost does. It has to be asked which spelling it knows."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pellucid import Adapter
from pellucid.data import canonical_text
from pellucid_report.readers.files.sheets import Sheet

_ROWS = 100  # On so many rows, a known category nearly always changes some answer.
_MAX_VALUES = 30  # If the commonest values need no other spelling, the rest are not tried.
_MAX_ZEROS = 5  # The most leading zeros that a code is taken to have lost.
_TRUTHS = {"true": ["True", "1"], "false": ["False", "0"]}


def respelled(adapter: Adapter, table: Sheet, X: pd.DataFrame, name: Any) -> pd.Series:
    """The column with its spaces, booleans and whole floats as the model knows them. Lost zeros are an error."""
    sample = X.dropna(subset=X.columns[list(adapter.categorical)])[:_ROWS]
    if sample.empty:
        return X[name]

    def answers(value: str) -> np.ndarray:
        rows = sample.copy()
        rows[name] = value
        return adapter.predict(rows)

    answers_for_unseen = answers("a category that was never seen")

    def is_known(value: str) -> bool:
        return not np.array_equal(answers(value), answers_for_unseen)

    def first_known(spellings: Iterable[str]) -> str | None:
        return next(filter(is_known, spellings), None)

    changes: dict[str, str] = {}
    for rank, value in enumerate(X[name].dropna().astype(str).value_counts().index):
        tidied = [canonical_text(value, "NFC"), canonical_text(value)]
        if tidied[1] != value and not is_known(value):
            changes[value] = next(filter(is_known, tidied), value)
        whole = re.fullmatch(r"(-?\d+)(\.0)?", value)
        may_be_retyped = whole or value.lower() in _TRUTHS
        if not may_be_retyped or (rank >= _MAX_VALUES and not changes) or is_known(value):
            continue
        equivalents = [whole[1], f"{whole[1]}.0"] if whole else _TRUTHS[value.lower()]
        if spelling := first_known(equivalents):
            changes[value] = spelling
        elif whole and (padded := first_known("0" * zeros + whole[1] for zeros in range(1, _MAX_ZEROS + 1))):
            why = (
                f"where the model knows {padded!r}. A spreadsheet may have retyped it: write it as the model knows it."
            )
            raise table.fault(int(X[name].eq(value).argmax()), name, why)
    return X[name].replace(changes)
