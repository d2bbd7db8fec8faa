"""A lower bound on a rule's precision that stays valid however often rules are tried, and however often one looks."""

import math

from scipy.special import betaincinv

_GROWTH = 1, 3, 9, 27  # Of the sample, from look to look. Each further look would take a share of the risk.


def lower_bound(hits: int, samples: int, risk: float) -> float:
    """Clopper and Pearson's: it is above the true precision with probability at most `risk`."""
    return float(betaincinv(hits, samples - hits + 1, risk)) if hits else 0.0


def looks(threshold: float, delta: float, attempt: int) -> tuple[list[int], float]:
    """The numbers of samples at which to look, and the risk of each look.

    Attempt t, from 1, risks delta / (t * (t + 1)) in all, and these add up to delta.
    """
    risk = delta / (attempt * (attempt + 1)) / len(_GROWTH)
    fewest = math.log(risk) / math.log(threshold)  # With no miss at all.
    return [math.ceil(2 * fewest * factor) for factor in _GROWTH], risk
