"""Minimises Eq. 1 for a batch: all images and all their explanations move together."""

from collections.abc import Callable
from typing import Self

import attrs
import torch
from torch import Tensor

from pellucid_dive import kernels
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
    classify: Callable[[Tensor], Tensor]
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
        classify: Callable[[Tensor], Tensor],
        images: Tensor,
        targets: Tensor,
        residual: bool,
        whole: bool,
    ) -> Self:
        codes = space.encode(images)[0]
        detail = images - space.decode(codes) if residual else torch.zeros_like(images)
        return cls(space, pixels, classify, images, codes, detail, targets, whole)

    def render(self, rows: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
        """The changed images from -1 to 1, and exactly as the model would be handed them."""
        unit = self.space.decode(self.codes[rows] + changes) + self.detail[rows]
        unit = unit.clamp(self.images[rows].clamp(max=-1), self.images[rows].clamp(min=1))
        shown = self.pixels.to_model(unit)
        return unit, shown + (shown.round() - shown).detach() if self.whole else shown

    def judge(self, rows: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
        """The log-odds of the target, and by how much it leads the best other class."""
        logs = self.classify(shown)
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


def search(scene: Scene, start: Tensor, masks: Tensor, settings: Settings, record: bool = False) -> Outcome:
    """Move each change from `start` (images, count, latent) until the model gives its target the wanted probability."""
    sizes = scene.space.step_sizes(scene.codes)[:, None]
    motion = kernels.Motion(start * masks * sizes[..., None], torch.zeros_like(start), start.new_zeros(start.shape[:2]))
    goal = _odds(settings.probability) + _SAFETY
    before = motion.change.clone()
    ease = torch.ones_like(start[..., 0])
    odds, best, odds_before = (torch.full_like(ease, -torch.inf) for _ in range(3))
    moving, taken = torch.ones_like(ease, dtype=torch.bool), torch.zeros_like(ease)
    path = []
    for step in range(settings.steps + 1):
        rows, slots = moving.nonzero(as_tuple=True)
        if not len(rows):
            break
        with torch.enable_grad():
            changes = motion.change[rows, slots].requires_grad_()
            unit, shown = scene.render(rows, changes)
            now, lead = scene.judge(rows, shown)
            distance = (unit - scene.images[rows]).abs().mean((1, 2, 3)) / 2
            loss = torch.nn.functional.softplus(-now) + settings.proximity * ease[rows, slots] * distance
            gradient = torch.zeros_like(start).index_put_((rows, slots), torch.autograd.grad(loss.sum(), changes)[0])
        odds_before[rows, slots] = odds[rows, slots]
        odds[rows, slots], taken[rows, slots] = now.detach(), float(step)
        moving[rows, slots] = ~((now >= goal) & (lead > _SAFETY))
        if record:
            path.append((motion.change.clone(), odds.clone()))
        if settings.adaptive:
            ease = torch.where(moving & (odds - best < _LEAST_GAIN * (goal - best)), ease * _EASING, ease)
        best = torch.maximum(best, odds)
        if step < settings.steps:
            before = torch.where(moving[..., None], motion.change, before)
            rates = moving * settings.step_size * sizes * ease.rsqrt().clamp(max=_MOST_RATE)
            sparsity = ease * (settings.proximity * settings.sparsity) / sizes
            kernels.latent_step(
                motion, gradient, masks, rates, sparsity, ease * settings.diversity, ease.new_tensor(step + 1)
            )
    changes = _pulled_back(scene, (before, odds_before), (motion.change, odds), ~moving & (taken > 0), settings)
    return Outcome(changes, ~moving, best, taken, path)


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
