"""The categories that an XGBoost model was trained on.

XGBoost joins a column's names into one text, but keeps only as many of its bytes as the text has characters. Each
character beyond ASCII therefore cuts something off the last names. Their lengths survive, so the data can supply them.
"""

import copy
import functools
import itertools
import json
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from pellucid.adapters.base import CellsOf, Vocabulary
from pellucid.adapters.snapshots import snapshot
from pellucid.data.tables import frames
from pellucid.data.texts.spelling import canonical_text
from pellucid.errors import DataError
from pellucid.toolkit.messages import format_list

# The names are taken to be sorted if those that survive would be in that order by chance less than once in this many.
_SORTED_ODDS = 100
# Each batch needs a booster's categories, and only an export of the whole model has them.
_EXPORTED: "weakref.WeakKeyDictionary[Any, tuple[Any, Any]]" = weakref.WeakKeyDictionary()


def read(model: Any, cells_of: CellsOf | None) -> dict[int, Vocabulary]:
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    if not (columns := [column for column, kind in enumerate(booster.feature_types or ()) if kind == "c"]):
        return {}
    stored = _stored(booster)
    if not stored:  # Before XGBoost 3.1, and from an array, a model knows only the codes.
        return {}
    return {
        column: Vocabulary(_levels(stored[column], cells_of(column) if cells_of else ()), needs_dtype=True)
        for column in columns
    }


def as_trained(model: Any, batch: Any) -> Any:
    """The batch with the categorical dtypes of training, under which an unseen category is a missing value.

    XGBoost would take such a category for its neighbour in the alphabet, or fail.
    """
    positions = frames.categorical_positions(batch) if frames.is_frame(batch) else ()
    if not (positions and (stored := _stored(model))):
        return batch
    changed = {}
    for position in positions:
        declared = frames.levels_of(batch, position)
        if (trained := beside_dtype(stored[position], declared)) != declared:
            changed[position] = trained
    return frames.with_levels(batch, changed) if changed else batch


def call_as_trained(name: str, wrapper: Any, batch: Any) -> Any:
    """The answer of a scikit-learn model's method, if each XGBoost inside gets its rows `as_trained`."""
    from pellucid.adapters.sklearn import wrappers  # It imports scikit-learn.

    return getattr(wrappers.with_boosters_replaced(wrapper, _casting), name)(batch)


def _casting(booster: Any) -> Any:
    if not isinstance(booster, xgboost.XGBModel):
        return booster

    def call(name: str, X: Any, **keywords: Any) -> Any:
        return getattr(booster, name)(as_trained(booster, X), **keywords)

    twin = copy.copy(booster)
    for name in ("predict", "predict_proba"):
        if hasattr(booster, name):
            setattr(twin, name, functools.wraps(getattr(booster, name))(functools.partial(call, name)))
    return twin


def beside_dtype(stored: dict[str, Any], declared: list[Any]) -> list[Any]:
    """One column's categories, for a frame whose dtype declares these. They may be the very ones of training."""
    stored = {name: np.asarray(values).tolist() for name, values in stored.items()}
    if "offsets" not in stored:
        return stored["values"]
    names = list(map(str, declared))
    has_same_lengths = np.diff(stored["offsets"]).tolist() == list(map(len, names))
    if not stored["offsets"] or (has_same_lengths and "".join(names).encode().startswith(_bytes(stored))):
        return declared
    return _levels(stored, names)


def _bytes(stored: dict[str, Any]) -> bytes:
    return bytes(value % 256 for value in stored["values"])


def _stored(model: Any) -> Any:
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    state = snapshot(booster).marks
    if _EXPORTED.get(booster, [None])[0] != state:
        boosting = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        _EXPORTED[booster] = state, boosting.get("gbtree", boosting)["model"].get("cats", {}).get("enc")
    return _EXPORTED[booster][1]


def _levels(stored: dict[str, Any], cells: Sequence[str]) -> list[Any]:
    if "offsets" not in stored:
        return stored["values"]
    text = _bytes(stored).decode(errors="ignore")
    spans = list(itertools.pairwise(stored["offsets"]))
    levels = [text[start:stop] for start, stop in spans]
    lengths = {code: stop - start for code, (start, stop) in enumerate(spans) if stop > len(text)}
    if not lengths:
        return levels
    recovered = _codes(levels, lengths, cells)
    # A name that the data lacks needs a stand-in, which XGBoost must cut to the same bytes.
    kept_bytes = _bytes(stored)[len(text.encode()) :]
    for code, length in lengths.items():
        levels[code] = recovered.get(code) or _stand_in(levels[code], kept_bytes, length, code)
        kept_bytes = b""
    return levels


def _codes(levels: list[str], lengths: dict[int, int], cells: Sequence[str]) -> dict[int, str]:
    """For the codes whose names were cut, the cells that can only be those names."""
    whole = levels[: min(lengths)]
    known = set(map(canonical_text, whole))
    candidates = {
        cell: [code for code, length in lengths.items() if len(cell) == length and cell.startswith(levels[code])]
        for cell in sorted({canonical_text(cell, "NFC") for cell in cells if canonical_text(cell) not in known})
    }
    candidates = {cell: codes for cell, codes in candidates.items() if codes}
    recovered = {codes[0]: cell for cell, codes in candidates.items() if len(codes) == 1}
    if len(recovered) == len(candidates):
        return recovered
    everything = [*whole, *candidates]
    surely_sorted = everything == sorted(everything) and math.perm(len(levels), len(whole)) >= _SORTED_ODDS
    if surely_sorted and len(candidates) == len(lengths):
        in_order = dict(zip(lengths, candidates, strict=True))
        if all(code in candidates[cell] for code, cell in in_order.items()):
            return in_order
    raise DataError(
        "XGBoost has not kept enough of its categories' names, which go beyond ASCII, "
        f"to tell {format_list(candidates)} "
        "apart. Pass a Parquet file, or a frame, in which the column has the categorical dtype of training."
    )


def _stand_in(start: str, next_bytes: bytes, length: int, code: int) -> str:
    """A name of this length that begins with `start`, and then with a character that begins with `next_bytes`."""
    if next_bytes:
        endings = (bytes([second, 0x80, 0x80])[:size] for size in (1, 2, 3) for second in (0x80, 0xA0))
        start += next(filter(None, ((next_bytes + ending).decode(errors="ignore") for ending in endings)))
    return start.ljust(length, chr(0xF0000 + code))  # From a range for private use, so no real name has it.
