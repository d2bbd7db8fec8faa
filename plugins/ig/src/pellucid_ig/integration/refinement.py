"""Integrates the gradient along a block of paths, each until it has converged."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pellucid import ModelError
from pellucid.adapters import Site
from pellucid.data import batches
from pellucid_ig.integration.paths import Paths
from pellucid_ig.integration.quadrature import Stage
from pellucid_ig.integration.staircase import Staircase

_ROUNDINGS = 4  # A residual of this many rounding errors is as good as none.
_SINGLE_PRECISION = 2**-23


class Integral(NamedTuple):
    values: np.ndarray  # (paths, size)
    steps: np.ndarray
    settled: np.ndarray  # Whether the last doubling changed little, and no steep stretch was found to be missed.
    rounding: np.ndarray  # The residual that rounding alone can leave.


def integrate(
    site: Site,
    paths: Paths,
    cotangent: np.ndarray,
    ends: tuple[np.ndarray, np.ndarray],
    stages: Sequence[Stage],
    tolerance: float,
    batcher: batches.Batcher,
    advance: Callable[[int], object],
    reported: Callable[[np.ndarray], np.ndarray],
) -> Integral:
    """`ends` are the explained output at both ends of each path; `advance` is told of finished points.

    The tolerance applies to the attributions as they are `reported`, such as summed into words.
    """
    count = len(cotangent)
    change = ends[1] - ends[0]
    active = np.arange(count)
    steps = np.zeros(count, int)
    settled = np.ones(count, bool)
    staircase = Staircase(site, paths, cotangent, change, batcher)
    for level, stage in enumerate(stages):
        _add_stage(site, paths, cotangent, active, stage, batcher, advance)
        attributions = paths.attributions(level)
        new = reported(attributions)
        if not np.isfinite(new).all():
            raise ModelError(
                "The model's gradient is NaN or infinite on the way from the baseline. Look for a root, logarithm or "
                "division at zero, or choose another baseline."
            )
        if level == 0:
            values = new
        moved = np.abs(new[active] - values[active]).sum(axis=1, dtype=float)
        values[active] = new[active]
        steps[active] = stage.steps
        rounded = _ROUNDINGS * np.maximum(np.abs(ends).max(axis=0), np.linalg.norm(values, axis=1))
        if level == 0 and len(stages) > 1:
            continue
        # Refining stops within the model's own rounding. Errors that cancel leave no residual, but move the values.
        floor = site.precision * rounded
        settled[active] = moved <= tolerance * np.abs(values[active]).sum(axis=1, dtype=float) + floor[active]
        adds_up = np.abs(change - values.sum(axis=1, dtype=float)) <= tolerance * np.abs(change) + floor
        finished = active[(settled & adds_up)[active]]
        settled[finished] = staircase.confirms(finished, attributions, stage.steps, tolerance, floor)
        active = active[~(settled & adds_up)[active]]
        if not len(active):
            break
    # Half precision is a reason to stop, but no excuse for passing.
    return Integral(values, steps, settled, min(site.precision, _SINGLE_PRECISION) * rounded)


def _add_stage(
    site: Site,
    paths: Paths,
    cotangent: np.ndarray,
    active: np.ndarray,
    stage: Stage,
    batcher: batches.Batcher,
    advance: Callable[[int], object],
) -> None:
    """Each call takes several whole paths, or a part of one."""
    path = node = 0
    while path < len(active):
        rows = active[path : path + (1 if node else max(1, batcher.size // len(stage.nodes)))]
        part = slice(node, node + batcher.size)
        nodes = stage.nodes[part]
        owners = rows.repeat(len(nodes))
        try:
            gradients = site.gradients(owners, paths.points(rows, nodes), cotangent[owners])
        except Exception as error:
            batcher.halve(error, len(owners))
            continue
        paths.add(rows, stage.weights[:, part], gradients)
        del gradients
        advance(len(owners))
        if part.stop >= len(stage.nodes):
            path += len(rows)
            node = 0
        else:
            node = part.stop
