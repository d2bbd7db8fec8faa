"""What a classifier leans on, over many images."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid.data.images import ImageLayout
from pellucid.results.base import Result, transposed
from pellucid.storage.codec import record
from pellucid.text import html_table, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record
@attrs.frozen(eq=False, kw_only=True)
class Shift:
    """How far an attribute moves, on average, when the model is made to say `target`.

    The mean leaves out `drift`, the shift that all targets share; `low` and `high` bound it. `size` is the mean in
    standard deviations of the attribute over the originals.
    """

    attribute: str
    target: Any
    mean: float
    low: float
    high: float
    drift: float
    size: float
    images: int
    notable: bool


@record
@attrs.frozen(eq=False, kw_only=True)
class Direction:
    """One kind of change that flips the model for many images, made one way or its reverse."""

    share: float  # Of all images audited.
    rows: np.ndarray  # The images that it flips, the most typical first.
    vector: np.ndarray  # In the generator's latent space.
    before: np.ndarray  # A few typical images, and their counterfactuals.
    after: np.ndarray
    flips: tuple[tuple[Any, Any], ...]  # For each of those, the model's class before and after.
    attributes: tuple[str, ...]  # Those that shift notably along it, the largest shift first.


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Audit(Result):
    """Recurring directions, the commonest first, and the shifts of attributes, the largest first."""

    directions: tuple[Direction, ...]
    shifts: tuple[Shift, ...]
    images: int
    found: int
    layout: ImageLayout
    value_range: tuple[Any, Any]

    @property
    def leans_on(self) -> list[str]:
        """The attributes that shift notably, the largest shift first."""
        return list(dict.fromkeys(shift.attribute for shift in self.shifts if shift.notable))

    def __iter__(self) -> Iterator[Direction]:
        return iter(self.directions)

    def __getitem__(self, rank: int) -> Direction:
        return self.directions[rank]

    def plot(self) -> "Figure":
        """For each direction a strip of before, after and difference; below, the attributes' shifts."""
        from pellucid.plots.audit import plot_audit

        return plot_audit(self)

    def _headline(self) -> str:
        verdict = f" The model leans on: {', '.join(self.leans_on) or 'none of the attributes'}." if self.shifts else ""
        return f"Audit of {self.images} images, {self.found} of them flipped.{verdict}"

    def _columns(self) -> dict[str, list[Any]]:
        lines = [(rank, d.share, len(d.rows), ", ".join(d.attributes)) for rank, d in enumerate(self, 1)]
        return transposed(["direction", "share", "images", "attributes"], lines)

    def _shift_columns(self) -> dict[str, list[Any]]:
        return transposed(list(attrs.fields_dict(Shift)), [attrs.astuple(shift) for shift in self.shifts])

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n\n{text_table(self._shift_columns(), 20)}" if self.shifts else "")

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (html_table(self._shift_columns(), 20) if self.shifts else "")
