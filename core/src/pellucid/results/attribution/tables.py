"""An attribution as tables: long, wide, printed, and as records."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from pellucid.errors import OptionError
from pellucid.toolkit.formatting import format_value, to_columns

if TYPE_CHECKING:
    from pellucid.results.attribution.result import Attribution
    from pellucid.results.importance.result import Importance

Columns = dict[Any, list[Any]]

_NAMED_FEATURES = 3  # In the printed line of a row.


def long(result: Attribution) -> Columns:
    """A line for each row, output and feature."""
    flat = result.flat_values
    stderr = None if result.stderr is None else result.stderr.reshape(flat.shape)
    lines = []
    errors: list[float] = []
    shared_names = None if result.has_features_by_row or not len(result) else result.names(0)
    for row, output in np.ndindex(len(result), flat.shape[-1]):
        name = result.output_of(row, output)
        cells = zip(
            shared_names or result.names(row), row_cells(result, row), flat[row, :, output].tolist(), strict=False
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
        cells = zip(result.names(row), row_cells(result, row), flat[row, :, output], strict=False)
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
        if result.has_names:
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


def ranking(importance: Importance) -> Columns:
    """For printing: the features, with the mean size of their values."""
    features, *by_output = importance.printed_columns().items()
    if len(by_output) == 1:
        return dict([features, ("mean size", by_output[0][1])])
    return dict([features, *((f"mean size for {name}", sizes) for name, sizes in by_output)])


def row_cells(result: Attribution, row: int) -> Any:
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
