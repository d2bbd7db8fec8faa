"""The categories that an XGBoost model was trained on.

XGBoost joins a column's names into one text, but keeps only as many of its bytes as the text has characters. Each
character beyond ASCII therefore cuts something off the last names. Their lengths survive, so the data can supply them.
"""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

import xgboost

from pellucid.adapters.base import CellsOf, Vocabulary
from pellucid.data.spelling import canonical_text
from pellucid.errors import DataError, format_list

# The names are taken to be sorted if those that survive would be in that order by chance less than once in this many.
_SORTED_ODDS = 100


def read(model: Any, cells_of: CellsOf | None) -> dict[int, Vocabulary]:
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    if not (columns := [column for column, kind in enumerate(booster.feature_types or ()) if kind == "c"]):
        return {}
    boosting = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    stored = boosting.get("gbtree", boosting)["model"].get("cats", {}).get("enc")
    if not stored:  # Before XGBoost 3.1, and from an array, a model knows only the codes.
        return {}
    return {
        column: Vocabulary(_levels(stored[column], cells_of(column) if cells_of else ()), needs_dtype=True)
        for column in columns
    }


def _levels(stored: dict[str, Any], cells: Sequence[str]) -> list[Any]:
    if "offsets" not in stored:
        return stored["values"]
    text = bytes(value % 256 for value in stored["values"]).decode(errors="ignore")
    spans = list(itertools.pairwise(stored["offsets"]))
    levels = [text[start:stop] for start, stop in spans]
    lengths = {code: stop - start for code, (start, stop) in enumerate(spans) if stop > len(text)}
    if not lengths:
        return levels
    recovered = _codes(levels, lengths, cells)
    # A name that the data lacks needs a stand-in, which XGBoost must cut to the same bytes.
    kept_bytes = bytes(value % 256 for value in stored["values"])[len(text.encode()) :]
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
        "apart. Pass a Parquet file in which the column has the categorical dtype of training."
    )


def _stand_in(start: str, next_bytes: bytes, length: int, code: int) -> str:
    """A name of this length that begins with `start`, and then with a character that begins with `next_bytes`."""
    if next_bytes:
        endings = (bytes([second, 0x80, 0x80])[:size] for size in (1, 2, 3) for second in (0x80, 0xA0))
        start += next(filter(None, ((next_bytes + ending).decode(errors="ignore") for ending in endings)))
    return start.ljust(length, chr(0xF0000 + code))  # From a range for private use, so no real name has it.
