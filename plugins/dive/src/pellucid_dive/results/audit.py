"""What a classifier leans on, over many images."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import attrs

import pellucid
from pellucid import NetworkAdapter, Result
from pellucid.data import ImageLayout
from pellucid.plots import draw
from pellucid.toolkit import html_table, text_table, to_columns
from pellucid_dive.results.direction import Direction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_dive.results.audit_plots"
_LINE = 110  # Characters in a printed line.
_TESTED_COLUMNS = ["kind", "target", "flip_rate", "flip_interval", "control_rate", "control_interval", "area"]


@attrs.frozen(eq=False, kw_only=True)
class Shift:
    """How far an attribute moves, on average, when the model is moved towards `target`.

    In an audit of images the attribute is changed alone, and the fields from `effect` on say what the model did. In a
    summary of counterfactuals they are None.

    Attributes:
        attribute: Its name.
        target: The class that the model is moved towards.
        mean: The mean shift, without `drift`.
        low: The low end of the mean's interval.
        high: Its high end.
        drift: The shift that all targets share.
        size: The mean, in standard deviations of the attribute over the originals.
        ignored: The mean shift by edits to which the model does not respond. If it is clearly larger, the attribute may
            only come along.
        images: How many images it was measured on.
        notable: Whether the model is found to lean on the attribute.
        effect: How much that shift of the attribute raises the target's probability, on average.
        effect_interval: Its interval.
        control_effect: The same for a control, which changes as much in the same place.
    """

    attribute: str
    target: Any
    mean: float
    low: float
    high: float
    drift: float
    size: float
    ignored: float = 0.0
    images: int
    notable: bool
    effect: float | None = None
    effect_interval: tuple[float, float] | None = None
    control_effect: float | None = None


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Audit(Result):
    """Recurring directions, the most telling first, and the shifts of attributes, the notable ones first.

    Attributes:
        directions: The changes that flip the model for many images.
        shifts: How each attribute moves for each target.
        images: How many images were audited.
        found: How many of them were flipped.
        layout: Their size, and where their channels are.
        value_range: The values drawn as black and white, or one pair for each channel.
        held_out: How many were kept back to test the directions.
        notes: What the audit could not look into.
        edits: For the name of each of the user's own edits, what it does.
    """

    directions: tuple[Direction, ...]
    shifts: tuple[Shift, ...]
    images: int
    found: int
    layout: ImageLayout
    value_range: tuple[Any, Any]
    held_out: int = 0
    notes: tuple[str, ...] = ()
    edits: dict[Any, Direction] = attrs.Factory(dict)

    @property
    def leans_on(self) -> list[str]:
        """The attributes that the model responds to, the strongest first."""
        return list(dict.fromkeys(shift.attribute for shift in self.shifts if shift.notable))

    @property
    def shortcuts(self) -> list[Direction]:
        """The directions for which there is evidence that they are no part of the subject."""
        return [direction for direction in self if direction.is_shortcut]

    def with_model(self, model: Any) -> Self:
        """Give the directions the audited model, which `carriers` needs."""
        adapter = NetworkAdapter.of(pellucid.adapt(model))
        for direction in self.numbered().values():
            direction.code["model"] = adapter
        return self

    def numbered(self) -> dict[int, Direction]:
        """The directions and then the user's edits, counted from 1 as they are printed."""
        return dict(enumerate([*self, *self.edits.values()], 1))

    def __iter__(self) -> Iterator[Direction]:
        return iter(self.directions)

    def __getitem__(self, rank: int) -> Direction:
        return self.directions[rank]

    def plot(self, *, ax: Any = None) -> "Figure":
        """For each direction a strip of before, after and difference; below, the attributes' shifts."""
        return draw(f"{_PLOTS}:plot_audit", self, ax)

    def verdict(self) -> str:
        """What was audited and what came of it, in a few sentences."""
        if self.held_out:
            sentences = [f"Audit of {self.images} images, with {self.held_out} of them held out for testing."]
        else:
            sentences = [f"Audit of {self.images} images, {self.found} of them flipped."]
        if ranks := [str(rank) for rank, direction in enumerate(self, 1) if direction.is_shortcut]:
            listed = " and ".join(ranks)
            sentences.append(f"There is evidence of a shortcut in direction{'s' * (len(ranks) > 1)} {listed}.")
        elif self.directions and self.held_out:
            sentences.append("Every model has directions: judge from plot() whether these should matter.")
        if not self.directions:
            outcome = "No direction was found" if self.leans_on else "Nothing was found"
            sentences.append(f"{outcome}: no recurring change flips more images than chance would.")
        if self.shifts:
            sentences.append(f"The model leans on: {', '.join(self.leans_on) or 'none of the attributes'}.")
        return " ".join([*sentences, *self.notes])

    def headline(self) -> str:
        return self.verdict()

    def frame_columns(self) -> dict[str, list[Any]]:
        lines = [(rank, d.share, len(d.rows), ", ".join(d.attributes)) for rank, d in self.numbered().items()]
        columns = to_columns(["direction", "share", "images", "attributes"], lines)
        if self.held_out:
            for name in [*_TESTED_COLUMNS, "is_shortcut"]:
                columns[name] = [getattr(direction, name) for direction in self.numbered().values()]
            columns["sentence"] = [direction.sentence() for direction in self.numbered().values()]
        return columns

    def _shift_columns(self) -> dict[str, list[Any]]:
        has_effects = self.shifts[0].effect is not None
        names = ["effect", "control_effect"] if has_effects else ["low", "high", "drift", "ignored"]
        names = ["attribute", "target", "mean", "size", *names, "images", "notable"]
        return {name: [getattr(shift, name) for shift in self.shifts] for name in names}

    def __repr__(self) -> str:
        lines = [textwrap.fill(self.verdict(), _LINE)]
        for rank, direction in self.numbered().items():
            lines.append(textwrap.fill(f"{rank}. {direction.sentence()}", _LINE, subsequent_indent="   "))
        if self.shifts:
            lines += ["", text_table(self._shift_columns(), 20)]
        return "\n".join([*lines, f"({self._cost()})"])

    def printed_columns(self) -> dict[str, list[Any]]:
        lines = [(rank, direction.sentence()) for rank, direction in self.numbered().items()]
        return to_columns(["direction", "finding"], lines)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (html_table(self._shift_columns(), 20) if self.shifts else "")
