"""Columns that are named like a protected trait: advice leaves them alone, and their pull is measured."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pellucid import Adapter
from pellucid.data import Column, Swap, Table
from pellucid_report.analysis.columns import words_of
from pellucid_report.analysis.disclosure import Disclosure
from pellucid_report.analysis.findings import Finding
from pellucid_report.analysis.quality import Answers

_TRAITS = {
    "sex": "sex gender male female ismale isfemale",
    "race": "race racial ethnic ethnicity hispanic caste",
    "religion": "religion religious faith",
    "nationality": "nationality citizen citizenship native foreign birthplace",
    "disability": "disability disabled",
    "pregnancy": "pregnant pregnancy",
    "sexual orientation": "sexual sexuality",
    "birth": "birthday birthdate birthyear dob",
}
_MAX_TRIED = 6  # Of the values of a trait, the commonest.
_MAX_ROWS = 2000
_NOTABLE = 0.01  # The share of flipped decisions; or for regression, of the predictions' deviation.


class Protection(NamedTuple):
    frozen: list[Any]
    increase: list[Any]


def trait_of(name: Any) -> str | None:
    words = set(words_of(name))
    if "birth" in words and words & {"date", "day", "year", "place", "country"}:
        return "birth"
    return next((trait for trait, names in _TRAITS.items() if words & set(names.split())), None)


def protection(columns: Sequence[Column], left_to_the_user: Collection[Any]) -> Protection:
    """An age only rises, if its values have an order. Flags such as "age_under_25" have none."""
    kept = Protection([], [])
    for column in columns:
        is_age = "age" in words_of(column.name)
        if column.name in left_to_the_user or not (is_age or trait_of(column.name)):
            continue
        has_order = (column.kind == "number" or column.ordered) and len(column.levels) > 2
        (kept.increase if is_age and has_order else kept.frozen).append(column.name)
    return kept


class Pull(NamedTuple):
    columns: str
    size: float
    text: str


def pulls(adapter: Adapter, table: Table, answers: Answers, disclosure: Disclosure) -> list[Pull]:
    """For each trait: how often another value of it alone changes the class, or how far it moves the prediction.

    All columns of one trait change together, so that its one-hot columns stay a possible row.
    """
    rows = np.arange(min(table.rows, _MAX_ROWS))
    traits = pd.Series([trait_of(name) for name in table.names], dtype=object)
    found = []
    for trait, members in traits.dropna().groupby(traits.dropna()):
        positions = members.index.tolist()
        codes = np.column_stack([table.column(position).codes for position in positions])
        _, firsts, counts = np.unique(codes, axis=0, return_index=True, return_counts=True)
        donors = firsts[np.argsort(-counts, kind="stable")[:_MAX_TRIED]]
        swaps = [Swap(position, slice(None), donors[None]) for position in positions]
        changed = disclosure.renamed(Answers.of(adapter, table.mix(rows, len(donors), swaps), None))
        swapped = changed.predictions.reshape(len(rows), -1)
        own = answers.predictions[rows, None]
        names = [str(disclosure.column_name(table.names[position])) for position in positions]
        name = names[0] if len(names) == 1 else f"{trait} ({', '.join(names[:3])}{', …' if len(names) > 3 else ''})"
        if answers.is_classifier:
            size = float((swapped != own).any(axis=1).mean())
            text = f"Changing {name} alone flips the decision for {size:.1%} of the rows."
        else:
            move = float(np.abs(swapped - own).max(axis=1).mean())
            size = move / (own.std() or 1)
            text = f"Changing {name} alone moves the prediction by {answers.error_text(move)} on average."
        found.append(Pull(name, size, text))
    return sorted(found, key=lambda pull: -pull.size)


def findings(found: Sequence[Pull]) -> list[Finding]:
    return [Finding("protected", pull.text, "protected") for pull in found if pull.size >= _NOTABLE]
