"""The range, the scale and the typical value of each fitted column."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pellucid.data import Feature


class ColumnStatistics(NamedTuple):
    """What the fitted rows show of each feature."""

    low: np.ndarray
    high: np.ndarray
    scale: np.ndarray
    typical: np.ndarray  # The median, or the commonest category.
    counts: dict[int, np.ndarray]  # Of each category.
    has_gaps: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, features: Sequence[Feature]) -> Self:
        lines = list[tuple[Any, ...]]()
        counts = {}
        for position, (feature, values) in enumerate(zip(features, matrix.T, strict=True)):
            present = values[~np.isnan(values)]
            if not len(present):
                lines.append((np.inf, -np.inf, 1.0, np.nan))
            elif feature.kind == "category":
                counts[position] = np.bincount(present.astype(int))
                lines.append((0, len(feature.levels), 1.0, counts[position].argmax()))
            else:
                varies = np.ptp(present) > 0
                typical = np.percentile(present, 50, method="nearest")
                lines.append((present.min(), present.max(), present.std() if varies else 1.0, typical))
        low, high, scale, typical = np.array(lines).T
        return cls(low, high, scale, typical, counts, np.isnan(matrix).any(axis=0))
