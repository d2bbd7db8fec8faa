"""Minimises Eq. 1 for a batch: all images and all their explanations move together."""

from typing import Self

import attrs
import torch
from torch import Tensor

from pellucid import NetworkAdapter
from pellucid_dive import kernels, stepping
from pellucid_dive.space import Pixels, Space

_EASING = 0.7  # After a step that gains too little, the penalties shrink by this and the rate grows by its root.
_LEAST_GAIN = 0.1  # The share of the remaining way, in log-odds, that a step should cover.
_MOST_RATE = 4.0
_REFINEMENTS = 6
_SAFETY = 1e-3  # In log-odds: keeps an answer valid when the model rounds otherwise in another batch.


@attrs.frozen(kw_only=True)
class Settings:
    probability: float
    margin: float
    steps: int
    step_size: float
    proximity: float
    sparsity: float
    diversity: float
    adaptive: bool


@attrs.frozen(eq=False)
class Scene:
    """A batch of images with their targets, and what a change of their codes makes of them."""

    space: Space
    pixels: Pixels
    adapter: NetworkAdapter
    images: Tensor  # From -1 to 1.
    codes: Tensor
    detail: Tensor  # What is added to every decoded image.
    targets: Tensor
    whole: bool  # Whether the model's pixels are whole numbers.
    away: bool = False  # Whether the aim is any class but the target.

    @classmethod
    @torch.no_grad()
    def of(
        cls,
        space: Space,
        pixels: Pixels,
        adapter: NetworkAdapter,
        images: Tensor,
        targets: Tensor,
        residual: bool,
        whole: bool,
    ) -> Self:
        codes = space.encode(images)[0]
        detail = images - space.decode(codes) if residual else torch.zeros_like(images)
        return cls(space, pixels, adapter, images, codes, detail, targets, whole)

    def render(self, rows: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
        """The changed images from -1 to 1, and exactly as the model would be handed them."""
        unit = self.space.decode(self.codes[rows] + changes) + self.detail[rows]
        unit = unit.clamp(self.images[rows].clamp(max=-1), self.images[rows].clamp(min=1))
        shown = self.pixels.to_model(unit)
        return unit, shown + (shown.round() - shown).detach() if self.whole else shown

    def judge(self, rows: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
        """The log-odds of the target, and by how much it leads the best other class."""
        logs = self.adapter.log_probabilities(shown)
        targets = self.targets[rows, None]
        own, others = logs.gather(1, targets)[:, 0], logs.scatter(1, targets, -torch.inf)
        odds = own - others.logsumexp(1)
        return (-odds, -odds) if self.away else (odds, own - others.amax(1))


@attrs.frozen(eq=False)
class Outcome:
    """For each image and explanation."""

    changes: Tensor
    reached: Tensor
    odds: Tensor  # The highest log-odds seen.
    steps: Tensor
    path: list[tuple[Tensor, Tensor]]  # If asked for: the changes and their log-odds at each step.
    graphed: bool


class Descent:
    """The state of a search. It changes only in place, so that a CUDA graph can replay `advance`."""

    def __init__(self, scene: Scene, start: Tensor, masks: Tensor, settings: Settings) -> None:
        self.scene, self.masks, self.settings = scene, masks, settings
        self.goal = _odds(settings.probability) + _SAFETY
        self.sizes = scene.space.step_sizes(scene.codes)[:, None]
        self.change = start * masks * self.sizes[..., None]
        self.judged, self.before, self.first = self.change.clone(), self.change.clone(), torch.zeros_like(start)
        self.second, self.taken = start.new_zeros(start.shape[:2]), start.new_zeros(start.shape[:2])
        self.odds, self.odds_before, self.best = (torch.full_like(self.taken, -torch.inf) for _ in range(3))
        self.ease, self.step = torch.ones_like(self.taken), start.new_zeros(())
        self.moving = torch.ones_like(self.taken, dtype=torch.bool)

    @torch.enable_grad()
    def evaluate(self, rows: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
        """The log-odds, whether they suffice, and the gradient of the terms that pass through the decoder."""
        changes = self.change[rows, slots].requires_grad_()
        unit, shown = self.scene.render(rows, changes)
        odds, lead = self.scene.judge(rows, shown)
        distance = (unit - self.scene.images[rows]).abs().mean((1, 2, 3)) / 2
        loss = torch.nn.functional.softplus(-odds) + self.settings.proximity * self.ease[rows, slots] * distance
        return odds.detach(), (odds >= self.goal) & (lead > _SAFETY), torch.autograd.grad(loss.sum(), changes)[0]

    def advance(self, rows: Tensor, slots: Tensor) -> None:
        """Judge these explanations, and move those that are still short. Finished ones may be among them."""
        settings, moving = self.settings, self.moving
        found = zip((self.odds, ~moving, torch.zeros_like(self.change)), self.evaluate(rows, slots), strict=True)
        odds, done, gradient = (whole.index_put((rows, slots), part) for whole, part in found)
        for kept, new in ((self.odds_before, self.odds), (self.odds, odds), (self.taken, self.step)):
            kept.copy_(torch.where(moving, new, kept))
        self.judged.copy_(self.change)
        moving &= ~done
        if settings.adaptive:
            stalled = moving & (self.odds - self.best < _LEAST_GAIN * (self.goal - self.best))
            self.ease.copy_(torch.where(stalled, self.ease * _EASING, self.ease))
        self.best.copy_(torch.maximum(self.best, self.odds))
        self.before.copy_(torch.where(moving[..., None], self.change, self.before))
        self.step += 1
        stride = settings.step_size * self.scene.space.pace
        rates = moving * stride * self.sizes * self.ease.rsqrt().clamp(max=_MOST_RATE)
        weights = self.ease * (settings.proximity * settings.sparsity) / self.sizes, self.ease * settings.diversity
        kernels.latent_step(self.change, self.first, self.second, gradient, self.masks, rates, *weights, self.step)


def search(scene: Scene, start: Tensor, masks: Tensor, settings: Settings, record: bool = False) -> Outcome:
    """Move each change from `start` (images, count, latent) until the model gives its target the wanted probability."""
    state, path, graphed = Descent(scene, start, masks, settings), [], False
    if record:
        stepping.run_compacting(
            state, settings.steps + 1, lambda: path.append((state.judged.clone(), state.odds.clone()))
        )
    elif stepping.is_asynchronous(start):
        graphed = stepping.run_in_spans(state, settings.steps + 1, scene.adapter.meter.add)
    else:
        stepping.run_compacting(state, settings.steps + 1)
    crossed = ~state.moving & (state.taken > 0)
    changes = _pulled_back(scene, (state.before, state.odds_before), (state.judged, state.odds), crossed, settings)
    return Outcome(changes, ~state.moving, state.best, state.taken, path, graphed)


@torch.no_grad()
def _pulled_back(
    scene: Scene, short: tuple[Tensor, Tensor], past: tuple[Tensor, Tensor], crossed: Tensor, settings: Settings
) -> Tensor:
    """Go back along the last step, from `past` the wanted probability towards `short` of it, to within the margin."""
    (low, low_odds), (high, high_odds) = short, past
    goal, ceiling = _odds(settings.probability) + _SAFETY, _odds(settings.probability + settings.margin)
    aim = _odds(settings.probability + min(settings.margin, 1 - settings.probability) / 2)
    for _ in range(_REFINEMENTS):
        at = (crossed & (high_odds > ceiling)).nonzero(as_tuple=True)
        if not len(at[0]):
            break
        share = ((aim - low_odds[at]) / (high_odds[at] - low_odds[at])).clamp(0.05, 0.95)
        middle = low[at].lerp(high[at], share[:, None])
        odds, lead = scene.judge(at[0], scene.render(at[0], middle)[1])
        valid = (odds >= goal) & (lead > _SAFETY)
        for changes, their_odds, moved in ((high, high_odds, valid), (low, low_odds, ~valid)):
            changes[at] = torch.where(moved[:, None], middle, changes[at])
            their_odds[at] = torch.where(moved, odds, their_odds[at])
    return high


def _odds(probability: float) -> float:
    return float(torch.logit(torch.tensor(min(probability, 1.0), dtype=torch.float64)))
