"""The margin of each lane and its gradient: from the network itself, or by finite differences."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pellucid import DataError, NetworkAdapter
from pellucid.data import EncodedRows, batches
from pellucid_counterfactuals.search.gradient.optimiser import ValueAndGradient
from pellucid_counterfactuals.search.problem import Problem

# A finite difference spans the larger of these shares of a column's scale and of a value's size: float32 must see it.
_STEP = 1e-3
_RELATIVE_STEP = 1e-4
_FINER = 20  # The test for a plateau takes so much smaller steps, which seldom cross a tree's split.
_MAX_CELLS = 2**22  # Of the probes that are built at once.


def differentiated(function: Callable[[Tensor, Tensor], Tensor]) -> ValueAndGradient:
    """A function of each lane's shift, with its gradient."""

    def slope(shifts: Tensor, lanes: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            shifts = shifts.detach().requires_grad_()
            values = function(shifts, lanes)
            return values.detach().double(), torch.autograd.grad(values.sum(), shifts)[0].nan_to_num(0, 0, 0)

    return slope


def of_network(problem: Problem, starts: np.ndarray, owners: np.ndarray) -> ValueAndGradient | None:
    """None unless the model has gradients, and takes the rows as one array of numbers, of which none is computed."""
    source, adapter = problem.source, problem.adapter
    if not isinstance(adapter, NetworkAdapter) or "gradient" not in adapter.capabilities or problem.folding.computed:
        return None
    batch = problem.decode(starts, owners)
    order = np.arange(starts.shape[1])
    if isinstance(source, EncodedRows):
        positions = source.table.model_positions
        batch = batches.select(batch, positions.tolist())
        order = np.argsort(source.places)[positions]
    try:
        numbers = batches.as_numbers(batch)
    except DataError:
        return None
    if adapter.are_tokens(numbers):
        return None
    base = torch.tensor(numbers.copy(), dtype=torch.float64)  # torch refuses a view with negative strides.
    scale = torch.tensor(problem.space.scale[owners])
    aim = torch.tensor(problem.aim[owners])

    def margins(shifts: Tensor, lanes: Tensor) -> Tensor:
        x = base[lanes] + (shifts * scale[lanes])[:, order].reshape(-1, *base.shape[1:])
        scores = adapter.forward(x) if adapter.returns == "values" else adapter.log_probabilities(x)
        return problem.goal.margins(scores, owners[lanes.numpy()], torch) - aim[lanes]

    return differentiated(margins)


def by_differences(problem: Problem, starts: np.ndarray, owners: np.ndarray, movable: np.ndarray) -> ValueAndGradient:
    """One probe for each (lanes, features) number that is `movable`, on the side that is inside the bounds."""
    space = problem.space[owners]
    features = problem.source.features if isinstance(problem.source, EncodedRows) else ()
    dates = np.array([feature.kind == "date" for feature in features] or False)

    def slope(shifts: Tensor, lanes: Tensor) -> tuple[Tensor, Tensor]:
        active = lanes.numpy()
        points = starts[active] + shifts.numpy() * space.scale[active]
        points = np.where(dates & movable[active], np.round(points / np.maximum(space.step, 1)) * space.step, points)
        points = np.where(space.is_float32, points.astype(np.float32), points)
        steps = np.maximum(_STEP * space.scale[active], np.where(dates, space.step, _RELATIVE_STEP * np.abs(points)))
        steps = np.where(dates, np.ceil(steps / np.maximum(space.step, 1)) * space.step, steps)
        steps = np.where(points + steps > space.high[active], -steps, steps)
        margins = problem.margins(points, owners[active], ruled=False)
        slopes = np.zeros(points.shape)
        if (where := movable[active]).any():
            probed = _probed(problem, points, owners[active], steps, where)
            slopes[where] = (probed - margins[where.nonzero()[0]]) / (steps / space.scale[active])[where]
        return torch.from_numpy(margins), torch.from_numpy(slopes)

    return slope


def is_flat(problem: Problem, rows: np.ndarray, movable: np.ndarray) -> np.ndarray:
    """Which rows lie on a plateau, as with trees: along every column, a tiny step one way or the other does nothing."""
    points = problem.space.start[rows]
    steps = np.maximum(_STEP * problem.space.scale[rows], _RELATIVE_STEP * np.abs(points)) / _FINER
    steps = np.where(problem.space.step > 1, problem.space.step, steps)
    margins = problem.margins(points, rows, ruled=False)[movable.nonzero()[0]]
    unchanged = ~movable
    for sign in (1, -1):
        unchanged[movable] |= _probed(problem, points, rows, sign * steps, movable) == margins
    return np.logical_and(unchanged.all(axis=1), movable.any(axis=1))


def _probed(problem: Problem, points: np.ndarray, rows: np.ndarray, steps: np.ndarray, where: np.ndarray) -> np.ndarray:
    """For each cell that is set in `where`, the margin with that step taken."""
    lanes, columns = where.nonzero()
    margins = np.empty(len(lanes))
    for part in batches.slices(len(lanes), max(1, _MAX_CELLS // points.shape[1])):
        probes = points[lanes[part]]
        probes[np.arange(len(probes)), columns[part]] += steps[lanes[part], columns[part]]
        margins[part] = problem.margins(probes, rows[lanes[part]], ruled=False)
    return margins


def unguided(problem: Problem, starts: np.ndarray, owners: np.ndarray) -> ValueAndGradient:
    """The margins alone, with a gradient of zero."""

    def slope(shifts: Tensor, lanes: Tensor) -> tuple[Tensor, Tensor]:
        active = lanes.numpy()
        space = problem.space[owners[active]]
        points = space.snap(starts[active] + shifts.numpy() * space.scale)
        return torch.from_numpy(problem.margins(points, owners[active], ruled=False)), torch.zeros_like(shifts)

    return slope
