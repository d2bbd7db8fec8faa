"""An attribution as tables: long, wide, printed, as records, and as reasons."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pellucid import options
from pellucid.errors import OptionError, describe_error, suggestion
from pellucid.results.base import to_columns
from pellucid.toolkit.formatting import format_exact, format_value

if TYPE_CHECKING:
    from pellucid.results.attribution.result import Attribution
    from pellucid.results.importance.result import Importance

Columns = dict[Any, list[Any]]

_NAMED_FEATURES = 3  # In the printed line of a row.
_FALSE_REASONS = 0.01  # The chance that sampling gives a row any reason that is none.
# Of a row's largest value, where the model may have worked in float32, and of the outputs, whose differences are taken.
_VALUE_ROUNDING = 1e-6
_OUTPUT_ROUNDING = 1e-13


def long(result: Attribution) -> Columns:
    """A line for each row, output and feature."""
    flat = result.flat_values
    stderr = None if result.stderr is None else result.stderr.reshape(flat.shape)
    lines = []
    errors: list[float] = []
    has_own_features = result.spans is not None or result.segments is not None
    shared_names = None if has_own_features or not len(result) else result.names(0)
    for row, output in np.ndindex(len(result), flat.shape[-1]):
        name = result.output_of(row, output)
        cells = zip(
            shared_names or result.names(row), _row_data(result, row), flat[row, :, output].tolist(), strict=False
        )
        lines += [(row, feature, cell, name, value) for feature, cell, value in cells]
        errors += [] if stderr is None else stderr[row, : len(lines) - len(errors), output].tolist()
    columns = to_columns(["row", "feature", "feature_value", "output", "value"], lines)
    if result.feature_names is None:
        del columns["feature_value"]
    if result.stderr is not None:
        columns["stderr"] = errors
    return columns


def wide(result: Attribution) -> Columns:
    """A line for each row and output. A feature that is named like another column gets "_value" added."""
    if result.feature_names is None:
        raise OptionError("Only the attributions of a table have a wide form.")
    places = list(np.ndindex(result.predictions.shape))
    columns: Columns = {
        "row": [row for row, _ in places],
        "output": [result.output_of(row, output) for row, output in places],
        "base_value": result.base_values.ravel().tolist(),
        "prediction": result.predictions.ravel().tolist(),
    }
    for position, name in enumerate(result.feature_names):
        columns[f"{name}_value" if name in columns else name] = result.values[:, position].ravel().tolist()
    return columns


def records(result: Attribution) -> list[dict[str, Any]]:
    """Each row's features, the largest first. With several outputs, it has those of each under "outputs"."""
    flat = result.flat_values
    stderr = None if result.stderr is None else result.stderr.reshape(flat.shape)

    def of_output(row: int, output: int) -> dict[str, Any]:
        cells = zip(result.names(row), _row_data(result, row), flat[row, :, output], strict=False)
        features = [{"feature": name, "feature_value": cell, "value": value} for name, cell, value in cells]
        if stderr is not None:
            for feature, error in zip(features, stderr[row, :, output], strict=False):
                feature["stderr"] = error
        return {
            "output": result.output_of(row, output),
            "base_value": result.base_values[row, output],
            "prediction": result.predictions[row, output],
            "features": sorted(features, key=lambda feature: -abs(feature["value"])),
        }

    scale = {"space": result.space} | ({"rescaled": True} if result.is_rescaled else {})
    rows = []
    for row in range(len(result)):
        outputs = [of_output(row, output) for output in range(flat.shape[-1])]
        rows.append(scale | (outputs[0] if len(outputs) == 1 else {"outputs": outputs}))
    return rows


def largest_values(result: Attribution, max_lines: int) -> Columns:
    """For printing: a line for each row and output, with the features that add most."""
    lines: list[tuple[Any, ...]] = []
    residual = result.residual
    for row, output in itertools.islice(np.ndindex(residual.shape), max_lines):
        largest = ""
        if result.feature_names or result.variables or result.spans is not None or result.segments is not None:
            names = result.names(row)
            values = result.flat_values[row, : len(names), output]
            order = np.argsort(-np.abs(values))[:_NAMED_FEATURES]
            largest = ", ".join(f"{format_value(names[i])} {values[i]:+.3g}" for i in order)
        numbers = (array[row, output].item() for array in (result.base_values, result.predictions, residual))
        note = "" if result.converged is None or result.converged[row] else "NOT CONVERGED "
        note = result.detail("gaps", row) or note
        subject = f"for {result.detail('subjects', row)!r}: " if result.detail("subjects", row) else ""
        lines.append((row, result.output_of(row, output), *numbers, note + subject + largest))
    return to_columns(["row", "output", "base", "prediction", "residual", ""], lines)


def heat_maps(result: Attribution) -> Columns:
    """For printing: a line for each image, with the outcome of its deletion test."""
    columns = {
        "row": list(range(len(result))),
        "output": [result.output_of(row, 0) for row in range(len(result))],
        "prediction": result.predictions[:, 0].tolist(),
    }
    if "deletion_gain" in result.info:
        columns["deletion gain"] = result.info["deletion_gain"].tolist()
    if result.converged is not None:
        columns[""] = ["" if passed else "NO BETTER THAN CHANCE" for passed in result.converged]
    return columns


def ranking(importance: Importance) -> Columns:
    """For printing: the features, with the mean size of their values."""
    features, *by_output = importance.printed_columns().items()
    if len(by_output) == 1:
        return dict([features, ("mean size", by_output[0][1])])
    return dict([features, *((f"mean size for {name}", sizes) for name, sizes in by_output)])


def reasons(result: Attribution, count: int, outcome: Any, against: bool, wording: Mapping[Any, Any]) -> Columns:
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
        cells = dict(enumerate(itertools.islice(_row_data(result, row), len(names))))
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


def _row_data(result: Attribution, row: int) -> Any:
    """The row's value of each feature, if it is one of a table."""
    if result.feature_names is None or result.data is None:
        return itertools.repeat(None)
    cells = result.data[row].tolist()
    if result.data.dtype != object:
        return cells
    return [
        _as_cell(cell, name in (result.made_of or ())) for name, cell in zip(result.feature_names, cells, strict=True)
    ]


def _as_cell(cell: Any, is_made: bool) -> Any:
    """A date as Python's, which takes formats. A group of columns has no one value."""
    if isinstance(cell, np.datetime64):
        return cell.astype("datetime64[us]").item()
    return None if is_made and isinstance(cell, str) and not cell else cell
