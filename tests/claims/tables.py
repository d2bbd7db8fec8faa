"""Small tables with the columns that trip explainers, and labels that depend on some of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

SENTINEL = -999.0
_LEVELS = (["basic", "plus", "pro"], ["Basel", "Bern", "Luzern", "Zug", "Zürich"], [3, 5, 9, 40])


def _with_some(values, stand_in, rng):
    return np.where(rng.random(len(values)) < 0.15, stand_in, values)


def _category(hidden, rng):
    levels = _LEVELS[rng.integers(len(_LEVELS))]
    edges = np.quantile(hidden, np.linspace(0, 1, len(levels) + 1)[1:-1])
    return pd.Categorical.from_codes(rng.permutation(len(levels))[np.digitize(hidden, edges)], levels)


# Each makes a column of a hidden normal variable, on which the label depends.
KINDS = {
    "number": lambda hidden, rng: hidden.round(2),
    "skewed": lambda hidden, rng: np.exp(hidden).astype(np.float32),
    "count": lambda hidden, rng: (2 * hidden + 4).clip(0).astype(int),
    "flag": lambda hidden, rng: (hidden > 1).astype(int),
    "huge": lambda hidden, rng: 20_240_600 + (8 * hidden).astype(int),
    "tiny": lambda hidden, rng: 1e-9 * hidden,
    "gaps": lambda hidden, rng: _with_some(hidden, np.nan, rng),
    "sentinel": lambda hidden, rng: _with_some(hidden, SENTINEL, rng),
    "category": _category,
    "constant": lambda hidden, rng: np.full(len(hidden), 7.0),
    "unused": lambda hidden, rng: rng.normal(size=len(hidden)),
}


class Drawn(NamedTuple):
    X: pd.DataFrame
    signal: np.ndarray  # Has a standard deviation of about 2.

    def labels(self, task):
        if task == "value":
            return self.signal
        if task == "count":
            return np.exp(self.signal.clip(-4, 4) / 3)
        cuts = [0.6] if task == "two" else [0.3, 0.65]
        return np.digitize(self.signal, np.quantile(self.signal, cuts))


def draw(rng, width, rows=240):
    """The first two columns are a number and a category, and the last may be a copy of the first."""
    hidden = rng.normal(size=(width, rows))
    kinds = ["number", "category", *rng.choice(list(KINDS), width - 2)]
    columns = {f"{kind}{place}": KINDS[kind](hidden[place], rng) for place, kind in enumerate(kinds)}
    if rng.random() < 0.15:
        columns.popitem()
        columns["duplicate"] = columns["number0"]
    first, second, third = hidden[rng.permutation(width)[:3]]
    signal = rng.normal(size=width) @ hidden + hidden[1] + first * second + (first > 0) * second * third
    return Drawn(pd.DataFrame(columns), 2 * signal / signal.std() + rng.normal(size=rows) / 2)
