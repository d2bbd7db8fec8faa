"""What each feature adds to a prediction."""

import html
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from pellucid import options
from pellucid.data.images import ImageLayout
from pellucid.data.table import position_of
from pellucid.errors import OptionError, require
from pellucid.formatting import format_rows, format_value, scale_name
from pellucid.results.base import Result, chosen_rows, to_columns
from pellucid.results.effects import output_positions
from pellucid.storage.records import record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_ROWS = 30
_DRAWN_ROWS = 4


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Attribution(Result):
    """For each row and output, `base_values` plus the sum of `values` plus `residual` is `predictions`.

    Attributes:
        values: (rows, features..., outputs): what each feature adds.
        base_values: (rows, outputs): the output that they add to.
        predictions: (rows, outputs): the model's own output for each row.
        output_names: The class or output that each entry of the last axis belongs to.
        space: The scale of the numbers, such as "probability" or "log-odds".
        feature_names: For a table, the names of its columns.
        stderr: Like `values`: their standard errors, where they are sampled.
        interactions: (rows, features, features, outputs): the values of all pairs, if they were asked for.
        targets: (rows,): which class or output each row's one output is, where rows may differ in that.
        converged: (rows,): whether each row passed the method's check.
        data: (rows, features...): the values that were explained; or (rows,) texts.
        layout: For images, their size and where their channels are.
        spans: For each text, the (start, end) of its words.
        shapes: For several inputs, whose features are laid end to end, the shape of each.
    """

    by_row: ClassVar[tuple[str, ...]] = (
        "values",
        "base_values",
        "predictions",
        "stderr",
        "interactions",
        "targets",
        "converged",
    )

    values: np.ndarray
    base_values: np.ndarray
    predictions: np.ndarray
    output_names: tuple[Any, ...]
    space: str
    feature_names: tuple[Any, ...] | None = None
    stderr: np.ndarray | None = None
    interactions: np.ndarray | None = None
    targets: np.ndarray | None = None
    converged: np.ndarray | None = None
    data: np.ndarray | None = None
    layout: ImageLayout | None = None
    spans: tuple[np.ndarray, ...] | None = None
    shapes: dict[Any, tuple[int, ...]] | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def residual(self) -> np.ndarray:
        """(rows, outputs): what the attributions leave unexplained."""
        return self.predictions - self.base_values - self._flat().sum(axis=1, dtype=float)

    @property
    def parts(self) -> dict[Any, np.ndarray]:
        """The values of each of several inputs in its own shape, by its position or name."""
        shapes = self.shapes or {0: self.values.shape[1:-1]}
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        pieces = np.split(self._flat(), ends[:-1], axis=1)
        return {name: piece.reshape(len(self), *shapes[name], -1) for name, piece in zip(shapes, pieces, strict=True)}

    def names(self, row: int) -> list[Any]:
        """What one row's features are called: the columns, the words, or their positions."""
        if self.spans is not None and self.data is not None:
            return [self.data[row][start:end] for start, end in self.spans[row]]
        if self.feature_names is not None:
            return list(self.feature_names)
        shapes = self.shapes or {"": self.values.shape[1:-1]}
        return [f"{name}{list(index)}" for name, shape in shapes.items() for index in np.ndindex(shape)]

    def plot(
        self,
        rows: int | Sequence[int] | str | None = None,
        *,
        kind: str | None = None,
        top: int = 12,
        output: Any = None,
        feature: Any = None,
    ) -> "Figure":
        """Draw some rows, or all at once. By default the data decides how.

        Args:
            rows: How many rows, or which; by default four. A larger table is by default drawn as a beeswarm.
            kind: For each row: "bars", "waterfall", an "image" overlay, or highlighted "text". For all rows of a
                table: "beeswarm", "importance", the "dependence" on one feature, or "interactions".
            top: How many features.
            output: Which one; by default the last.
            feature: For "dependence"; by default the most important.
        """
        from pellucid.plots import attribution, overview

        if isinstance(rows, str):  # As in plot("beeswarm").
            kind = rows
            rows = None
        row_plots = {"bars": attribution.plot_bars, "waterfall": attribution.plot_waterfall}
        default_kind = "waterfall" if self.targets is None else "bars"
        if self.spans is not None:
            row_plots["text"] = attribution.plot_text
            default_kind = "text"
        elif self.layout:
            row_plots["image"] = attribution.plot_overlay
            default_kind = "image"
        table_plots = {
            "beeswarm": overview.plot_beeswarm,
            "importance": overview.plot_importance,
            "interactions": overview.plot_interactions,
        }
        is_table = self.feature_names is not None
        kinds = [*row_plots, *table_plots, "dependence"] if is_table else list(row_plots)
        (options.one_of(*kinds) | options.none).verify("kind", kind)
        options.whole(1).verify("top", top)

        if is_table and feature is not None:
            default_kind = "dependence"
        elif is_table and rows is None and len(self) > _DRAWN_ROWS:
            default_kind = "beeswarm"
        kind = kind or default_kind
        column = -1 if output is None else output_positions([output], self.output_names)[0]
        if kind == "dependence":
            position = None if feature is None else position_of(feature, self.names(0))
            return overview.plot_dependence(self, column, position)
        if kind in table_plots:
            return table_plots[kind](self, column, top)
        chosen = chosen_rows(_DRAWN_ROWS if rows is None else rows, len(self))
        return row_plots[kind](self, chosen, column, top)

    def scale(self, output: int, row: int | None = None) -> str:
        """What is explained, such as "log-odds of good"."""
        return scale_name(self.space, [self.output_names[output] if row is None else self._output(row, output)])

    def caption(self, row: int, output: int) -> str:
        """What is explained in this row, from where to where."""
        base = format_value(self.base_values[row, output].item())
        prediction = format_value(self.predictions[row, output].item())
        warning = "" if self.converged is None or self.converged[row] else " (not converged)"
        which = f"row {row}, " if len(self) > 1 else ""
        return f"{which}{self.scale(output, row)}: {base} to {prediction}{warning}"

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that package's plots. With one output it has no output axis, as they expect."""
        if self.spans is not None:
            raise OptionError("Texts of different lengths do not fit shap's plots. Use plot().")
        single = len(self.output_names) == 1
        return require("shap", "to_shap").Explanation(
            values=self.values[..., 0] if single else self.values,
            base_values=self.base_values[:, 0] if single else self.base_values,
            data=self.data,
            feature_names=None if self.feature_names is None else [str(name) for name in self.feature_names],
            output_names=None if single else [str(name) for name in self.output_names],
        )

    def _flat(self) -> np.ndarray:
        return self.values.reshape(len(self), -1, self.values.shape[-1])

    def headline(self) -> str:
        failed = 0 if self.converged is None else int((~self.converged).sum())
        warning = f"; {failed} did not converge" if failed else ""
        return f"Attributions of the {self.space} for {format_rows(len(self))}{warning}"

    def _output(self, row: int, output: int) -> Any:
        return self.output_names[output] if self.targets is None else self.targets[row : row + 1].tolist()[0]

    def frame_columns(self) -> dict[str, list[Any]]:
        lines = []
        flat = self._flat()
        shared = None if self.spans is not None else self.names(0)
        for row, output in np.ndindex(len(self), flat.shape[-1]):
            name = self._output(row, output)
            pairs = zip(shared or self.names(row), flat[row, :, output].tolist(), strict=False)
            lines += [(row, feature, name, value) for feature, value in pairs]
        columns = to_columns(["row", "feature", "output", "value"], lines)
        if self.stderr is not None:
            columns["stderr"] = self.stderr.reshape(flat.shape).swapaxes(1, 2).ravel().tolist()
        return columns

    def printed_columns(self) -> dict[str, list[Any]]:
        lines: list[tuple[Any, ...]] = []
        flat = self._flat()
        residual = self.residual
        for row, output in itertools.islice(np.ndindex(residual.shape), _SHOWN_ROWS):
            largest = ""
            if self.feature_names is not None or self.spans is not None:
                names = self.names(row)
                values = flat[row, : len(names), output]
                largest = ", ".join(
                    f"{format_value(names[i])} {values[i]:+.3g}" for i in np.argsort(-np.abs(values))[:3]
                )
            numbers = (array[row, output].item() for array in (self.base_values, self.predictions, residual))
            note = "" if self.converged is None or self.converged[row] else "NOT CONVERGED "
            lines.append((row, self._output(row, output), *numbers, note + largest))
        return to_columns(["row", "output", "base", "prediction", "residual", ""], lines)

    def _repr_html_(self) -> str:
        if self.spans is None or self.data is None:
            return super()._repr_html_()
        paragraphs = []
        for row, text in enumerate(self.data[:_SHOWN_ROWS]):
            values = self.values[row, :, -1]
            shades = values / (np.abs(values).max(initial=0) or 1)
            pieces = []
            end = 0
            for (start, stop), shade in zip(self.spans[row], shades, strict=False):
                red_or_blue = "214,39,40" if shade > 0 else "31,119,180"
                word = html.escape(text[max(start, end) : stop])
                pieces.append(html.escape(text[end:start]))
                pieces.append(f'<span style="background:rgba({red_or_blue},{0.6 * abs(shade):.2f})">{word}</span>')
                end = stop
            caption = html.escape(self.caption(row, -1))
            marked = "".join(pieces) + html.escape(text[end:])
            paragraphs.append(f"<p><small>{caption}</small><br>{marked}</p>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(paragraphs)}</div>'
