"""When a pattern in the fitted rows is too well supported to be chance."""

import math

import numpy as np

FALSE_ALARMS = 1e-4  # The chance that unrelated columns show any relation of one kind.
_FEW_COINCIDENCES = 0.05  # If independent columns would give so few of the rows an equal, such rows are copies.


def least_evidence(tests: float) -> float:
    """The evidence, as minus the logarithm of its chance, that the best of so many tries must have."""
    return math.log(max(1, tests) / FALSE_ALARMS)


def without_copies(matrix: np.ndarray) -> np.ndarray:
    """Each row once. Oversampling copies rows, which would pass for more evidence."""
    shares = (np.unique(values, return_counts=True)[1] / len(values) for values in matrix.T)
    chance_of_equal_rows = math.prod(float(share @ share) for share in shares)
    if len(matrix) * chance_of_equal_rows > _FEW_COINCIDENCES:
        return matrix
    _, firsts = np.unique(row_keys(matrix), return_index=True)
    return matrix[np.sort(firsts)]


def row_keys(matrix: np.ndarray) -> np.ndarray:
    """(rows,) values that can be sorted, and are equal where the rows are."""
    plain = np.where(np.isnan(matrix), np.nan, matrix + 0.0)  # One pattern of bits for all gaps, and for both zeros.
    return np.ascontiguousarray(plain).view(f"V{8 * matrix.shape[1]}")[:, 0]
