"""Undoes whatever part of a change the model does not need, in colour and in place.

The gradient times the change estimates what each part adds to the target's log-odds. The estimate only proposes what
to undo: the model itself confirms each step. Images and changes are (images, channels, height, width).
"""

import torch
from torch import Tensor

from pellucid_dive.images.classifier import Classifier, within_range
from pellucid_dive.images.regions import attended, in_cells, in_pixels, smoothed
from pellucid_dive.images.visibility import is_visible

_UNUSED_COLOUR = 0.25  # Of brightness and colour, one is unused if it does under this share of the other, for its size.
_UNSEEN_CHANNEL = 0.05  # As a share of the attention that the most watched channel gets.
_ROUNDS = 4  # Each costs a gradient of the model.
_STRICTNESS = 0.5  # A cell stays if it gains this share of the mean. It is halved after a round that undid too much.
# Signed gains count for a wide neighbourhood, in cells. Masks that follow them closely give adversarial patterns,
# which flip this model and no other.
_GAIN_BLUR = 3.0
_ATTENTION_BLUR = 0.7
_SOFT_EDGE = 0.25  # A cell fades out of the mask as it falls this share short of the limit.
_UNMOVED = 0.03  # A probability that moves by less than this has not needed what was undone.
_HANDOVERS = 8  # Each passes on at least a third of the brightness that is still missing.
_TINY = 1e-12


def prune(
    classifier: Classifier, images: Tensor, changes: Tensor, targets: Tensor, local: Tensor, probability: float
) -> Tensor:
    """The least of each change that is still visible and gives its target this probability, as the whole change does.

    A `local` change is cut down to the few places that do most. The others keep all places that the model looks at.
    """
    # Half way, the model has not yet made up its mind, and its gradient says most about the whole change.
    gradients = classifier.gradients(images + changes / 2, targets)[1]
    channels = seen_channels(gradients)
    changes = _if_valid(classifier, images, channels * changes, changes, targets, probability)
    plainer = within_range(images + channels * _in_used_colours(changes, gradients), images) - images
    changes = _if_valid(classifier, images, plainer, changes, targets, probability)

    gains = in_cells(gradients * changes)
    attention = in_cells(gradients.abs())
    costs = in_cells(changes.abs())
    kept = torch.ones_like(costs)
    proposed = attended(gradients)
    strictness = torch.full((len(images),), _STRICTNESS, device=images.device)
    rows = torch.arange(len(images), device=images.device)
    for attempt in range(_ROUNDS):
        trials = in_pixels(proposed, images) * changes[rows]
        verdict, gradients = classifier.gradients(images[rows] + trials, targets[rows])
        valid = verdict.reaches(probability) & is_visible(images[rows], trials)
        kept[rows] = torch.where(valid[:, None, None, None], proposed, kept[rows])
        weight = 1 / (attempt + 2)  # For the mean over all gradients so far.
        gains[rows] = gains[rows].lerp(in_cells(gradients * changes[rows]), weight)
        attention[rows] = attention[rows].lerp(in_cells(gradients.abs()), weight)
        if attempt:
            strictness[rows] = torch.where(valid, strictness[rows], strictness[rows] / 2)
        rows = rows[local[rows]]
        if not len(rows):
            break
        proposed = _worthwhile_cells(gains[rows], attention[rows], costs[rows], kept[rows], strictness[rows])
    return in_pixels(kept, images) * changes


def without_ignored(classifier: Classifier, images: Tensor, changes: Tensor, targets: Tensor) -> Tensor:
    """The changes without the channels, colours and places that the model ignores, if its probability then stays."""
    gradients = classifier.gradients(images + changes / 2, targets)[1]
    gradients = gradients * (gradients * changes).sum((1, 2, 3), keepdim=True).sign()  # Along the change, either way.
    reached = classifier.judge(images + changes, targets).odds.sigmoid()

    def if_unmoved(trials: Tensor, changes: Tensor) -> Tensor:
        moved = classifier.judge(images + trials, targets).odds.sigmoid() - reached
        return torch.where(moved.abs()[:, None, None, None] <= _UNMOVED, trials, changes)

    if images.shape[1] > 1:
        plainer = seen_channels(gradients) * _in_used_colours(changes, gradients)
        changes = if_unmoved(_as_bright_within_range(images, plainer, gradients), changes)
    return if_unmoved(in_pixels(attended(gradients), images) * changes, changes)


def _as_bright_within_range(images: Tensor, changes: Tensor, gradients: Tensor) -> Tensor:
    """The changes, cut off at black and white. The brightness that one channel loses so goes to the others."""
    held = within_range(images + changes, images) - images
    seen = seen_channels(gradients)
    for _ in range(_HANDOVERS):
        lost, _ = split_colour(changes - held, gradients)
        held = within_range(images + held + seen * lost, images) - images
    return held


def _if_valid(
    classifier: Classifier, images: Tensor, trials: Tensor, changes: Tensor, targets: Tensor, probability: float
) -> Tensor:
    """The trials that suffice and can be seen, and for the other images their changes."""
    if torch.equal(trials, changes):
        return changes
    valid = classifier.judge(images + trials, targets).reaches(probability) & is_visible(images, trials)
    return torch.where(valid[:, None, None, None], trials, changes)


def seen_channels(gradients: Tensor) -> Tensor:
    """(images, channels, 1, 1): 1 for the channels to which the model pays any real attention."""
    attention = gradients.abs().sum((2, 3), keepdim=True)
    return (attention >= _UNSEEN_CHANNEL * attention.amax(1, keepdim=True)).to(gradients)


def split_colour(changes: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
    """Each change as its brightness and its colour.

    The channels count towards brightness as the model weighs them, so a model of grey images sees none of the colour.
    """
    weights = gradients.abs().sum((2, 3), keepdim=True) + _TINY
    brightness = (changes * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    return brightness.expand_as(changes), changes - brightness


def _in_used_colours(changes: Tensor, gradients: Tensor) -> Tensor:
    """Each change without its brightness or without its colour, if that part does little."""
    parts = torch.stack(split_colour(changes, gradients))
    worth = (parts * gradients).sum((2, 3, 4)) / (parts.abs().sum((2, 3, 4)) + _TINY)
    is_used = worth >= _UNUSED_COLOUR * worth.amax(0).clamp_min(0)
    return (parts * is_used[..., None, None, None]).sum(0)


def _worthwhile_cells(gains: Tensor, attention: Tensor, costs: Tensor, kept: Tensor, strictness: Tensor) -> Tensor:
    """The cells that gain, for their cost, at least the share `strictness` of what the `kept` ones do.

    They must also get half that share of the model's attention, which can be judged cell by cell.
    """
    weights = kept * costs / ((kept * costs).sum((1, 2, 3), keepdim=True) + _TINY)

    def at_least(share: Tensor, values: Tensor) -> Tensor:
        limit = share[:, None, None, None] * (weights * values).sum((1, 2, 3), keepdim=True)
        return (1 + (values / limit.clamp_min(_TINY) - 1) / _SOFT_EDGE).clamp(0, 1)

    worth = smoothed(gains, _GAIN_BLUR) / (smoothed(costs, _GAIN_BLUR) + _TINY)
    is_attended = at_least(strictness / 2, smoothed(attention, _ATTENTION_BLUR)) * (attention > 0)
    return at_least(strictness, worth) * is_attended
