"""Integrates the gradient along a block of paths, each until it has converged."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pellucid import ModelError
from pellucid.adapters.network import Site
from pellucid.data.batches import Batcher
from pellucid_ig.paths import Paths
from pellucid_ig.quadrature import Stage

_ROUNDINGS = 4  # A residual of this many rounding errors of the output is as good as none.


class Integral(NamedTuple):
    values: np.ndarray  # (paths, size)
    steps: np.ndarray
    settled: np.ndarray  # Whether the last doubling changed little. With fixed steps there is none to fail.
    allowed: np.ndarray  # The largest residual that passes.


def integrate(
    site: Site,
    paths: Paths,
    cotangent: np.ndarray,
    ends: tuple[np.ndarray, np.ndarray],
    stages: Sequence[Stage],
    tolerance: float,
    batcher: Batcher,
    advance: Callable[[int], object],
    reported: Callable[[np.ndarray], np.ndarray],
) -> Integral:
    """`ends` are the explained output at both ends of each path; `advance` is told of finished points.

    The tolerance applies to the attributions as they are `reported`, such as summed into words.
    """
    count = len(cotangent)
    active, steps, settled = np.arange(count), np.zeros(count, int), np.ones(count, bool)
    # Refining stops within the model's own rounding, but half precision is no excuse for passing.
    floor, excused = (
        _ROUNDINGS * np.abs(ends).max(axis=0) * unit for unit in (site.precision, min(site.precision, 2**-23))
    )
    for level, stage in enumerate(stages):
        _add_stage(site, paths, cotangent, active, stage, batcher, advance)
        new = reported(paths.attributions(level))
        if not np.isfinite(new).all():
            raise ModelError(
                "The model's gradient is NaN or infinite on the way from the baseline. Look for a root, logarithm or "
                "division at zero, or choose another baseline."
            )
        if level == 0:
            values = new
        elif len(active):
            # Errors that cancel leave no residual, but they show as a change of the attributions.
            change = np.abs(new[active] - values[active]).sum(axis=1, dtype=float)
            values[active] = new[active]
        steps[active] = stage.steps
        # Not the L1 size: that of an image is far above the output's change, and would excuse any residual.
        allowed = tolerance * np.maximum(np.abs(ends[1] - ends[0]), np.linalg.norm(values, axis=1)) + floor
        if level:
            settled[active] = change <= tolerance * np.abs(values[active]).sum(axis=1, dtype=float) + floor[active]
            residual = ends[1] - ends[0] - values.sum(axis=1, dtype=float)
            active = active[~settled[active] | (np.abs(residual) > allowed)[active]]
        if not len(active):
            break
    return Integral(values, steps, settled, allowed - floor + excused)


def _add_stage(
    site: Site,
    paths: Paths,
    cotangent: np.ndarray,
    active: np.ndarray,
    stage: Stage,
    batcher: Batcher,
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
        path, node = (path + len(rows), 0) if part.stop >= len(stage.nodes) else (path, part.stop)
