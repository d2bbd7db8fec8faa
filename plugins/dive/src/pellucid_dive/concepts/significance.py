"""What a few values say of their mean, by Student's t."""

import numpy as np
from scipy import stats

RISK = 0.05
MIN_VALUES = 4  # Fewer say too little of their own spread.


def interval(values: np.ndarray) -> tuple[float, float]:
    margin = stats.t.isf(RISK / 2, len(values) - 1) * _standard_error(values)
    return float(values.mean() - margin), float(values.mean() + margin)


def is_positive(values: np.ndarray, risk: float) -> bool:
    """A one-sided test, which says yes for a mean of zero with this risk."""
    if len(values) < MIN_VALUES:
        return False
    return bool(values.mean() > stats.t.isf(risk, len(values) - 1) * _standard_error(values))


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))
