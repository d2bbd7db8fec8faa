"""Tree SHAP for one chunk of rows, checked against the model's own output."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter, ModelError
from pellucid.adapters import Trees, answers
from pellucid.data import Table, batches
from pellucid_shap.ensemble import Ensemble
from pellucid_shap.output_spaces import OutputSpace

_MAX_SLOPES = 2**20  # Held at once, for pairs of a row and a background row.


class Chunk(NamedTuple):
    batch: Any
    y: np.ndarray | None
    shifts: np.ndarray | None  # (rows, raw outputs): added to a row's raw output, and to the background's for it.


class Solution(NamedTuple):
    credit: np.ndarray  # In the form of `Ensemble`.
    offset_credit: np.ndarray  # (rows, offset columns, outputs)
    base: np.ndarray
    predictions: np.ndarray


class Routed(NamedTuple):
    """Some rows as the trees see them."""

    decisions: np.ndarray
    raw: Any  # The model's own raw output; None unless it was asked for.
    offsets: np.ndarray  # (rows, offset columns), of which a model may have none.

    @classmethod
    def of(cls, adapter: Adapter, trees: Trees, batch: Any, ask: bool) -> Self:
        batch = batches.aligned(batch, adapter.feature_names, adapter.width)
        rows = batches.length(batch)
        with adapter.sending(rows if ask else 0):
            raw = answers.numbers(trees.raw_output(batch), rows) if ask else None
            return cls(trees.decide(batch), raw, trees.offset.values(batch) if trees.offset else np.empty((rows, 0)))


class RoutedBackground(NamedTuple):
    """The background as the trees see it."""

    decisions: np.ndarray
    raw: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, adapter: Adapter, trees: Trees, table: Table, weights: np.ndarray) -> Self:
        parts = batches.slices(table.rows, trees.rows_at_once)
        routed = [Routed.of(adapter, trees, table.mix(np.arange(part.start, part.stop), 1), ask=True) for part in parts]
        decisions, raw, offsets = zip(*routed, strict=True)
        return cls(np.hstack(decisions), np.vstack(raw), np.vstack(offsets), weights)


@attrs.frozen(eq=False)
class Solver:
    ensemble: Ensemble
    space: OutputSpace
    reference: RoutedBackground | None
    pairs: bool
    check: bool

    def __call__(self, adapter: Adapter, chunk: Chunk) -> Solution:
        trees = self.ensemble.trees
        on_raw_scale = self.space.kind == "raw"
        routed = Routed.of(adapter, trees, chunk.batch, ask=self.check or not on_raw_scale)
        if chunk.shifts is not None and routed.raw is not None:
            routed = routed._replace(raw=routed.raw + chunk.shifts)
        if on_raw_scale:
            credit, offset_credit, base = self._raw(routed, chunk)
            slack = trees.tolerance
        else:
            credit, offset_credit, base, steepest = self._rescaled(routed, chunk)
            slack = trees.tolerance * steepest + 1e-9 * np.abs(base).max()
        total = base + credit[..., 0].sum(axis=2) + offset_credit.sum(axis=1)
        if routed.raw is None:
            return Solution(credit, offset_credit, base, total)
        predictions = self.space.apply(routed.raw[:, None], chunk.y)[:, 0]
        if self.check and (gap := np.abs(total - predictions).max()) > slack:
            raise ModelError(
                f"The values miss the model's own {self.space.name} by {gap:.3g}. If its trees were edited in place, "
                "make a new explainer. Otherwise they were misread: please report this, and use kernel-shap meanwhile."
            )
        return Solution(credit, offset_credit, base, predictions)

    def _raw(self, routed: Routed, chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The credits of the trees and of the offset columns, and the base values."""
        ensemble = self.ensemble
        reference = self.reference
        rows = len(routed.offsets)
        if reference is None:
            credit = ensemble.path_dependent(routed.decisions, rows, self.pairs)
            base, offset_changes = ensemble.expected, routed.offsets
        else:
            credit = ensemble.interventional(routed.decisions, rows, reference.decisions, reference.weights, self.pairs)
            base = reference.weights @ reference.raw
            offset_changes = routed.offsets - reference.weights @ reference.offsets
        offset_credit = offset_changes[:, :, None] * np.eye(offset_changes.shape[1], len(base))
        return credit, offset_credit, base if chunk.shifts is None else base + chunk.shifts

    def _rescaled(self, routed: Routed, chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """The same on another scale, and the steepest slope, by which the raw output's rounding grows."""
        reference = self.reference
        assert reference is not None
        credits = []
        offset_credits = []
        bases = []
        steepest = 0.0
        size = max(1, _MAX_SLOPES // (reference.raw.size * routed.raw.shape[1]))
        for part in batches.slices(len(routed.raw), size):
            rows = part.stop - part.start
            y = None if chunk.y is None else chunk.y[part]
            others = reference.raw[None] if chunk.shifts is None else reference.raw + chunk.shifts[part, None]
            slopes = self.space.slopes(routed.raw[part], others, y) * reference.weights[:, None, None]
            weights = np.moveaxis(slopes, 1, 3)
            credits.append(
                self.ensemble.walk(routed.decisions, part.start, rows, reference.decisions, weights, self.pairs)
            )
            offset_changes = routed.offsets[part, None] - reference.offsets
            offset_slopes = slopes[:, :, : offset_changes.shape[2]]
            offset_credits.append((offset_changes[..., None] * offset_slopes).sum(axis=1))
            base = reference.weights @ self.space.apply(others, y)
            bases.append(np.broadcast_to(base, (rows, base.shape[1])))
            steepest = max(steepest, np.abs(slopes).sum(axis=(1, 2)).max())
        return np.concatenate(credits), np.concatenate(offset_credits), np.concatenate(bases), steepest
