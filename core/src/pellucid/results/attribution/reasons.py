"""Each row's strongest reasons for an outcome, in words."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pellucid import options
from pellucid.errors import OptionError
from pellucid.results.attribution.tables import Columns, row_cells
from pellucid.toolkit.formatting import format_exact, to_columns
from pellucid.toolkit.messages import describe_error, suggestion

if TYPE_CHECKING:
    from pellucid.results.attribution.result import Attribution

_FALSE_REASONS = 0.01  # The chance that sampling gives a row any reason that is none.
# Of a row's largest value, where the model may have worked in float32, and of the outputs, whose differences are taken.
_VALUE_ROUNDING = 1e-6
_OUTPUT_ROUNDING = 1e-13


def strongest(result: Attribution, count: int, outcome: Any, against: bool, wording: Mapping[Any, Any]) -> Columns:
    options.whole(1).verify("count", count)
    options.flag.verify("against", against)
    if result.feature_names is None and result.spans is None:
        raise OptionError("Reasons need features with names, as those of a table or a text have.")
    for name in wording:
        if result.feature_names is not None and name not in result.feature_names:
            hint = suggestion(name, result.feature_names)
            raise OptionError(f"wording names {name!r}, which is no feature of the result. {hint}")
    lines = []
    for row, main_output in enumerate(result.main_outputs.tolist()):
        row_outcome = result.output_of(row, main_output) if outcome is None else outcome
        names = result.names(row)
        output, sign = _towards(result, row, row_outcome)
        values = sign * result.flat_values[row, : len(names), output]
        strengths = -values if against else values
        strengths = np.where(strengths > _doubt(result, row, output, len(names)), strengths, 0)
        cells = dict(enumerate(itertools.islice(row_cells(result, row), len(names))))
        strongest = [i for i in np.argsort(-strengths, kind="stable")[:count] if strengths[i] > 0]
        for rank, i in enumerate(strongest, 1):
            reason = _in_words(
                names[i], cells[i], wording.get(names[i]), has_value=_has_value(result, names[i], cells[i])
            )
            lines.append((row, row_outcome, rank, names[i], cells[i], values[i].item(), reason))
    return to_columns(["row", "outcome", "rank", "feature", "feature_value", "value", "reason"], lines)


def _doubt(result: Attribution, row: int, output: int, features: int) -> np.ndarray:
    """How large each of a row's values could be, by rounding and by chance, if it were truly zero."""
    ends = np.nansum(np.abs([result.base_values[row, output], result.predictions[row, output]]))
    rounding = _VALUE_ROUNDING * np.abs(result.flat_values[row, :, output]).max() + _OUTPUT_ROUNDING * ends
    if result.stderr is None:
        return rounding
    bound = statistics.NormalDist().inv_cdf(1 - _FALSE_REASONS / max(1, features))
    return rounding + bound * np.nan_to_num(result.stderr[row, ..., output].ravel()[:features])


def _towards(result: Attribution, row: int, outcome: Any) -> tuple[int, int]:
    """The output and the sign for an outcome. What speaks for the second of two classes speaks against the first."""
    outputs = [result.output_of(row, output) for output in range(len(result.output_names))]
    if outcome in outputs:
        return outputs.index(outcome), 1
    if result.classes is not None and len(result.classes) == 2 and outcome in result.classes:
        return 0, -1
    raise OptionError(f"The result has no outcome {outcome!r}. {suggestion(outcome, result.classes or outputs)}")


def _has_value(result: Attribution, name: Any, cell: Any) -> bool:
    is_group = name in (result.made_of or ()) and cell is None
    return result.feature_names is not None and result.data is not None and not is_group


class _Missing:
    """Takes any format, such as that of `{value:,.0f}`."""

    def __format__(self, specification: str) -> str:
        return "missing"


def _in_words(name: Any, cell: Any, wording: Any, has_value: bool) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if wording is None:
        return f"{name} = {format_exact(cell)}" if has_value else str(name)
    if not has_value and "{value" in str(wording):
        raise OptionError(f"{name!r} has no one value, so its wording cannot hold {{value}}.")
    if callable(wording):
        return str(wording(cell))
    try:
        return str(wording).format(value=_Missing() if cell is None or cell != cell else cell, feature=name)
    except (KeyError, IndexError, ValueError) as error:
        raise OptionError(
            f"The wording of {name!r} does not fit its value {cell!r} ({describe_error(error)}). It may hold "
            "{value}, with a format such as {value:,.0f}. Write any other brace twice."
        ) from error
