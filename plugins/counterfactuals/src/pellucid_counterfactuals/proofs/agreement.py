"""A proof is about the trees as they were read. This tests whether those give the answers of the model itself."""

from typing import Any

import numpy as np

from pellucid import Adapter
from pellucid.adapters import TreeModel, Trees, answers
from pellucid.data import EncodedRows, batches
from pellucid.toolkit import evenly_spaced_rows

_PROBED_ROWS = 1000  # Fitted rows, and as many that mix their values.
_MAX_WALKS = 2**21  # Rows times trees that are followed at once.


def reproduces_model(adapter: Adapter, trees: Trees, fitted: EncodedRows, seed: int) -> bool:
    """On fitted rows, and on mixtures of them, since those are what a proof ranges over."""
    if TreeModel.behind(adapter).may_predict_otherwise:  # It may act on rows that no sample would hit.
        return False
    rows = evenly_spaced_rows(len(fitted.matrix), _PROBED_ROWS)
    mixtures = np.random.default_rng(seed).permuted(fitted.matrix[rows], axis=0)
    points = np.vstack([fitted.matrix[rows], mixtures])
    return bool(agrees_at(adapter, trees, fitted, points, np.tile(rows, 2)).all())


def agrees_at(adapter: Adapter, trees: Trees, source: EncodedRows, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(points,): whether the model's numbers and its label are those of the trees, but for rounding."""
    agrees = np.empty(len(points), bool)
    for part in batches.slices(len(points), max(1, _MAX_WALKS // len(trees.roots))):
        batch = source.decode(points[part], rows[part])
        leaves = trees.leaves(batches.select(batch, source.table.model_positions.tolist()))
        raw = trees.summed(trees.values.T[:, leaves])
        agrees[part] = _agrees(adapter, trees, batch, raw)
    return agrees


def tree_answers(trees: Trees, raw: np.ndarray, returns: str) -> np.ndarray:
    """What a model that `returns` this kind of numbers makes of raw outputs."""
    return raw if returns in ("logits", "scores") else trees.linked(raw)


def rounding(trees: Trees) -> float:
    """How far the library's raw output may be off, with the rounding of a link that is computed in its precision."""
    return trees.tolerance + (0 if trees.link == "identity" else 8 * float(np.finfo(trees.precision).eps))


def _agrees(adapter: Adapter, trees: Trees, batch: Any, raw: np.ndarray) -> np.ndarray:
    """An output is highest where its own raw output is highest and all others are lowest."""
    if adapter.returns == "labels":
        return np.zeros(len(raw), bool)
    nudges = rounding(trees) * (2 * np.eye(raw.shape[1]) - 1)
    lowest, highest = (
        tree_answers(trees, raw[:, None] + sign * nudges, adapter.returns).diagonal(axis1=1, axis2=2)
        for sign in (-1, 1)
    )
    predicted = adapter.predict(batch)
    if adapter.returns != "values":
        ends = [answers.by_class(end, adapter.returns) for end in (lowest, highest)]
        lowest, highest = np.minimum(*ends), np.maximum(*ends)
        predicted = answers.by_class(predicted, adapter.returns)
    if predicted.shape != lowest.shape:
        return np.zeros(len(raw), bool)
    last_digit = np.finfo(trees.precision).eps * (1 if adapter.returns == "probabilities" else np.abs(predicted))
    agrees = ((lowest - last_digit <= predicted) & (predicted <= highest + last_digit)).all(axis=1)
    if adapter.returns == "values":
        return agrees
    labelled = answers.positions(adapter.labels(batch), adapter.class_labels(predicted.shape[1]))
    return agrees & (highest[np.arange(len(raw)), labelled] >= lowest.max(axis=1))
