"""How far a 95% interval reaches, when its standard error comes from only a few values."""

import numpy as np

_CONFIDENCE = 0.95
_MIN_FACTOR = 2.0  # What plots draw where the values are many.


def margin(stderr: np.ndarray, count: int | None = None) -> np.ndarray:
    """Half the width of the interval around a mean of `count` values. It is zero where the error is unknown."""
    factor = _MIN_FACTOR if count is None or count < 2 else max(_MIN_FACTOR, student_t_bound(count - 1))
    return factor * np.nan_to_num(stderr)


def student_t_bound(freedom: int) -> float:
    """The bound that holds 95% of Student's t. The core does without SciPy, so the density is added up here."""
    angles = np.linspace(0, np.pi / 2, 20_001)  # With t = sqrt(freedom) tan(angle), the density is a power of cos.
    density = np.cos((angles[:-1] + angles[1:]) / 2) ** (freedom - 1)
    held = np.append(0, density.cumsum()) / density.sum()
    return float(np.sqrt(freedom) * np.tan(np.interp(_CONFIDENCE, held, angles)))
