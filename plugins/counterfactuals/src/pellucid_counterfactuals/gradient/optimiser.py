"""One optimiser for many lanes at once: rows, starts, and weights of the prediction's loss.

A lane minimises `weight * max(0, -margin) + l1 * |shift| + l2 * |shift|^2 + penalty` within a box, by FISTA. The hinge
is linearised inside the proximal step rather than outside it, so a step ends on the boundary instead of across it, and
needs no learning rate from the user. A weight grows for as long as its lane has not met the goal.
"""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import torch
from torch import Tensor

# From (lanes, features) shifts and the numbers of their lanes, to a value and its gradient.
Slope = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

_HALVINGS = 9
_GROWTH, _MAX_WEIGHT = 1.4, 1e7
_COOLING, _COOLING_BEFORE = 0.88, 0.98  # Of the step, after and before the goal was first met.
_COLD, _STILL = 1e-2, 1e-4  # Shares of a lane's length at which its step, or its move, ends it.
_OVERSHOOT = 0.03


class Outcome(NamedTuple):
    shifts: Tensor  # The best that met the goal, or else the nearest to it.
    losses: Tensor  # Infinite where none did.
    flat: Tensor


@attrs.frozen(kw_only=True)
class Optimiser:
    l1: float
    l2: float
    steps: int

    def run(
        self, margin: Slope, penalty: Slope | None, low: Tensor, high: Tensor, weights: Tensor, guided: bool = True
    ) -> Outcome:
        """`weights` are relative to the least that moves a lane at all. Unless `guided`, they weigh the penalty."""
        lanes, point = torch.arange(len(low)), torch.zeros_like(low)
        best, losses, nearest = (
            point.clone(),
            low.new_full((len(low),), torch.inf),
            low.new_full((len(low),), -torch.inf),
        )
        margins, slopes = margin(point, lanes)
        steepest = (slopes.abs() * torch.where(slopes > 0, high > 0, low < 0)).amax(1).clamp_min(1e-300)
        flat, reach = ~slopes.any(1), torch.maximum(high, -low).amax(1)
        length = (
            torch.minimum(margins.abs() / steepest, reach.clamp_max(3).where(reach.isfinite(), reach))
            if guided
            else reach
        )
        length = length.clamp(1e-9, 1e9)
        step, weights = (
            length * (weights.sqrt() / 4 if guided else 1) / self.l1,
            weights * self.l1 / (steepest if guided else 1),
        )
        most, previous, momentum = weights * _MAX_WEIGHT, point, torch.zeros_like(step)
        for _ in range(self.steps):
            extra, pull = penalty(point, lanes) if penalty else (torch.zeros_like(step), torch.zeros_like(point))
            met = margins >= 0
            loss = (self.l1 * point.abs().sum(1) + self.l2 * point.square().sum(1) + extra * guided).where(
                met, torch.inf
            )
            better = (loss < losses[lanes]) | (losses[lanes].isinf() & (margins > nearest[lanes]))
            best[lanes[better]], losses[lanes[better]], nearest[lanes[better]] = (
                point[better],
                loss[better],
                margins[better],
            )
            ever = losses[lanes].isfinite()
            if not guided:
                extra, pull = extra * weights, pull * weights[:, None]
            # A longer step than this would overshoot the penalty's own minimum.
            rate = torch.minimum(step, extra / pull.square().sum(1).clamp_min(1e-300)).where(pull.any(1), step)[:, None]
            box = torch.maximum(low, point - 2 * length[:, None]), torch.minimum(high, point + 2 * length[:, None])
            need = _OVERSHOOT * step * self.l1 * slopes.abs().amax(1) - margins + (slopes * point).sum(1)
            moved = self._proximal(point - rate * pull, rate, slopes, need, weights * guided, box)
            change = moved - previous
            momentum = (momentum + 1) * (((moved - point) * change).sum(1) > 0)  # It starts again when it turns.
            ahead = (moved + ((momentum - 1).clamp_min(0) / (momentum + 2))[:, None] * change).clamp(low, high)
            still = change.abs().amax(1) < _STILL * length
            done = (ever & ((step * self.l1 < _COLD * length) | (still & met) | (not guided))) | (
                still & (weights >= most)
            )
            done |= ~(slopes.any(1) | pull.any(1)) | (reach == 0)
            weights = weights.where(ever & met, torch.minimum(weights * torch.where(still, 8, _GROWTH), most))
            step = step * torch.where(ever, _COOLING, _COOLING_BEFORE)
            state = lanes, ahead, moved, low, high, length, reach, step, weights, most, momentum
            lanes, point, previous, low, high, length, reach, step, weights, most, momentum = (
                (own[~done] for own in state) if done.any() else state
            )
            if not len(lanes):
                break
            margins, slopes = margin(point, lanes)
        return Outcome(best, losses, flat)

    def _proximal(
        self, start: Tensor, rate: Tensor, slopes: Tensor, need: Tensor, weights: Tensor, box: tuple[Tensor, Tensor]
    ) -> Tensor:
        """Shrink towards no shift, with just enough of the weight on the slope that `slopes @ shift` reaches `need`."""
        push, shrink, damping = rate * slopes, rate * self.l1, 1 + 2 * rate * self.l2

        def moved(share: Tensor) -> tuple[Tensor, Tensor]:
            pushed = torch.addcmul(start, share[:, None], push)
            shift = ((pushed - pushed.clamp(-shrink, shrink)) / damping).clamp(*box)
            return shift, (shift * slopes).sum(1)

        if not weights.any():
            return moved(weights)[0]
        # Bisection on the logarithm, since the weight may be far larger than what is needed.
        low, high = torch.minimum(weights, 1e-2 * self.l1 / slopes.abs().amax(1).clamp_min(1e-300)), weights
        for _ in range(_HALVINGS):
            middle = (low * high).sqrt()
            enough = moved(middle)[1] >= need
            low, high = low.where(enough, middle), middle.where(enough, high)
        (short, less), (long, more) = moved(low), moved(high)
        share = ((need - less) / (more - less).clamp_min(1e-300)).clamp(0, 1)
        return short.lerp(long, share[:, None])
