"""Sums up an attribution over its rows: overall, by cohort, or beside another one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from pellucid.data.tables.column import Column
from pellucid.data.tables.table import position_of
from pellucid.errors import OptionError
from pellucid.results.importance.comparison import Comparison
from pellucid.results.importance.result import Importance
from pellucid.toolkit import intervals
from pellucid.toolkit.choices import output_positions
from pellucid.toolkit.differences import first_difference
from pellucid.toolkit.formatting import format_value
from pellucid.toolkit.messages import format_list

if TYPE_CHECKING:
    from pellucid.results.attribution.result import Attribution

_MAX_NUMERIC_COHORTS = 6  # A number with more distinct values is cut at its quartiles.


def importance(result: Attribution, by: Any, output: Any) -> Importance:
    feature_names = _feature_names(result)
    outputs = output_positions(None if output is None else [output], result.output_names)
    names = [result.output_names[position] for position in outputs]
    sizes = np.abs(result.values[..., outputs])
    if by is None:
        values, stderr = _mean_and_error(sizes)
    else:
        cohorts = _cohorts(result, by)
        summed = sizes.sum(axis=2)
        by_cohort = [_mean_and_error(summed[rows]) for rows in cohorts.values()]
        values, stderr = np.transpose(by_cohort, (1, 2, 0))
    return Importance(
        info=result.info,
        values=values,
        stderr=stderr,
        feature_names=feature_names,
        output_names=tuple(names if by is None else cohorts),
        measure=f"mean size of the attribution to the {result.scale_of(names)}",
    )


def comparison(first: Attribution, second: Attribution) -> Comparison:
    feature_names = _feature_names(first)
    _check_comparable(first, second)
    second = _in_order_of(first, second)
    order = [_feature_names(second).index(name) for name in feature_names]
    output_order = [second.output_names.index(name) for name in first.output_names]
    ours = first.values
    theirs = second.values[:, order][..., output_order]
    paired = _are_same_rows(first, second, order)
    return Comparison(
        info=second.info if second.is_rescaled else first.info,
        sizes=np.stack([np.abs(ours).mean(axis=0), np.abs(theirs).mean(axis=0)]),
        size_margins=_margin(np.abs(ours), np.abs(theirs), paired),
        means=np.stack([ours.mean(axis=0), theirs.mean(axis=0)]),
        mean_margins=_margin(ours, theirs, paired),
        feature_names=feature_names,
        output_names=first.output_names,
        space=f"rescaled {first.space}" if first.is_rescaled or second.is_rescaled else first.space,
        rows=(len(first), len(second)),
        paired=paired,
    )


def _check_comparable(first: Attribution, second: Attribution) -> None:
    if first.space != second.space:
        raise OptionError(
            f"The results are on different scales, the {first.space} and the {second.space}. Explain both with the "
            "same space, such as space='probability'."
        )
    if unshared := set(_feature_names(first)) ^ set(_feature_names(second)):
        names = format_list(sorted(unshared, key=str))
        raise OptionError(f"The results have different features: only one of them has {names}.")
    if set(first.output_names) != set(second.output_names):
        raise OptionError(
            f"The results explain different outputs: {format_list(first.output_names)} and "
            f"{format_list(second.output_names)}."
        )
    if min(len(first), len(second)) < 2:
        raise OptionError("A comparison needs at least two rows in each result, to tell a difference from chance.")


def _in_order_of(first: Attribution, second: Attribution) -> Attribution:
    """If both have the same IDs, their rows are put into one order."""
    places = {row_id: place for place, row_id in enumerate(second.index.tolist())}
    ids = first.index.tolist()
    if len(places) == len(second) == len(first) and places.keys() == set(ids):
        return second.take([places[row_id] for row_id in ids])
    return second


def _are_same_rows(first: Attribution, second: Attribution, order: list[int]) -> bool:
    if first.data is None or second.data is None:
        return False
    return first_difference(first.data, second.data[:, order]) is None


def _margin(ours: np.ndarray, theirs: np.ndarray, paired: bool) -> np.ndarray:
    """Half the width of a 95% interval for the difference of two means."""
    if paired:
        return intervals.margin(_mean_and_error(theirs - ours)[1], len(ours))
    stderr = np.hypot(_mean_and_error(ours)[1], _mean_and_error(theirs)[1])
    return intervals.margin(stderr, min(len(ours), len(theirs)))


def _feature_names(result: Attribution) -> tuple[Any, ...]:
    if result.feature_names is None:
        raise OptionError("Only the features of a table can be ranked or compared over rows.")
    if not len(result):
        raise OptionError("The result has no rows.")
    return result.feature_names


def _mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = values.mean(axis=0)
    if len(values) < 2:
        return mean, np.full_like(mean, np.nan)
    return mean, values.std(axis=0, ddof=1) / math.sqrt(len(values))


def _cohorts(result: Attribution, by: Any) -> dict[Any, np.ndarray]:
    """For each cohort's label, its rows."""
    if np.ndim(by):
        column = Column.of_values(result.for_each_row(by, "by"))
    elif result.data is None:
        raise OptionError("The result holds no values of its features. Pass a label for each row as by.")
    else:
        column = Column.of_values(result.data[:, position_of(by, result.names(0))])
    present = column.codes < len(column.levels)
    cohorts = {}
    if column.kind == "category" or len(column.levels) <= _MAX_NUMERIC_COHORTS:
        for code, level in enumerate(column.levels.tolist()):
            cohorts[int(level) if isinstance(level, float) and level.is_integer() else level] = column.codes == code
    else:
        ends = np.unique(np.percentile(column.codes[present], [25, 50, 75, 100], method="lower"))
        for start, end in zip(np.append(0, ends[:-1] + 1), ends, strict=True):
            low, high = (format_value(level) for level in _as_values(column.levels[[start, end]]))
            cohorts[low if start == end else f"{low} to {high}"] = (start <= column.codes) & (column.codes <= end)
    return cohorts | ({"missing": ~present} if column.has_missing else {})


def _as_values(levels: np.ndarray) -> list[Any]:
    """`tolist` would make integers of dates in nanoseconds."""
    return list(levels) if levels.dtype.kind == "M" else levels.tolist()
