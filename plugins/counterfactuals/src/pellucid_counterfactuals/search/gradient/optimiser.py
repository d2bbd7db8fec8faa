"""One optimiser for many lanes at once: rows, starts, and weights of the prediction's loss.

A lane minimises `weight * max(0, -margin) + |shift| + l2 * |shift|^2 + penalty` within a box, by FISTA. The hinge
is linearised inside the proximal step rather than outside it, so a step ends on the boundary instead of across it, and
needs no learning rate from the user. A weight grows for as long as its lane has not met the goal.
"""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import torch
from torch import Tensor

# From (lanes, features) shifts and the numbers of their lanes, to a value and its gradient.
ValueAndGradient = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

_HALVINGS = 9  # Of the bisection in a proximal step, which ends with an interpolation.
_GROWTH = 1.4  # Of a lane's weight, in each step that ends short of the goal.
_STUCK_GROWTH = 8  # The same, for a lane that has stopped moving.
_MAX_WEIGHT = 1e7  # As a multiple of the first.
_COOLING = 0.88  # Of the step, once the goal has been met.
_COOLING_BEFORE = 0.98
_COLD = 1e-2  # A step below this share of a lane's length ends it.
_STILL = 1e-4  # So does a move below this share.
_OVERSHOOT = 0.03  # Of a step, aimed past the boundary so that it is crossed and not only approached.
_MAX_FIRST_LENGTH = 3  # In deviations. A nearly flat model would otherwise suggest a huge length.
_TINY = 1e-100  # Keeps a divisor from zero, and the product of two quotients finite.


class Outcome(NamedTuple):
    shifts: Tensor  # The best that met the goal, or else the nearest to it.
    losses: Tensor  # Infinite where none did.
    flat: Tensor


@attrs.define
class _Lanes:
    """The lanes that are still running. Each field has a row for each."""

    numbers: Tensor
    point: Tensor  # Where the slope is taken: ahead of the last iterate, by the momentum.
    previous: Tensor  # The last iterate.
    low: Tensor
    high: Tensor
    length: Tensor  # A first guess at the distance to the goal, which sets the scale of the steps.
    reach: Tensor  # The farthest that the box lets a value move.
    step: Tensor
    weights: Tensor
    max_weights: Tensor
    momentum: Tensor

    def without(self, done: Tensor) -> "_Lanes":
        if not done.any():
            return self
        return _Lanes(*(field[~done] for field in attrs.astuple(self, recurse=False)))


