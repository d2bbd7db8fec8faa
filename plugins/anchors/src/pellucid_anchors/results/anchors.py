"""Rules under which a prediction stays the same."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np

from pellucid import Adapter, DataError, OptionError, RowResults, options
from pellucid.data import Column, ImageLayout, Table, as_floats, level_key, microseconds
from pellucid.plots import draw
from pellucid.toolkit import Rows, chosen_rows, format_exact, format_rows, format_value, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_anchors.results.plots"
_FEW_ROWS = 10  # A rule that covers fewer fitted rows than this says so.
_CLOSE_BOUNDS = 0.05  # A range this narrow, as a share of its ends, is printed with all digits.


@attrs.frozen(kw_only=True, repr=False)
class Condition:
    """One part of a rule. `kind` says which of the other fields count.

    Attributes:
        kind: "range", "equal" or "missing" for a table; "word" for a text; "segment" for an image.
        text: The condition in words.
        feature: The column's name, if the table has names.
        position: The column's position among the model's.
        value: The category that the feature equals, the word, or the number of the segment that is shown.
        low: A range holds the values above this. None is no bound.
        high: A range holds the values up to and including this. None is no bound.
        start: Where the word begins in the text.
        end: Where it ends.
    """

    kind: str
    text: str
    feature: Any = None
    position: int | None = None
    value: Any = None
    low: Any = None
    high: Any = None
    start: int | None = None
    end: int | None = None

    def __repr__(self) -> str:
        return self.text

    def met(self, column: Column) -> np.ndarray:
        """(rows,): where a column meets the condition."""
        levels = column.levels
        if self.kind != "range":
            inside = np.array([self.kind == "equal" and level_key(level) == self.value for level in levels], bool)
        elif column.kind == "category" and len(levels):
            raise DataError(
                f"The rule takes {self.feature!r} for numbers or dates, and this data has categories there."
            )
        else:
            inside = np.ones(len(levels), bool)
            values = levels.astype(object) if levels.dtype.kind in "iu" else as_floats(levels)  # Exact at any size.
            for bound, test in ((self.low, np.greater), (self.high, np.less_equal)):
                if bound is not None and len(levels):
                    inside &= test(values, _limit(bound, levels.dtype))
        return np.append(inside, self.kind == "missing")[column.codes]


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Anchor:
    """The rule for one row. It `holds` if `precision_lower`, found on fresh samples, meets the threshold.

    Attributes:
        conditions: The parts of the rule, the most telling first.
        prediction: The model's answer, which the rule keeps.
        within: For regression, the range in which the prediction stays.
        precision: The share of fresh samples under the rule that kept the prediction.
        precision_lower: A lower bound on the true share, at the confidence 1 - `delta`.
        samples: The number of those fresh samples.
        coverage: The share of fitted rows that meet the rule; for a text or an image, the share of samples that would.
        holds: Whether the rule was confirmed.
        reason: Why it does not hold.
        cut_short: Whether `max_seconds` ended the search.
        precisions: The precision with none of the conditions, and then after each.
        coverages: The coverage, in the same way.
        examples: Samples that meet the rule and keep the prediction, in the input's form.
        counterexamples: Samples that meet it and lose the prediction.
        support: For a table, the number of fitted rows that the rule covers.
        data_precision: The share of those rows with this prediction.
        text: The text that was explained.
        image: The image that was explained.
        segments: (height, width): the number of each pixel's segment.
        layout: For images, their size and where their channels are.
        hidden_by: The blank that stood in for a word, or in words what a hidden segment showed, if that was chosen.
    """

    conditions: tuple[Condition, ...]
    prediction: Any
    within: tuple[float, float] | None = None
    precision: float
    precision_lower: float
    samples: int
    coverage: float
    holds: bool
    reason: str | None = None
    cut_short: bool = False
    precisions: np.ndarray
    coverages: np.ndarray
    examples: Any
    counterexamples: Any
    support: int | None = None
    data_precision: float | None = None
    text: str | None = None
    image: np.ndarray | None = None
    segments: np.ndarray | None = None
    layout: ImageLayout | None = None
    hidden_by: str | None = None

    def covers(self, X: Any) -> np.ndarray:
        """(rows,): which rows of a table meet every condition."""
        if self.support is None:
            raise OptionError("Only a rule for a table covers rows. See conditions, or an image's mask.")
        table = Table.of(X, Adapter(None))
        covered = np.ones(table.rows, bool)
        for condition in self.conditions:
            by_name = table.named and condition.feature is not None
            position = table.position(condition.feature if by_name else condition.position)
            covered &= condition.met(table.column(position))
        return covered

    @property
    def mask(self) -> np.ndarray | None:
        """(height, width): the pixels of the rule's segments."""
        if self.segments is None:
            return None
        return np.isin(self.segments, [condition.value for condition in self.conditions])

    @property
    def masked(self) -> np.ndarray | None:
        """The image, with zeros outside the mask."""
        if self.image is None or self.layout is None:
            return None
        return self.layout.from_first(self.layout.to_first(self.image[None]) * self.mask)[0]

    @property
    def rule(self) -> str:
        """The conditions in words."""
        parts = [str(condition) for condition in self.conditions]
        if not parts or self.support is not None:
            return " and ".join(parts)
        if self.text is not None:
            return f"the text keeps {' and '.join(parts)}"
        numbers = ", ".join(str(condition.value) for condition in self.conditions)
        return f"the image shows segments {numbers}" if len(parts) > 1 else f"the image shows segment {numbers}"

    @property
    def outcome(self) -> str:
        if self.within is None:
            return str(self.prediction)
        show = format_value if np.ptp(self.within) > _CLOSE_BOUNDS * np.abs(self.within).min() else format_exact
        return " to ".join(map(show, self.within))

    @property
    def bound(self) -> str:
        """`precision_lower` in words, rounded down."""
        return f"at least {math.floor(self.precision_lower * 1000) / 10}%"

    def __repr__(self) -> str:
        if np.isnan(self.precision):
            return f"No rule was found: {self.reason}."
        if self.conditions:
            start = f"If {self.rule}"
        elif self.support is not None:
            start = "With no condition at all"
        else:
            start = f"With no condition at all, and with {'words' if self.text else 'segments'} hidden at random"
        claim = f"{start}, the model predicts {self.outcome} in {self.precision:.1%} of cases"
        if not self.holds:
            return f"{claim}. This rule does not hold: {self.reason}."
        sentence = f"{claim} ({self.bound})."
        if not self.conditions and self.support is None:
            return f"{sentence} Its evidence is spread widely, or it says so of what is hidden too, or of anything."
        if self.support is not None and self.support < _FEW_ROWS:
            return f"{sentence} It covers only {self.support} of the fitted rows, so this rests on made-up ones."
        if self.support:
            covered = f"{self.coverage:.1%} of the fitted rows ({self.support:,})"
            return f"{sentence} It covers {covered}, of which {self.data_precision:.1%} get that prediction."
        return sentence


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Anchors(RowResults[Anchor]):
    """An `Anchor` for each row.

    Attributes:
        rows: The `Anchor` of each row, which `result[i]` gives too.
    """

    has_one_line_a_row: ClassVar[bool] = True

    @property
    def holds(self) -> np.ndarray:
        """(rows,): whether each row's rule was confirmed."""
        return np.array([row.holds for row in self.rows])

    def with_gaps(self, reasons: Mapping[int, str], texts: Sequence[str]) -> Self:
        rows = list(self.rows)
        for row, reason in reasons.items():
            unknown: dict[str, Any] = dict.fromkeys(("precision", "precision_lower", "coverage"), math.nan)
            unknown |= dict.fromkeys(("precisions", "coverages"), np.array([math.nan]))
            unknown |= {"conditions": (), "prediction": None, "samples": 0, "examples": [], "counterexamples": []}
            rows[row] = Anchor(**unknown, holds=False, reason=reason.removesuffix("."), text=texts[row])
        return attrs.evolve(self, rows=tuple(rows))

    def plot(self, rows: Rows = 4, *, kind: str | None = None, ax: Any = None) -> "Figure":
        """Texts with their words marked, or images with their masks. `rows`: how many, or which.

        For tables, and with `kind="steps"`: precision and coverage as the conditions are added.
        """
        (options.one_of("steps") | options.none).verify("kind", kind)
        chosen = [self.rows[row] for row in chosen_rows(rows, len(self))]
        if kind is None and self.rows[0].text is not None:
            return draw(f"{_PLOTS}:plot_texts", chosen, ax)
        if kind is None and self.rows[0].image is not None:
            return draw(f"{_PLOTS}:plot_images", chosen, ax)
        return draw(f"{_PLOTS}:plot_steps", chosen, self.info.options.get("threshold"), ax)

    def headline(self) -> str:
        return f"Anchors: a rule holds for {self.holds.sum()} of {format_rows(len(self))}"

    def frame_columns(self) -> dict[str, list[Any]]:
        fields = ["rule", "prediction", "within", "holds", "precision", "precision_lower", "coverage"]
        fields += ["support", "data_precision", "reason"]
        lines = [(number, *(getattr(row, field) for field in fields)) for number, row in enumerate(self)]
        columns = to_columns(["row", *fields], lines)
        return {
            name: values
            for name, values in columns.items()
            if name == "reason" or values.count(None) < max(1, len(values))
        }

    def printed_columns(self) -> dict[str, list[Any]]:
        return {"row": list(range(len(self))), "anchor": list(map(repr, self))}


def _limit(bound: Any, dtype: np.dtype[Any]) -> Any:
    """A rule's bound, in the precision of the column that it is compared with."""
    if dtype.kind in "mM":
        return microseconds(bound, dtype.kind)
    return float(dtype.type(bound)) if dtype.kind == "f" else bound
