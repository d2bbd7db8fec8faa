"""Categories for a model that keeps only their hashes, as CatBoost does. It has to be asked which spelling it knows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pellucid import Adapter
from pellucid.data import canonical_text
from pellucid_report.sheets import Sheet

_ROWS, _MAX_VALUES = 100, 30
_TRUTHS = {"true": ["True", "1"], "false": ["False", "0"]}


def respelled(adapter: Adapter, table: Sheet, X: pd.DataFrame, name: Any) -> pd.Series:
    """The column with its spaces, booleans and whole floats as the model knows them. Lost zeros are an error."""
    sample = X.dropna(subset=X.columns[list(adapter.categorical)])[:_ROWS]
    if sample.empty:
        return X[name]

    def answers(value: str) -> np.ndarray:
        (rows := sample.copy())[name] = value
        return adapter.predict(rows)

    stranger, changes = answers("a category that was never seen"), dict[str, str]()

    def known(value: str) -> bool:
        return not np.array_equal(answers(value), stranger)

    values = X[name].dropna().astype(str).value_counts().index
    for number, value in enumerate(values):
        tidied = [canonical_text(value, "NFC"), canonical_text(value)]
        if tidied[1] != value and not known(value):
            changes[value] = next(filter(known, tidied), value)
        whole = re.fullmatch(r"(-?\d+)(\.0)?", value)
        if not (whole or value.lower() in _TRUTHS) or (number >= _MAX_VALUES and not changes) or known(value):
            continue
        same = [whole[1], f"{whole[1]}.0"] if whole else _TRUTHS[value.lower()]
        if spelling := next(filter(known, same), None):
            changes[value] = spelling
        elif whole and (padded := next(filter(known, ("0" * zeros + whole[1] for zeros in range(1, 6))), None)):
            why = (
                f"where the model knows {padded!r}. A spreadsheet may have retyped it: write it as the model knows it."
            )
            raise table.fault(int(X[name].eq(value).argmax()), name, why)
    return X[name].replace(changes)
