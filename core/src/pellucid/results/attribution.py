"""What each feature adds to a prediction."""

import html
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid import options
from pellucid.data.images import ImageLayout
from pellucid.errors import OptionError, require
from pellucid.results.base import Result, chosen_rows, transposed
from pellucid.results.effects import output_positions
from pellucid.storage.codec import record
from pellucid.text import cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_ROWS = 30


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Attribution(Result):
    """For each row and output, `base_values` plus the sum of `values` plus `residual` is `predictions`."""

    values: np.ndarray  # (rows, features..., outputs)
    base_values: np.ndarray  # (rows, outputs)
    predictions: np.ndarray  # (rows, outputs), from the model itself
    output_names: tuple[Any, ...]
    space: str
    feature_names: tuple[Any, ...] | None = None  # For tables.
    stderr: np.ndarray | None = None  # Like `values`, where they are sampled.
    interactions: np.ndarray | None = None  # (rows, features, features, outputs)
    targets: np.ndarray | None = None  # (rows,): which class or output each row's one output is
    converged: np.ndarray | None = None  # (rows,): whether the row passed the method's check
    data: np.ndarray | None = None  # (rows, features...): the values that were explained; or (rows,) texts
    layout: ImageLayout | None = None
    spans: tuple[np.ndarray, ...] | None = None  # For each text, the (start, end) of its words.
    shapes: dict[Any, tuple[int, ...]] | None = None  # Of several inputs, whose features are laid end to end.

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
        pieces = np.split(self._flat(), np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=1)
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
        self, rows: int | Sequence[int] = 4, *, kind: str | None = None, top: int = 12, output: Any = None
    ) -> "Figure":
        """A panel for each row. `rows`: how many, or which.

        `kind` is "bars" of the `top` features, an "image" overlay or highlighted "text"; by default the data decides.
        """
        from pellucid.plots import attribution

        natural = "text" if self.spans is not None else "bars" if self.layout is None else "image"
        (options.one_of(*dict.fromkeys([natural, "bars"])) | options.none).verify("kind", kind)
        options.whole(1).verify("top", top)
        column = -1 if output is None else output_positions([output], self.output_names)[0]
        draw = {"text": attribution.plot_text, "image": attribution.plot_overlay, "bars": attribution.plot_bars}
        return draw[kind or natural](self, chosen_rows(rows, len(self)), column, top)

    def caption(self, row: int, output: int) -> str:
        """What is explained in this row, from where to where."""
        name = self.output_names[output] if self.targets is None else self.targets[row]
        what = self.space if name == "output" else f"{self.space} of {name}"
        warning = "" if self.converged is None or self.converged[row] else " (not converged)"
        return f"row {row}, {what}: {self.base_values[row, output]:.3g} to {self.predictions[row, output]:.3g}{warning}"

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

    def _headline(self) -> str:
        failed = 0 if self.converged is None else int((~self.converged).sum())
        warning = f"; {failed} did not converge" if failed else ""
        return f"Attributions of the {self.space} for {len(self)} rows{warning}"

    def _output(self, row: int, output: int) -> Any:
        return self.output_names[output] if self.targets is None else self.targets[row : row + 1].tolist()[0]

    def _columns(self) -> dict[str, list[Any]]:
        lines, flat = [], self._flat()
        shared = None if self.spans is not None else self.names(0)
        for row, output in np.ndindex(len(self), flat.shape[-1]):
            name, pairs = (
                self._output(row, output),
                zip(shared or self.names(row), flat[row, :, output].tolist(), strict=False),
            )
            lines += [(row, feature, name, value) for feature, value in pairs]
        columns = transposed(["row", "feature", "output", "value"], lines)
        if self.stderr is not None:
            columns["stderr"] = self.stderr.reshape(flat.shape).swapaxes(1, 2).ravel().tolist()
        return columns

    def _summary(self) -> dict[str, list[Any]]:
        lines: list[tuple[Any, ...]] = []
        flat, residual = self._flat(), self.residual
        for row, output in np.ndindex(residual.shape):
            largest = ""
            if len(lines) < _SHOWN_ROWS and (self.feature_names is not None or self.spans is not None):
                names = self.names(row)
                values = flat[row, : len(names), output]
                largest = ", ".join(f"{cell(names[i])} {values[i]:+.3g}" for i in np.argsort(-np.abs(values))[:3])
            numbers = (array[row, output].item() for array in (self.base_values, self.predictions, residual))
            note = "" if self.converged is None or self.converged[row] else "NOT CONVERGED "
            lines.append((row, self._output(row, output), *numbers, note + largest))
        return transposed(["row", "output", "base", "prediction", "residual", ""], lines)

    def _repr_html_(self) -> str:
        if self.spans is None or self.data is None:
            return super()._repr_html_()
        paragraphs = []
        for row, text in enumerate(self.data[:_SHOWN_ROWS]):
            values, pieces, end = self.values[row, :, -1], [], 0
            for (start, stop), value in zip(
                self.spans[row], values / (np.abs(values).max(initial=0) or 1), strict=False
            ):
                colour = f"rgba({'214,39,40' if value > 0 else '31,119,180'},{0.6 * abs(value):.2f})"
                pieces += [
                    html.escape(text[end:start]),
                    f'<span style="background:{colour}">{html.escape(text[max(start, end) : stop])}</span>',
                ]
                end = stop
            caption, marked = html.escape(self.caption(row, -1)), "".join(pieces) + html.escape(text[end:])
            paragraphs.append(f"<p><small>{caption}</small><br>{marked}</p>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(paragraphs)}</div>'
