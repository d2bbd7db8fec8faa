"""Minimises Eq. 1 for a batch: all images and all their explanations move together."""

from collections.abc import Callable
from typing import Self

import attrs
import torch
from torch import Tensor

from pellucid_dive import kernels
from pellucid_dive.generator.latent_space import LatentSpace
from pellucid_dive.images.classifier import SAFETY, Classifier, Verdict, log_odds, within_range
from pellucid_dive.search import step_loops

_EASING = 0.7  # After a step that gains too little, the penalties shrink by this and the rate grows by its root.
_MIN_GAIN = 0.1  # The share of the remaining way, in log-odds, that a step should cover.
_MAX_RATE = 4.0  # The most by which easing may lengthen a step.
_REFINEMENTS = 6  # The most passes of the model that stepping back to the margin may take.


@attrs.frozen(kw_only=True)
class SearchSettings:
    probability: float
    margin: float
    steps: int
    step_size: float
    proximity: float
    sparsity: float
    diversity: float
    adaptive: bool


@attrs.frozen(eq=False)
class SearchProblem:
    """A batch of images with their targets, and what a change of their codes makes of them."""

    space: LatentSpace
    classifier: Classifier
    images: Tensor  # From -1 to 1.
    codes: Tensor
    detail: Tensor  # What is added to every decoded image.
    targets: Tensor
    away: bool = False  # Whether the aim is any class but the target.

    @classmethod
    @torch.no_grad()
    def of(cls, space: LatentSpace, classifier: Classifier, images: Tensor, targets: Tensor, residual: bool) -> Self:
        codes = space.encode(images)[0]
        detail = images - space.decode(codes) if residual else torch.zeros_like(images)
        return cls(space, classifier, images, codes, detail, targets)

    def render(self, rows: Tensor, changes: Tensor) -> Tensor:
        """These images, with their codes changed."""
        decoded = self.space.decode(self.codes[rows] + changes) + self.detail[rows]
        return within_range(decoded, self.images[rows])

    def judge(self, rows: Tensor, rendered: Tensor) -> Verdict:
        verdict = self.classifier.verdict(rendered, self.targets[rows])
        return Verdict(-verdict.odds, -verdict.odds) if self.away else verdict


@attrs.frozen(eq=False)
class SearchOutcome:
    """For each image and explanation."""

    changes: Tensor
    reached: Tensor
    odds: Tensor  # The highest log-odds seen.
    steps: Tensor
    path: list[tuple[Tensor, Tensor]]  # If asked for: the changes and their log-odds at each step.
    graphed: bool


