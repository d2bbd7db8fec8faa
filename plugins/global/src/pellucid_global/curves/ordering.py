"""Puts unordered categories in a row, so that neighbours occur in similar rows."""

from collections.abc import Sequence

import numpy as np

from pellucid.data import Column, Table

_BINS = 20  # Of each other column. Few enough that a rare category's rows still show their distribution.


def profiles(table: Table) -> list[tuple[np.ndarray, bool]]:
    """Each column as a few bins a row, and whether the bins have an order."""
    by_column = []
    for position in range(len(table.names)):
        column = table.column(position)
        counts = column.counts
        if column.kind == "category":  # The rarest share the last bin.
            bins = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_BINS - 1)
        else:
            bins = (counts.cumsum() - counts) * _BINS // table.rows
        by_column.append((bins.astype(np.int8)[column.codes], column.kind != "category"))
    return by_column


def similarity_order(
    column: Column, points: np.ndarray, size: int, others: Sequence[tuple[np.ndarray, bool]]
) -> np.ndarray:
    """An order for `size` categories, given each row's point (-1 for none), by one-dimensional scaling.

    Two categories are as far apart as the distributions of the other columns differ between their rows.
    """
    inside = points >= 0
    described = [np.zeros((size, 1))]
    for position, (bins, ordered) in enumerate(others):
        if position != column.position:
            counts = np.bincount(points[inside] * _BINS + bins[inside], minlength=size * _BINS).reshape(size, _BINS)
            shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
            described.append(shares.cumsum(axis=1) / np.sqrt(_BINS) if ordered else shares / np.sqrt(2))
    centred = np.hstack(described)
    centred -= centred.mean(axis=0)
    places = np.linalg.svd(centred, full_matrices=False)[0][:, 0].round(9)
    return np.argsort(places * (1 if places[0] <= places[-1] else -1), kind="stable")
