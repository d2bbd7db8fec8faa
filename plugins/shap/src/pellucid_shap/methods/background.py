"""What the methods share: a background from `fit`, which can be saved."""

import math
from typing import Any, Self

import attrs
import numpy as np

from pellucid import TableExplainer, options
from pellucid.data import Background, Table

# These keep the clustering under a second or so. It only chooses representative rows, and need not converge.
_MAX_CLUSTERED = 20_000
_MAX_LEVELS = 20  # The commonest categories of a column.
_ROUNDS = 15


@attrs.frozen(eq=False)
class FittedRows:
    """The background of a table, or of sequences that were flattened to one."""

    background: Background
    rows: int | None  # How many were fitted, of which the background may keep only some. Not every file says.
    sequence_shape: tuple[int, ...] | None = None


@attrs.frozen(eq=False)
class FittedImages:
    mean: np.ndarray


@attrs.frozen(eq=False, kw_only=True)
class BackgroundMethod(TableExplainer):
    """A method that leaves a feature out by giving it the values of background rows."""

    fitted: FittedRows | FittedImages | None = attrs.field(init=False, default=None, repr=False)

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, categorical: Any = None) -> Self:
        """Take the background: the rows whose values stand in for a feature that is left out.

        Args:
            X: The rows.
            sample_weight: A weight for each of them. By default they count alike.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        background = Background.of(Table.of(X, self.adapter, categorical), sample_weight)
        kept = self._kept(background)
        super().fit(X, categorical=categorical)
        return self.keep(FittedRows(kept, background.table.rows))

    @property
    def background(self) -> Background | None:
        return self.fitted.background if isinstance(self.fitted, FittedRows) else None

    def _kept(self, background: Background) -> Background:
        return background

    def dump(self) -> dict[str, Any]:
        if isinstance(self.fitted, FittedImages):
            return {"mean_image": self.fitted.mean}
        if self.fitted is None:
            return {}
        return super().dump() | {
            "background": self.fitted.background.dump(),
            "fitted_rows": self.fitted.rows,
            "sequence_shape": self.fitted.sequence_shape,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        rest = dict(saved)
        if "mean_image" in rest:
            self.keep(FittedImages(rest.pop("mean_image")))
        elif "background" in rest:
            background = Background.restore(rest.pop("background"))
            self.keep(FittedRows(background, rest.pop("fitted_rows", None), rest.pop("sequence_shape", None)))
        super().restore(rest)


@attrs.frozen(eq=False, kw_only=True, slots=False)  # A class can have only one base that adds slots.
class SummarisingMethod(BackgroundMethod):
    """One that can keep just some rows of the background.

    Args:
        background_size: Use only this many rows of the background. By default all are used.
        summary: "kmeans" draws a row from each cluster, with the cluster's weight; "sample" draws rows.
    """

    background_size: int | None = attrs.field(default=None, validator=options.whole(1) | options.none)
    summary: str = attrs.field(default="kmeans", validator=options.one_of("kmeans", "sample"))

    def _kept(self, background: Background) -> Background:
        size = self._kept_size(background)
        if size >= background.table.rows:
            return background
        choose = _clustered if self.summary == "kmeans" else _sampled
        weights = choose(background, int(size), np.random.default_rng(self.seed))
        return Background.of(background.table, weights)

    def _kept_size(self, background: Background) -> float:
        return self.background_size or math.inf


def _sampled(background: Background, size: int, rng: np.random.Generator) -> np.ndarray:
    """New weights for the rows. Evenly spaced draws along a shuffled order take each by its weight."""
    order = rng.permutation(background.table.rows)
    drawn = np.searchsorted(background.weights[order].cumsum(), (np.arange(size) + rng.random()) / size)
    return np.bincount(order[drawn.clip(max=len(order) - 1)], minlength=len(order))


def _clustered(background: Background, size: int, rng: np.random.Generator) -> np.ndarray:
    """New weights for the rows. Each cluster's is given to a row drawn from it. Central rows would lack rare values."""
    from scipy.cluster import vq  # Slow to import, and rarely needed.

    table = background.table
    parts = []
    rows = np.arange(table.rows)
    weights = background.weights
    if table.rows > max(_MAX_CLUSTERED, size):
        weights = _sampled(background, max(_MAX_CLUSTERED, size), rng)
        rows = np.flatnonzero(weights)
        weights = weights[weights > 0]
    for column in map(table.take(rows).column, range(len(table.names))):
        counts = column.counts
        if column.kind == "category":
            parts.append(column.codes[:, None] == np.argsort(-counts, kind="stable")[:_MAX_LEVELS])
        else:  # Ranks, so that neither units nor outliers decide.
            parts.append(2 * ((counts.cumsum() - counts / 2) / len(rows))[column.codes, None])
    points = np.hstack(parts, dtype=np.float32)
    centres = points[rng.choice(len(rows), min(size, len(rows)), replace=False, p=weights / weights.sum())]
    for _ in range(_ROUNDS):
        nearest = vq.vq(points, centres)[0]
        sums = np.zeros_like(centres)
        mass = np.bincount(nearest, weights, len(centres))
        np.add.at(sums, nearest, points * weights[:, None].astype(np.float32))
        centres[mass > 0] = sums[mass > 0] / mass[mass > 0, None]
    order = np.lexsort((rng.exponential(size=len(rows)) / weights, nearest))  # The first of a race is drawn by weight.
    clusters, firsts = np.unique(nearest[order], return_index=True)
    return np.bincount(rows[order[firsts]], mass[clusters], table.rows)