class Descent:
    """The state of a search. It changes only in place, so that a CUDA graph can replay `advance`."""

    def __init__(self, problem: SearchProblem, start: Tensor, masks: Tensor, settings: SearchSettings) -> None:
        self.problem = problem
        self.masks = masks
        self.settings = settings
        self.goal = log_odds(settings.probability) + SAFETY
        self.sizes = problem.space.step_sizes(problem.codes)[:, None]
        self.change = start * masks * self.sizes[..., None]
        self.judged, self.before, self.first = self.change.clone(), self.change.clone(), torch.zeros_like(start)
        self.second = start.new_zeros(start.shape[:2])
        self.steps_taken = start.new_zeros(start.shape[:2])
        self.odds, self.odds_before, self.best = (torch.full_like(self.steps_taken, -torch.inf) for _ in range(3))
        self.ease = torch.ones_like(self.steps_taken)
        self.step = start.new_zeros(())
        self.moving = torch.ones_like(self.steps_taken, dtype=torch.bool)

    @torch.enable_grad()
    def evaluate(self, rows: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
        """The log-odds, whether they suffice, and the gradient of the terms that pass through the decoder."""
        changes = self.change[rows, slots].requires_grad_()
        rendered = self.problem.render(rows, changes)
        verdict = self.problem.judge(rows, rendered)
        distance = (rendered - self.problem.images[rows]).abs().mean((1, 2, 3)) / 2
        loss = torch.nn.functional.softplus(-verdict.odds) + self.settings.proximity * self.ease[rows, slots] * distance
        (gradient,) = torch.autograd.grad(loss.sum(), changes)
        return verdict.odds.detach(), verdict.reaches(self.settings.probability), gradient

    def advance(self, rows: Tensor, slots: Tensor) -> None:
        """Judge these explanations, and move those that are still short. Finished ones may be among them."""
        settings, moving = self.settings, self.moving
        new_odds, new_done, new_gradient = self.evaluate(rows, slots)
        odds = self.odds.index_put((rows, slots), new_odds)
        done = (~moving).index_put((rows, slots), new_done)
        gradient = torch.zeros_like(self.change).index_put((rows, slots), new_gradient)
        for kept, new in ((self.odds_before, self.odds), (self.odds, odds), (self.steps_taken, self.step)):
            kept.copy_(torch.where(moving, new, kept))
        self.judged.copy_(self.change)
        moving &= ~done
        if settings.adaptive:
            stalled = moving & (self.odds - self.best < _MIN_GAIN * (self.goal - self.best))
            self.ease.copy_(torch.where(stalled, self.ease * _EASING, self.ease))
        self.best.copy_(torch.maximum(self.best, self.odds))
        self.before.copy_(torch.where(moving[..., None], self.change, self.before))
        self.step += 1
        stride = settings.step_size * self.problem.space.step_scale
        rates = moving * stride * self.sizes * self.ease.rsqrt().clamp(max=_MAX_RATE)
        sparsity = self.ease * (settings.proximity * settings.sparsity) / self.sizes
        diversity = self.ease * settings.diversity
        kernels.latent_step(
            self.change, self.first, self.second, gradient, self.masks, rates, sparsity, diversity, self.step
        )


def search(
    problem: SearchProblem, start: Tensor, masks: Tensor, settings: SearchSettings, record: bool = False
) -> SearchOutcome:
    """Move each change from `start` (images, count, latent) until the model gives its target the wanted probability."""
    state = Descent(problem, start, masks, settings)
    path = []
    graphed = False
    if record:
        step_loops.run_compacting(
            state, settings.steps + 1, lambda: path.append((state.judged.clone(), state.odds.clone()))
        )
    elif step_loops.is_asynchronous(start):
        graphed = step_loops.run_in_spans(state, settings.steps + 1, problem.classifier.adapter.meter.add)
    else:
        step_loops.run_compacting(state, settings.steps + 1)
    crossed = ~state.moving & (state.steps_taken > 0)

    def judge(at: tuple[Tensor, ...], changes: Tensor) -> tuple[Tensor, Tensor]:
        verdict = problem.judge(at[0], problem.render(at[0], changes))
        return verdict.odds, verdict.reaches(settings.probability)

    changes = pull_back(judge, (state.before, state.odds_before), (state.judged, state.odds), crossed, settings)
    return SearchOutcome(changes, ~state.moving, state.best, state.steps_taken, path, graphed)


@torch.no_grad()
def pull_back(
    judge: Callable[[tuple[Tensor, ...], Tensor], tuple[Tensor, Tensor]],
    short: tuple[Tensor, Tensor],
    past: tuple[Tensor, Tensor],
    crossed: Tensor,
    settings: SearchSettings,
) -> Tensor:
    """Go back from points `past` the wanted probability towards points `short` of it, to within the margin.

    Both come with their log-odds, and are overwritten. `judge(indices, points)` gives the log-odds of new points, and
    whether they are valid. Only the `crossed` points move.
    """
    low, low_odds = short
    high, high_odds = past
    ceiling = log_odds(settings.probability + settings.margin)
    aim = log_odds(settings.probability + min(settings.margin, 1 - settings.probability) / 2)
    for _ in range(_REFINEMENTS):
        at = (crossed & (high_odds > ceiling)).nonzero(as_tuple=True)
        if not len(at[0]):
            break
        share = ((aim - low_odds[at]) / (high_odds[at] - low_odds[at])).clamp(0.05, 0.95)
        # A point that is likely enough and yet not valid says nothing of where the limit lies: halve the way.
        share = torch.where(low_odds[at] < aim, share, 0.5)
        middle = low[at].lerp(high[at], share[:, None])
        odds, valid = judge(at, middle)
        for points, their_odds, moved in ((high, high_odds, valid), (low, low_odds, ~valid)):
            points[at] = torch.where(moved[:, None], middle, points[at])
            their_odds[at] = torch.where(moved, odds, their_odds[at])
    return high