@attrs.frozen(kw_only=True)
class Optimiser:
    l2: float  # The weight of the squared L2 norm, where that of the L1 norm is 1.
    steps: int

    def run(
        self,
        margin: ValueAndGradient,
        penalty: ValueAndGradient | None,
        low: Tensor,
        high: Tensor,
        weights: Tensor,
        guided: bool,
    ) -> Outcome:
        """`weights` are relative to the least that moves a lane at all. Unless `guided`, they weigh the penalty."""
        numbers = torch.arange(len(low))
        best = torch.zeros_like(low)
        losses = low.new_full((len(low),), torch.inf)
        nearest = low.new_full((len(low),), -torch.inf)
        margins, slopes = margin(torch.zeros_like(low), numbers)
        flat = ~slopes.any(1)
        lanes = self._first_lanes(margins, slopes, low, high, weights, guided)
        for _ in range(self.steps):
            point, numbers = lanes.point, lanes.numbers
            if penalty:
                penalties, pull = penalty(point, numbers)
            else:
                penalties = torch.zeros_like(lanes.step)
                pull = torch.zeros_like(point)
            met = margins >= 0
            loss = point.abs().sum(1) + self.l2 * point.square().sum(1) + penalties * guided
            loss = loss.where(met, torch.inf)
            better = (loss < losses[numbers]) | (losses[numbers].isinf() & (margins > nearest[numbers]))
            best[numbers[better]] = point[better]
            losses[numbers[better]] = loss[better]
            nearest[numbers[better]] = margins[better]
            ever_met = losses[numbers].isfinite()

            if not guided:
                penalties = penalties * lanes.weights
                pull = pull * lanes.weights[:, None]
            still = self._advance(lanes, margins, slopes, penalties, pull, guided)

            cold = lanes.step < _COLD * lanes.length
            converged = ever_met & (cold | (still & met)) if guided else ever_met
            stuck = still & (lanes.weights >= lanes.max_weights)
            cannot_move = ~(slopes.any(1) | pull.any(1)) | (lanes.reach == 0)
            grown = torch.minimum(lanes.weights * torch.where(still, _STUCK_GROWTH, _GROWTH), lanes.max_weights)
            lanes.weights = lanes.weights.where(ever_met & met, grown)
            lanes.step = lanes.step * torch.where(ever_met, _COOLING, _COOLING_BEFORE)
            lanes = lanes.without(converged | stuck | cannot_move)
            if not len(lanes.numbers):
                break
            margins, slopes = margin(lanes.point, lanes.numbers)
        return Outcome(best, losses, flat)

    def _first_lanes(
        self, margins: Tensor, slopes: Tensor, low: Tensor, high: Tensor, weights: Tensor, guided: bool
    ) -> _Lanes:
        reach = torch.maximum(high, -low).amax(1)
        if guided:
            has_room = torch.where(slopes > 0, high > 0, low < 0)
            steepest = (slopes.abs() * has_room).amax(1).clamp_min(_TINY)
            longest = reach.clamp_max(_MAX_FIRST_LENGTH).where(reach.isfinite(), reach)
            length = torch.minimum(margins.abs() / steepest, longest).clamp(1e-9, 1e9)
            step = length * (weights.sqrt() / 4)
            weights = weights / steepest
        else:
            length = reach.clamp(1e-9, 1e9)
            step = length
        no_shift = torch.zeros_like(low)
        return _Lanes(
            numbers=torch.arange(len(low)),
            point=no_shift,
            previous=no_shift,
            low=low,
            high=high,
            length=length,
            reach=reach,
            step=step,
            weights=weights,
            max_weights=weights * _MAX_WEIGHT,
            momentum=torch.zeros_like(step),
        )

    def _advance(
        self, lanes: _Lanes, margins: Tensor, slopes: Tensor, penalties: Tensor, pull: Tensor, guided: bool
    ) -> Tensor:
        """One step of FISTA, in place. `pull` is the gradient of `penalties`. Returns which lanes hardly moved."""
        point = lanes.point
        # A longer step than this would overshoot the penalty's own minimum.
        longest = penalties / pull.square().sum(1).clamp_min(_TINY)
        rate = torch.minimum(lanes.step, longest).where(pull.any(1), lanes.step)[:, None]
        radius = 2 * lanes.length[:, None]  # The slope is trusted only this far.
        box = torch.maximum(lanes.low, point - radius), torch.minimum(lanes.high, point + radius)
        need = _OVERSHOOT * lanes.step * slopes.abs().amax(1) - margins + (slopes * point).sum(1)
        moved = self._proximal(point - rate * pull, rate, slopes, need, lanes.weights * guided, box)

        change = moved - lanes.previous
        keeps_direction = ((moved - point) * change).sum(1) > 0
        lanes.momentum = (lanes.momentum + 1) * keeps_direction
        inertia = (lanes.momentum - 1).clamp_min(0) / (lanes.momentum + 2)
        lanes.point = (moved + inertia[:, None] * change).clamp(lanes.low, lanes.high)
        lanes.previous = moved
        return change.abs().amax(1) < _STILL * lanes.length

    def _proximal(
        self, start: Tensor, rate: Tensor, slopes: Tensor, need: Tensor, weights: Tensor, box: tuple[Tensor, Tensor]
    ) -> Tensor:
        """Shrink towards no shift, with just enough of the weight on the slope that `slopes @ shift` reaches `need`."""
        push = rate * slopes
        damping = 1 + 2 * rate * self.l2

        def moved(share: Tensor) -> tuple[Tensor, Tensor]:
            pushed = torch.addcmul(start, share[:, None], push)
            shift = ((pushed - pushed.clamp(-rate, rate)) / damping).clamp(*box)
            return shift, (shift * slopes).sum(1)

        if not weights.any():
            return moved(weights)[0]
        # Bisection on the logarithm, since the weight may be far larger than what is needed.
        low = torch.minimum(weights, 1e-2 / slopes.abs().amax(1).clamp_min(_TINY))
        high = weights
        for _ in range(_HALVINGS):
            middle = (low * high).sqrt()
            enough = moved(middle)[1] >= need
            low = low.where(enough, middle)
            high = middle.where(enough, high)
        short, short_gain = moved(low)
        long, long_gain = moved(high)
        share = ((need - short_gain) / (long_gain - short_gain).clamp_min(_TINY)).clamp(0, 1)
        return short.lerp(long, share[:, None])
