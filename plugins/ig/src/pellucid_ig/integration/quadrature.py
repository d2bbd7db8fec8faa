"""Rules for integrating from 0 to 1, and plans that refine them without asking for any point twice."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import fft, special

RULES = ("gauss-legendre", "fejer", "riemann-left", "riemann-middle", "riemann-right", "trapezoid")
_COARSEST = 16  # Steps of the first level. Fewer would too often agree with the next by chance.


def nodes_and_weights(rule: str, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """`steps` points, and weights that add up to 1."""
    counts = np.arange(steps)
    if rule == "gauss-legendre":
        nodes, weights = special.roots_legendre(steps)
        return (nodes + 1) / 2, weights / 2
    if rule == "fejer":  # His second rule: nearly as accurate as Gauss's, and twice the steps keep all the old points.
        angles = np.pi * ((counts + 1) / (steps + 1))
        odd_reciprocals = (counts % 2 == 0) / (counts + 1)  # 1, 0, 1/3, 0, 1/5, ...
        sine_sums = fft.dst(odd_reciprocals, 1)
        nodes = np.sin(angles / 2) ** 2
        return nodes, np.sin(angles) * sine_sums / (steps + 1)
    if rule == "trapezoid":
        return counts / (steps - 1), np.where((counts == 0) | (counts == steps - 1), 0.5, 1) / (steps - 1)
    offset = {"riemann-left": 0, "riemann-middle": 0.5, "riemann-right": 1}[rule]
    return (counts + offset) / steps, np.full(steps, 1 / steps)


class Stage(NamedTuple):
    """The points that one level adds, and their (levels, points) weights in that level and all finer ones."""

    nodes: np.ndarray
    weights: np.ndarray
    steps: int


@functools.lru_cache(maxsize=16)
def plan(rule: str, steps: int | None, max_steps: int) -> tuple[Stage, ...]:
    """One level of `steps`, or levels that double up to `max_steps`."""
    change = {"fejer": -1, "trapezoid": 1}.get(rule, 0)
    if steps:
        sizes = [steps]
    else:
        level_count = (max_steps // _COARSEST).bit_length()
        sizes = [_COARSEST * 2**level + change for level in range(level_count)]
    levels = []  # Each is a dict from its nodes to their weights.
    for size in sizes:
        nodes, weights = nodes_and_weights(rule, size)
        levels.append(dict(zip(nodes.tolist(), weights.tolist(), strict=True)))
    stages = []
    seen: set[float] = set()
    for size, level in zip(sizes, levels, strict=True):
        new = [node for node in level if node not in seen]
        seen.update(new)
        stages.append(Stage(np.array(new), np.array([[other.get(node, 0) for node in new] for other in levels]), size))
    return tuple(stages)
