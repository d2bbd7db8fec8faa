"""What a classifier leans on, over many images."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid import Result
from pellucid.data import ImageLayout
from pellucid.plots import draw
from pellucid.toolkit import html_table, text_table, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_dive.results.audit_plots"
_LINE = 110  # Characters in a printed line.


@attrs.frozen(eq=False, kw_only=True)
class Shift:
    """How far an attribute moves, on average, when the model is made to say `target`.

    Attributes:
        attribute: Its name.
        target: The class that the model is made to say.
        mean: The mean shift, without `drift`.
        low: The low end of the mean's interval.
        high: Its high end.
        drift: The shift that all targets share.
        size: The mean, in standard deviations of the attribute over the originals.
        ignored: The mean shift by edits to which the model does not respond. If it is clearly larger, the attribute may
            only come along.
        images: How many images it was measured on.
        notable: Whether the model is found to lean on the attribute.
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


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Direction:
    """One kind of change that flips the model for many images.

    The fields from `description` on belong to a change that was tested on held-out images, and are otherwise None.

    Attributes:
        share: The share of all audited images that it flips.
        rows: Those images.
        vector: The change in the generator's latent space; empty without a generator.
        before: A few of those images.
        after: What the change makes of them.
        flips: For each of these, the model's class before and after.
        attributes: Those that the model leans on and that shift along it, the largest shift first.
        description: The change in words.
        kind: What sort of change it is, such as a patch or a colour.
        target: The class that it leads to.
        tested: The held-out images, to none of which the model gave the target before.
        flip_rate: The share of them that get the target.
        flip_interval: The interval of that share.
        control_rate: The same share, for changes of equal size that take nothing from the target class.
        control_interval: Its interval.
        area: The share of an image's pixels that change.
        size: The root mean square of the change, as a share of the value range.
    """

    share: float
    rows: np.ndarray
    vector: np.ndarray
    before: np.ndarray
    after: np.ndarray
    flips: tuple[tuple[Any, Any], ...]
    attributes: tuple[str, ...]
    description: str | None = None
    kind: str | None = None
    target: Any = None
    tested: np.ndarray | None = None
    flip_rate: float | None = None
    flip_interval: tuple[float, float] | None = None
    control_rate: float | None = None
    control_interval: tuple[float, float] | None = None
    area: float | None = None
    size: float | None = None

    def sentence(self) -> str:
        """The finding in words."""
        moved = f" It moves {', '.join(self.attributes)}." if self.attributes else ""
        if self.tested is None or self.flip_interval is None or self.area is None:
            return f"This change recurs in the counterfactuals of {self.share:.0%} of the images.{moved}"
        low, high = self.flip_interval
        area = f"{self.area:.0%}" if self.area >= 0.01 else "under 1%"
        target = repr(self.target) if isinstance(self.target, str) else f"class {self.target}"
        return (
            f"{self.description} makes the model say {target} for {self.flip_rate:.0%} ({low:.0%} to "
            f"{high:.0%}) of {len(self.tested)} other images; a control of equal size does so for "
            f"{self.control_rate:.0%}. It touches {area} of the image.{moved}"
        )

    def __repr__(self) -> str:
        return self.sentence()


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Audit(Result):
    """Recurring directions, the most telling first, and the shifts of attributes, the largest first.

    Attributes:
        directions: The changes that flip the model for many images.
        shifts: How each attribute moves for each target.
        images: How many images were audited.
        found: How many of them were flipped.
        layout: Their size, and where their channels are.
        value_range: The values drawn as black and white, or one pair for each channel.
        held_out: How many were kept back to test the directions.
        notes: What the audit could not look into.
    """

    directions: tuple[Direction, ...]
    shifts: tuple[Shift, ...]
    images: int
    found: int
    layout: ImageLayout
    value_range: tuple[Any, Any]
    held_out: int = 0
    notes: tuple[str, ...] = ()

    @property
    def leans_on(self) -> list[str]:
        """The attributes that the model responds to, the largest shift first."""
        return list(dict.fromkeys(shift.attribute for shift in self.shifts if shift.notable))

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
        if self.directions and self.held_out:
            sentences.append("Every model has directions: judge from plot() whether these should matter.")
        if not self.directions:
            outcome = "No direction was found" if self.leans_on else "Nothing was found"
            sentences.append(f"{outcome}: no recurring change is both strong and small.")
        if self.shifts:
            sentences.append(f"The model leans on: {', '.join(self.leans_on) or 'none of the attributes'}.")
        return " ".join([*sentences, *self.notes])

    def headline(self) -> str:
        return self.verdict()

    def frame_columns(self) -> dict[str, list[Any]]:
        lines = [(rank, d.share, len(d.rows), ", ".join(d.attributes)) for rank, d in enumerate(self, 1)]
        columns = to_columns(["direction", "share", "images", "attributes"], lines)
        if self.held_out:
            for name in ("kind", "target", "flip_rate", "flip_interval", "control_rate", "control_interval", "area"):
                columns[name] = [getattr(direction, name) for direction in self]
            columns["sentence"] = [direction.sentence() for direction in self]
        return columns

    def _shift_columns(self) -> dict[str, list[Any]]:
        return to_columns(list(attrs.fields_dict(Shift)), [attrs.astuple(shift) for shift in self.shifts])

    def __repr__(self) -> str:
        lines = [textwrap.fill(self.verdict(), _LINE)]
        for rank, direction in enumerate(self, 1):
            lines.append(textwrap.fill(f"{rank}. {direction.sentence()}", _LINE, subsequent_indent="   "))
        if self.shifts:
            lines += ["", text_table(self._shift_columns(), 20)]
        return "\n".join([*lines, f"({self._cost()})"])

    def printed_columns(self) -> dict[str, list[Any]]:
        lines = [(rank, direction.sentence()) for rank, direction in enumerate(self, 1)]
        return to_columns(["direction", "finding"], lines)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (html_table(self._shift_columns(), 20) if self.shifts else "")
