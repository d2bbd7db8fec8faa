"""The categories that a LightGBM model was trained on.

LightGBM keeps the levels of each column of a categorical dtype, in order, but not which columns those were. It lists
only those that it splits as categories, and an ordered dtype is split as numbers.
"""

import re
from collections.abc import Sequence
from typing import Any

import lightgbm

from pellucid.adapters.base import CellsOf, Vocabulary
from pellucid.data.texts.spelling import canonical_text
from pellucid.errors import DataError
from pellucid.toolkit.messages import format_list


def read(model: Any, cells_of: CellsOf | None) -> dict[int, Vocabulary]:
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    level_lists = booster.pandas_categorical or []
    if not level_lists:
        return {}
    text = booster.model_to_string(num_iteration=1)
    listed = re.search(r"\[categorical_feature: ([\d,]+)\]", text)
    unordered = set(map(int, listed[1].split(","))) if listed else set()
    ranges = text.partition("\nfeature_infos=")[2].partition("\n")[0].split()
    scores: list[list[float | None]] = [[None] * len(ranges) for _ in level_lists]
    for row, levels in zip(scores, level_lists, strict=True):
        for column, trained_range in enumerate(ranges):
            if _holds_codes(trained_range, len(levels)):
                cells = cells_of(column) if cells_of else ()
                row[column] = _match_score(levels, trained_range, column in unordered, cells)
    first = _best_columns(scores, prefer_later=False)
    last = _best_columns(scores, prefer_later=True)
    vocabularies = {}
    for levels, column, other in zip(level_lists, first, last, strict=False):
        if column == other:
            vocabularies[column] = Vocabulary(levels, needs_dtype=True, ordered=column not in unordered)
        elif cells_of is not None:
            names = [booster.feature_name()[position] for position in (column, other)]
            raise DataError(
                f"LightGBM has not kept which of {format_list(names)} had the categories {format_list(levels)}. "
                "Pass a Parquet file in which that column has the categorical dtype of training."
            )
    return vocabularies


def _holds_codes(trained: str, count: int) -> bool:
    """Whether a column may have held the codes of `count` levels. `trained` is "[low:high]", its codes or "none"."""
    numbers = [] if trained == "none" else map(float, trained.strip("[]").split(":"))
    return all(number.is_integer() and -1 <= number < count for number in numbers)


def _match_score(levels: Sequence[Any], trained: str, unordered: bool, cells: Sequence[str]) -> float:
    """How strongly the model and the data say that a column is the one with these levels."""
    spellings = {canonical_text(str(level)) for level in levels}
    matches = [
        canonical_text(cell) in spellings or canonical_text(cell).removesuffix(".0") in spellings for cell in cells
    ]
    matching = sum(matches) / len(matches) if matches else 0
    # Cells that match count for more than the listing as unordered, and that for more than a range of
    # exactly the codes.
    return 4 * matching + 2 * unordered + (trained == f"[0:{len(levels) - 1}]")


def _best_columns(scores: list[list[float | None]], prefer_later: bool) -> list[int]:
    """Rising columns, one for each list of levels, with the best sum of `scores`. Empty if there are none."""
    # For each number of lists, the best choice among the columns so far: its sum, and its columns.
    best: dict[int, tuple[float, list[int]]] = {0: (0, [])}
    for column in range(len(scores[0])):
        for count in sorted(best, reverse=True):
            if count == len(scores) or (score := scores[count][column]) is None:
                continue
            total = round(best[count][0] + score, 9)
            rival = best.get(count + 1)
            if rival is None or total > rival[0] or (prefer_later and total == rival[0]):
                best[count + 1] = total, [*best[count][1], column]
    return best.get(len(scores), (0, []))[1]
