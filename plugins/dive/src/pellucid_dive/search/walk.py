"""Walks images through a series of probabilities, along a spline of the search's path (the paper's appendix B)."""

from collections.abc import Callable

import attrs
import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from torch import Tensor

from pellucid_dive.search.descent import SearchProblem, SearchSettings, search

_HALVINGS = 7  # They place a stop to within a hundredth of the way between two knots.


def spline(changes: np.ndarray, odds: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    """A curve through a path of (steps, latent) changes, whose knots are at 0, 1, 2..., and the knots' log-odds.

    The model's output does not rise at every step, so only the steps that set a new highest one become knots.
    """
    records = np.flatnonzero(odds > np.maximum.accumulate(np.r_[-np.inf, odds[:-1]]))
    knots = changes[np.r_[records, records[-1]] if len(records) == 1 else records]
    return make_interp_spline(np.arange(len(knots)), knots, k=min(2, len(knots) - 1)), odds[records]


@torch.no_grad()
def walk(problem: SearchProblem, masks: Tensor, settings: SearchSettings, wanted: np.ndarray) -> Tensor:
    """(images x stops, ...): each image where the model gives its target each wanted probability, or the nearest."""
    count = len(problem.images)
    goals = np.log(wanted / (1 - wanted))
    start = torch.zeros(count, *masks.shape, device=masks.device)
    fine = attrs.evolve(settings, step_size=settings.step_size / 4, steps=4 * settings.steps, margin=1)
    # Probabilities below an image's own lie on a path away from the target.
    down = search(
        attrs.evolve(problem, away=True), start, masks, attrs.evolve(fine, probability=1 - wanted.min()), True
    )
    up = search(problem, start, masks, attrs.evolve(fine, probability=wanted.max()), True)
    steps = [(change, -odds) for change, odds in down.path[:0:-1]] + up.path
    changes, odds = (torch.stack(part)[:, :, 0].cpu().numpy() for part in zip(*steps, strict=True))

    curves = []
    low = np.empty((count, len(goals)))
    high = np.empty((count, len(goals)))
    for row in range(count):
        # The path starts at its lowest point, but passes through the image itself whatever came before.
        itself = len(down.path) - 1
        below = odds[itself::-1, row]
        falling = itself - np.flatnonzero(below < np.minimum.accumulate(np.r_[np.inf, below[:-1]]))[::-1]
        order = np.r_[falling, itself + 1 : len(odds)]
        curve, reached = spline(changes[order, row], odds[order, row])
        curves.append(curve)
        after = np.searchsorted(reached, goals)
        low[row] = (after - 1).clip(min=0)
        high[row] = after.clip(max=len(reached) - 1)

    rows = torch.arange(count, device=masks.device).repeat_interleave(len(goals))

    def render(places: np.ndarray) -> Tensor:
        moved = np.concatenate([curve(stops) for curve, stops in zip(curves, places, strict=True)])
        return problem.render(rows, torch.from_numpy(moved).to(masks.dtype).to(masks.device))

    # Between two knots the model need not follow the spline, so it is asked.
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        short = problem.judge(rows, render(middle)).odds.view(count, -1).cpu().numpy() < goals
        low = np.where(short, middle, low)
        high = np.where(short, high, middle)
    return problem.classifier.model_input(render((low + high) / 2))
