"""What each feature adds to a prediction."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np

from pellucid import options
from pellucid.data.images.layout import ImageLayout
from pellucid.data.tables.table import position_of
from pellucid.errors import OptionError, require
from pellucid.results.attribution import rankings, tables, views
from pellucid.results.attribution.interactions import strongest_partner
from pellucid.results.base import chosen_rows, output_positions
from pellucid.results.by_row import ResultByRow
from pellucid.results.importance.comparison import Comparison
from pellucid.results.importance.result import Importance
from pellucid.storage.records import record
from pellucid.toolkit.formatting import format_rows, format_value, scale_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_ROWS = 30
_LISTED_ROWS = 20  # More rows of a table are printed as a ranking of the features.
_DRAWN_ROWS = 4


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Attribution(ResultByRow):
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
        classes: All classes of a classifier. Of two, only the second is among the outputs.
        made_of: For each feature that is a group of columns, or is computed from several, those columns.
        variables: For sequences, whose values are (rows, steps, variables, outputs), the names of the variables.
        steps_last: Whether the sequences, and so their values, have the variables before the steps, as torch's
            one-dimensional convolutions take them.
        segments: (rows, height, width): where the features are an image's segments, the number of each pixel's.
        input_columns: For each of several inputs that is a table or a sequence, the names of its columns.
        adds_up: False for a heat map, which only ranks places, and has no base value.
    """

    by_row: ClassVar[tuple[str, ...]] = (
        "values",
        "base_values",
        "predictions",
        "stderr",
        "interactions",
        "targets",
        "converged",
        "segments",
    )
    also_by_row: ClassVar[tuple[str, ...]] = ("data", "spans")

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
    classes: tuple[Any, ...] | None = None
    made_of: dict[Any, tuple[Any, ...]] | None = None
    variables: tuple[Any, ...] | None = None
    steps_last: bool = False
    segments: np.ndarray | None = None
    input_columns: dict[Any, tuple[Any, ...]] | None = None
    adds_up: bool = True

    @property
    def residual(self) -> np.ndarray:
        """(rows, outputs): what the attributions leave unexplained."""
        return self.predictions - self.base_values - self.flat_values.sum(axis=1, dtype=float)

    @property
    def parts(self) -> dict[Any, np.ndarray]:
        """The values of each of several inputs in its own shape, by its position or name."""
        shapes = self.shapes or {0: self.values.shape[1:-1]}
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        pieces = np.split(self.flat_values, ends[:-1], axis=1)
        return {name: piece.reshape(len(self), *shapes[name], -1) for name, piece in zip(shapes, pieces, strict=True)}

    def part(self, name: Any) -> "Attribution":
        """The result for one of several inputs, by its position or name. The others' values are in its `residual`."""
        return views.part(self, name)

    def by_variable(self) -> "Attribution":
        """For sequences: the values of each variable, added up over the steps, as those of a table."""
        return views.by_variable(self)

    def by_lag(self) -> "Attribution":
        """For sequences: the values of each step, added up over the variables. The last step is called "t"."""
        return views.by_lag(self)

    def pixel_values(self, output: int = -1) -> np.ndarray:
        """For images: (rows, height, width) maps. A segment's or a cell's value is spread over its pixels."""
        return views.pixel_values(self, output)

    def names(self, row: int) -> list[Any]:
        """What one row's features are called: the columns, the words, or their positions."""
        return views.names(self, row)

    def with_gaps(self, reasons: Mapping[int, str], texts: Sequence[str]) -> Self:
        return views.with_gaps(self, reasons, texts)

    def importance(self, by: Any = None, *, output: Any = None) -> Importance:
        """The mean size of each feature's values, with its standard error over the rows.

        Args:
            by: A feature, or a label for each row, to get a column for each cohort. A number with many values is cut
                at its quartiles.
            output: One class or output. By default each has a column; with `by`, their sizes are added up.
        """
        return rankings.importance(self.by_variable() if self.variables else self, by, output)

    def strongest_interaction(self, feature: Any, output: Any = None) -> Any:
        """For a table: the feature with which this one interacts most; None if no interaction stands out.

        Without `interactions`, it is judged by how the values differ among rows that agree in this feature.
        """
        if self.feature_names is None:
            raise OptionError("Only the features of a table have a strongest interaction.")
        column = -1 if output is None else output_positions([output], self.output_names)[0]
        position = position_of(feature, self.feature_names)
        partner = strongest_partner(self, np.arange(len(self)), position, column)
        return None if partner is None else self.feature_names[partner]

    def compare(self, other: "Attribution") -> Comparison:
        """How each feature's values differ in `other`, the result for another model or period.

        Both must have the same features, outputs and scale. If they explain the same rows, these are compared in pairs.
        Give both the same background, or the change of that shows as a shift.
        """
        if self.variables and getattr(other, "variables", None):
            return rankings.comparison(self.by_variable(), other.by_variable())
        return rankings.comparison(self, other)

    def reasons(
        self,
        count: int = 4,
        outcome: Any = None,
        *,
        against: bool = False,
        wording: Mapping[Any, Any] | None = None,
        library: str = "pandas",
    ) -> Any:
        """A frame of each row's strongest reasons for an outcome, with a line for each reason.

        Its columns are "row", the ID, "outcome", "rank", "feature", "feature_value", "value" and "reason". A value is
        above zero if it speaks for the outcome. A feature that points the other way is never a reason, nor is one whose
        value could be rounding or the error of sampling.

        Args:
            count: The most reasons for a row.
            outcome: A class, or an output. By default the result's only output, or else each row's likeliest class.
                For a quantity, a reason for it raises it.
            against: Give the reasons against the outcome instead.
            wording: For a feature, your own text, in which `{value}` stands for the row's value; or a function from
                that value to a text. By default a reason reads "income = 25000".
            library: "pandas" or "polars".
        """
        named = self.by_variable() if self.variables else self
        columns = tables.reasons(named, count, outcome, against, wording or {})
        return attrs.evolve(self, ids=self._id_levels())._frame(columns, library)

    def to_frame(self, library: str = "pandas", *, wide: bool = False) -> Any:
        """A frame with a line for each row, output and feature. A `wide` one has a column for each feature instead."""
        return self._frame(tables.wide(self) if wide else self.frame_columns(), library)

    def plot(
        self,
        rows: int | Sequence[int] | str | None = None,
        *,
        kind: str | None = None,
        top: int = 12,
        output: Any = None,
        feature: Any = None,
        color: Any = None,
        by: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw some rows, or all at once. By default the data decides how.

        Args:
            rows: How many rows, or which; by default four. A larger table is by default drawn as a whole.
            kind: For each row: "bars", "waterfall", an "image" overlay, highlighted "text", a "map" of a
                sequence, or a panel for each of several "inputs". For all rows of a table: "beeswarm", "importance",
                the "dependence" on one feature, or "interactions". For all sequences: "importance", or "lags".
            top: How many features.
            output: Which one. With many classes, the default is each row's likeliest, and for "importance" all of
                them. Otherwise it is the last.
            feature: For "dependence"; by default the most important.
            color: For "dependence", the feature that colours the dots, or False. By default the one that interacts
                most.
            by: For "importance", the cohorts, as `importance` takes them.
            ax: Your own matplotlib axes: one for each panel, or one whose place they share.
        """
        from pellucid.results.attribution.plots import dependence, overview, sequences
        from pellucid.results.attribution.plots import rows as attribution

        if self.steps_last:
            return views.steps_first(self).plot(rows, kind=kind, top=top, output=output, by=by, ax=ax)
        if isinstance(rows, str):  # As in plot("beeswarm").
            kind = rows
            rows = None
        row_plots = {"bars": attribution.plot_bars, "waterfall": attribution.plot_waterfall}
        if self.spans is not None:
            row_plots["text"] = attribution.plot_text
        elif self.layout:
            row_plots["image"] = attribution.plot_overlay
        elif self.variables:
            row_plots["map"] = sequences.plot_maps
        elif self.shapes:
            row_plots["inputs"] = attribution.plot_inputs
        table_plots = ["beeswarm", "importance", "interactions", "dependence"] if self.feature_names else []
        table_plots += ["importance", "lags"] if self.variables else []
        (options.one_of(*row_plots, *table_plots) | options.none).verify("kind", kind)
        options.whole(1).verify("top", top)

        kind = kind or self._default_kind(rows, output, feature, by)
        column = -1 if output is None else output_positions([output], self.output_names)[0]
        match kind:
            case "importance":
                return overview.plot_importance(self.importance(by, output=output), top, by is None, ax)
            case "lags":
                return sequences.plot_lags(self, column, ax)
            case "beeswarm":
                return overview.plot_beeswarm(self, column, top, ax)
            case "interactions":
                return overview.plot_interactions(self, column, top, ax)
            case "dependence":
                return dependence.plot_dependence(self, column, feature, color, ax)
        chosen = chosen_rows(_DRAWN_ROWS if rows is None else rows, len(self))
        columns = self.main_outputs[chosen].tolist() if output is None else [column] * len(chosen)
        return row_plots[kind](self, list(zip(chosen, columns, strict=True)), top, ax)

    def _default_kind(self, rows: Any, output: Any, feature: Any, by: Any) -> str:
        if self.spans is not None:
            return "text"
        if self.layout:
            return "image"
        if self.variables:
            return "importance" if rows is None and len(self) > _DRAWN_ROWS else "map"
        if self.shapes:
            return "inputs"
        if self.feature_names and feature is not None:
            return "dependence"
        if self.feature_names and by is not None:
            return "importance"
        if self.feature_names and rows is None and len(self) > _DRAWN_ROWS:
            return "importance" if self.has_many_classes and output is None else "beeswarm"
        return "waterfall" if self.targets is None else "bars"

    @property
    def has_many_classes(self) -> bool:
        """Whether the outputs are several classes."""
        return self.classes is not None and len(self.output_names) > 1

    @property
    def main_outputs(self) -> np.ndarray:
        """(rows,): the position of each row's likeliest class among many, and otherwise of the last output."""
        if self.has_many_classes:
            return self.predictions.argmax(axis=1)
        return np.full(len(self), len(self.output_names) - 1)

    def scale(self, output: int, row: int | None = None) -> str:
        """What is explained, such as "log-odds of good"."""
        return self.scale_of([self.output_names[output] if row is None else self.output_of(row, output)])

    def scale_of(self, outputs: Sequence[Any]) -> str:
        """The same for these classes or outputs."""
        return scale_name(self.space, outputs) + " (rescaled)" * self.is_rescaled

    def caption(self, row: int, output: int) -> str:
        """What is explained in this row, from where to where."""
        base = format_value(self.base_values[row, output].item())
        prediction = format_value(self.predictions[row, output].item())
        warning = "" if self.converged is None or self.converged[row] else f" ({self._failure})"
        is_named = len(self) > 1 or "index" not in self._id_levels()
        which = f"{self.row_name(row)}, " if is_named else ""
        if gap := self.detail("gaps", row):
            return f"{which}not explained: {gap}"
        subject = f" ({self.detail('subjects', row)!r})" if self.detail("subjects", row) else ""
        change = f"from {base} to {prediction}" if self.adds_up else prediction
        return f"{which}{self.scale(output, row)}{subject}: {change}{warning}"

    @property
    def _failure(self) -> str:
        return "not converged" if self.adds_up else "no better than chance"

    def detail(self, name: str, row: int) -> Any:
        """One row's entry of a detail in `info`, or None if the result has no such detail."""
        return self.info[name][row] if name in self.info else None

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that package's plots. With one output it has no output axis, as they expect."""
        if self.spans is not None:
            return views.texts_for_shap(self)
        if self.segments is not None or not self.adds_up:
            return views.images_for_shap(self)
        single = len(self.output_names) == 1
        return require("shap", "to_shap").Explanation(
            values=self.values[..., 0] if single else self.values,
            base_values=self.base_values[:, 0] if single else self.base_values,
            data=self.data,
            feature_names=None if self.feature_names is None else [str(name) for name in self.feature_names],
            output_names=None if single else [str(name) for name in self.output_names],
        )

    @property
    def flat_values(self) -> np.ndarray:
        """`values` as (rows, features, outputs), whatever the shape of a row."""
        rows, *shape, outputs = self.values.shape
        return self.values.reshape(rows, math.prod(shape), outputs)

    def output_of(self, row: int, output: int) -> Any:
        """The class or output that this position of the last axis stands for in this row."""
        return self.output_names[output] if self.targets is None else self.targets[row : row + 1].tolist()[0]

    def headline(self) -> str:
        failed = 0 if self.converged is None else int((~self.converged).sum())
        gaps = np.count_nonzero(self.info.details.get("gaps", 0))
        warning = f"; {failed - gaps} {'did not converge' if self.adds_up else self._failure}" if failed > gaps else ""
        warning += f"; {gaps} not explained" if gaps else ""
        how = f": {self.info['summary']}" if "summary" in self.info else ""
        return f"Attributions of the {self.space} for {format_rows(len(self))}{how}{warning}"

    def frame_columns(self) -> dict[str, list[Any]]:
        return tables.long(self)

    def row_records(self) -> list[dict[str, Any]]:
        return tables.records(self)

    def printed_columns(self) -> dict[str, list[Any]]:
        if not self.adds_up:
            return tables.heat_maps(self)
        if (self.feature_names or self.variables) and len(self) > _LISTED_ROWS:
            return tables.ranking(self.importance())
        return tables.largest_values(self, _SHOWN_ROWS)

    def _repr_html_(self) -> str:
        if self.spans is None or self.data is None:
            return super()._repr_html_()
        paragraphs = []
        for row, text in enumerate(self.data[:_SHOWN_ROWS]):
            values = self.values[row, : len(self.spans[row]), -1]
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
