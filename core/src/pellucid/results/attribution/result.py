"""What each feature adds to a prediction."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from pellucid.data.tables.table import position_of
from pellucid.errors import OptionError
from pellucid.plots import draw
from pellucid.results.attribution import rankings, reasons, tables
from pellucid.results.attribution.interactions import strongest_partner
from pellucid.results.by_row import ResultByRow
from pellucid.results.importance.comparison import Comparison
from pellucid.results.importance.result import Importance
from pellucid.storage.records import record
from pellucid.toolkit.choices import output_positions
from pellucid.toolkit.formatting import format_rows, format_value, scale_name
from pellucid.toolkit.messages import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_ROWS = 30
_LISTED_ROWS = 20  # More rows of a table are printed as a ranking of the features.
_KINDS: list[type["Attribution"]] = []  # Its subclasses for other data than tables.


@functools.cache
def _fields_of_kinds() -> dict[str, Any]:
    """Those that a table's attribution lacks, with their defaults."""
    fields = (field for kind in _KINDS for field in attrs.fields(kind) if not hasattr(Attribution, field.name))
    return {field.name: None if field.default is attrs.NOTHING else field.default for field in fields}


class _MakesItsKind(type):
    """Lets `Attribution(...)`, and so a file that names that class, give the subclass whose fields are set."""

    def __call__(cls, **fields: Any) -> Any:
        if cls is Attribution and not (defaults := _fields_of_kinds()).keys().isdisjoint(fields):
            given = {
                name: value for name, value in fields.items() if name not in defaults or value is not defaults[name]
            }
            kind = next((kind for kind in _KINDS if kind.shown_by in given), cls)
            return type.__call__(kind, **given)
        return super().__call__(**fields)


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Attribution(ResultByRow, metaclass=_MakesItsKind):
    """For each row and output, `base_values` plus the sum of `values` plus `residual` is `predictions`.

    This class serves tables and plain arrays. Images, texts, sequences and several inputs each have a subclass with
    fields of its own, and `Attribution(...)` makes the one whose fields it is given.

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
        classes: All classes of a classifier. Of two, only the second is among the outputs.
        made_of: For each feature that is a group of columns, or is computed from several, those columns.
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
    also_by_row: ClassVar[tuple[str, ...]] = ("data",)
    shown_by: ClassVar[str]  # Of another kind of data: the field that only it has.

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
    classes: tuple[Any, ...] | None = None
    made_of: dict[Any, tuple[Any, ...]] | None = None

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        if "shown_by" in vars(cls):
            _KINDS.append(cls)

    def __getattr__(self, name: str) -> Any:
        """A field of another kind of data has its default."""
        if name in (defaults := _fields_of_kinds()):
            return defaults[name]
        owners = [kind.__name__ for kind in _KINDS if hasattr(kind, name)]
        hint = f" That belongs to {owners[0]}." if owners else ""
        raise AttributeError(f"This {type(self).__name__} has no {name!r}.{hint}")

    def _as_other_kind(self, **changes: Any) -> "Attribution":
        """With the fields that all kinds share, and these."""
        return Attribution(**{field.name: getattr(self, field.name) for field in attrs.fields(Attribution)} | changes)

    def _with_named_features(self) -> "Attribution":
        """The result in the form in which its features are ranked."""
        return self

    @property
    def residual(self) -> np.ndarray:
        """(rows, outputs): what the attributions leave unexplained."""
        return self.predictions - self.base_values - self.flat_values.sum(axis=1, dtype=float)

    def names(self, row: int) -> list[Any]:
        """What one row's features are called: the columns, the words, or their positions."""
        if self.feature_names is not None:
            return list(self.feature_names)
        return [str(list(index)) for index in np.ndindex(self.values.shape[1:-1])]

    @property
    def has_features_by_row(self) -> bool:
        """Whether `names` differ from row to row."""
        return False

    @property
    def has_names(self) -> bool:
        """Whether `names` says more than a position."""
        return bool(self.feature_names)

    def importance(self, by: Any = None, *, output: Any = None) -> Importance:
        """The mean size of each feature's values, with its standard error over the rows.

        Args:
            by: A feature, or a label for each row, to get a column for each cohort. A number with many values is cut
                at its quartiles.
            output: One class or output. By default each has a column; with `by`, their sizes are added up.
        """
        return rankings.importance(self._with_named_features(), by, output)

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
        if not isinstance(other, Attribution):
            raise OptionError(f"compare takes another Attribution, not a {type(other).__name__}.")
        return rankings.comparison(self._with_named_features(), other._with_named_features())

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
        named = self._with_named_features()
        columns = reasons.strongest(named, count, outcome, against, wording or {})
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
        return draw(
            "pellucid.results.attribution.plots.choice:plot", self, rows, kind, top, output, feature, color, by, ax
        )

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
        warning = "" if self.converged is None or self.converged[row] else f" ({self._failure[0]})"
        is_named = len(self) > 1 or "index" not in self._id_levels()
        which = f"{self.row_name(row)}, " if is_named else ""
        if gap := self.detail("gaps", row):
            return f"{which}not explained: {gap}"
        subject = f" ({self.detail('subjects', row)!r})" if self.detail("subjects", row) else ""
        return f"{which}{self.scale(output, row)}{subject}: {self._change(row, output)}{warning}"

    def _change(self, row: int, output: int) -> str:
        base, prediction = (format_value(ends[row, output].item()) for ends in (self.base_values, self.predictions))
        return f"from {base} to {prediction}"

    @property
    def _failure(self) -> tuple[str, str]:
        """What a row is, and what some rows did, that failed the method's check."""
        return "not converged", "did not converge"

    def detail(self, name: str, row: int) -> Any:
        """One row's entry of a detail in `info`, or None if the result has no such detail."""
        return self.info[name][row] if name in self.info else None

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that package's plots. With one output it has no output axis, as they expect."""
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
        warning = f"; {failed - gaps} {self._failure[1]}" if failed > gaps else ""
        warning += f"; {gaps} not explained" if gaps else ""
        how = f": {self.info['summary']}" if "summary" in self.info else ""
        return f"Attributions of the {self.space} for {format_rows(len(self))}{how}{warning}"

    def frame_columns(self) -> dict[str, list[Any]]:
        return tables.long(self)

    def row_records(self) -> list[dict[str, Any]]:
        return tables.records(self)

    def printed_columns(self) -> dict[str, list[Any]]:
        if len(self) > _LISTED_ROWS and self._with_named_features().feature_names:
            return tables.ranking(self.importance())
        return tables.largest_values(self, _SHOWN_ROWS)
