"""Exact Shapley values of tree ensembles (Lundberg et al., 2020)."""

import functools
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter, Attribution, ModelError, NotFittedError, OptionError, options
from pellucid.adapters import answers
from pellucid.adapters.trees import Trees
from pellucid.data import Table, batches
from pellucid_shap.ensemble import Ensemble
from pellucid_shap.reference import BackgroundMethod
from pellucid_shap.spaces import Space

_MOST_NUMBERS = 2**29  # In a result: 4 GiB.
_CHUNK_NUMBERS = 2**22


class _Reference(NamedTuple):
    """The background as the trees see it."""

    decisions: np.ndarray
    raw: np.ndarray
    weights: np.ndarray


@attrs.frozen(eq=False, kw_only=True)
class TreeShap(BackgroundMethod):
    """Path-dependent without `fit`, and interventional over the background after `fit(background)`.

    Args:
        space: "raw" (a booster's margin, a forest's mean of trees), "probability" or "loss".
        interactions: Also compute the values of all pairs.
        trees: Use only this many boosting rounds, or members of a forest.
        check: Compare the sums with the model's own prediction, and raise if they differ.
    """

    space: str = attrs.field(default="raw", validator=options.one_of("raw", "probability", "loss"))
    interactions: bool = attrs.field(default=False, validator=options.flag)
    trees: int | None = attrs.field(default=None, validator=options.whole(1) | options.none)
    check: bool = attrs.field(default=True, validator=options.flag)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        Space.of(self.ensemble.trees, self.adapter, self.space)

    @property
    def ensemble(self) -> Ensemble:
        """The model's present trees. They are read again if it has changed."""
        self.cache.follow(self.adapter)
        if "ensemble" not in self.cache:
            self.cache["ensemble"] = Ensemble.of(self.adapter.trees(self.trees))
        return self.cache["ensemble"]

    def explain(self, X: Any, y: Any = None, *, categorical: Any = None) -> Attribution:
        """Each feature's share of each row's output. `y`, the true answers, is for `space="loss"`."""
        ensemble = self.ensemble
        adapter, table = self.read(X, categorical)
        trees = ensemble.trees
        space = Space.of(trees, adapter, self.space)
        labels = space.labels(adapter, y, table.rows)
        if space.kind != "raw" and not self.state:
            raise NotFittedError(
                f"space={self.space!r} is no sum over trees, and needs a background: call fit(X) first."
            )
        width, outputs = len(table.names), 1 if space.kind == "loss" else len(trees.base)
        per_row = width * outputs * (1 + self.interactions * width)
        if table.rows * per_row > _MOST_NUMBERS:
            raise OptionError(
                f"The result would hold {table.rows * per_row:,} numbers, past the limit of {_MOST_NUMBERS:,}. "
                "Explain fewer rows at a time."
            )

        with self.running(adapter) as run:
            reference = self._reference(run.adapter, trees, table) if self.state else None
            size = max(1, min(trees.rows_at_once, _CHUNK_NUMBERS // per_row, -(-table.rows // run.workers)))
            parts = list(batches.slices(table.rows, size))
            work = functools.partial(
                _explain,
                ensemble=ensemble,
                space=space,
                reference=reference,
                pairs=self.interactions,
                check=self.check,
            )

            def task(part: slice) -> tuple[Any, np.ndarray | None]:
                return table.mix(np.arange(part.start, part.stop), 1), None if labels is None else labels[part]

            columns = table.model_positions[ensemble.players]
            values, (base, predictions) = np.zeros((table.rows, width, outputs)), np.empty((2, table.rows, outputs))
            pairs = np.zeros((table.rows, width, width, outputs)) if self.interactions else None
            for part, (credit, base[part], predictions[part]) in zip(
                parts, run.map(work, parts, task, threads=True), strict=True
            ):
                credit = np.moveaxis(credit, 1, 3)
                values[part, columns] = credit[:, :, 0]
                if pairs is not None:
                    pairs[part, columns[:, None], columns] = credit[:, :, 1:] + credit[:, :, 1:].swapaxes(1, 2)
                    pairs[part, columns, columns] = credit[:, :, 0] - pairs[part, columns].sum(axis=2)
            game = "interventional" if self.state else "path-dependent"
            rows = len(reference.weights) if reference else 0
            return Attribution(
                info=run.info(game=game, shapley=space.kind == "raw", background_rows=rows, checked=self.check),
                values=values,
                base_values=base,
                predictions=predictions,
                interactions=pairs,
                feature_names=table.names,
                output_names=("output",) if space.kind == "loss" else adapter.name_outputs(outputs),
                space=space.name,
                data=table.plain(),
            )

    def _reference(self, adapter: Adapter, trees: Trees, table: Table) -> _Reference:
        if "reference" not in self.cache:
            background = self.state["background"]
            own = background.like(table) if background.restored else background.table
            parts = [np.arange(part.start, part.stop) for part in batches.slices(own.rows, trees.rows_at_once)]
            decisions, raw = zip(*(_seen(adapter, trees, own.mix(rows, 1), True) for rows in parts), strict=True)
            self.cache["reference"] = _Reference(np.hstack(decisions), np.vstack(raw), background.weights)
        return self.cache["reference"]


def _seen(adapter: Adapter, trees: Trees, batch: Any, ask: bool) -> tuple[np.ndarray, Any]:
    """The rows' decisions and, if asked for, the model's own raw output."""
    batch, rows = batches.aligned(batch, adapter.feature_names, adapter.width), batches.length(batch)
    with adapter.sending(rows * ask):
        raw = answers.numbers(trees.own_output(batch), rows) if ask else None
        return trees.decide(batch), raw


def _explain(
    adapter: Adapter,
    task: tuple[Any, np.ndarray | None],
    ensemble: Ensemble,
    space: Space,
    reference: _Reference | None,
    pairs: bool,
    check: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The credits, the base values and the predictions of one chunk."""
    (batch, y), trees = task, ensemble.trees
    rows, slack = batches.length(batch), trees.tolerance
    decisions, raw = _seen(adapter, trees, batch, check or space.kind != "raw")
    if reference is None:
        credit, base = ensemble.path_dependent(decisions, rows, pairs), ensemble.expected
    elif space.kind == "raw":
        credit = ensemble.interventional(decisions, rows, reference.decisions, reference.weights, pairs)
        base = reference.weights @ reference.raw
    else:
        credit, base, steepest = _rescaled(ensemble, space, reference, decisions, raw, y, pairs)
        slack = slack * steepest + 1e-9 * np.abs(base).max()
    total = base + credit[..., 0].sum(axis=2)
    if raw is None:
        return credit, base, total
    predictions = space.apply(raw[:, None], y)[:, 0]
    if check and (gap := np.abs(total - predictions).max()) > slack:
        raise ModelError(
            f"The values miss the model's own {space.name} by {gap:.3g}. If its trees were edited in place, make a new "
            "explainer. Otherwise its trees were misread: please report this, and use kernel-shap meanwhile."
        )
    return credit, base, predictions


def _rescaled(
    ensemble: Ensemble,
    space: Space,
    reference: _Reference,
    decisions: np.ndarray,
    raw: np.ndarray,
    y: np.ndarray | None,
    pairs: bool,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The credits and base values, and the steepest slope, by which the raw output's rounding grows."""
    credits, bases, steepest = [], [], 0.0
    for part in batches.slices(len(raw), max(1, 2**20 // (reference.raw.size * raw.shape[1]))):
        own, count = None if y is None else y[part], part.stop - part.start
        slopes = space.slopes(raw[part], reference.raw, own) * reference.weights[:, None, None]
        credits.append(
            ensemble.walked(decisions, part.start, count, reference.decisions, np.moveaxis(slopes, 1, 3), pairs)
        )
        base = reference.weights @ space.apply(reference.raw[None], own)
        bases.append(np.broadcast_to(base, (count, base.shape[1])))
        steepest = max(steepest, np.abs(slopes).sum(axis=(1, 2)).max())
    return np.concatenate(credits), np.concatenate(bases), steepest
