"""Changes that flip the model, on their way to becoming answers: borrowed, pruned, and thinned out."""

from collections.abc import Sequence
from typing import Self

import attrs
import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.images.classifier import Classifier, log_odds
from pellucid_dive.images.visibility import is_plain_to_see, is_visible, size_of
from pellucid_dive.search import pruning
from pellucid_dive.search.descent import SearchOutcome, SearchProblem, SearchSettings, pull_back
from pellucid_dive.search.donors import Donors
from pellucid_dive.search.edits import Edit

_LOCAL_KINDS = ("latent", "patch", "mark", "overlay")  # These are cut down to a place.
KINDS = (*_LOCAL_KINDS, "brightness", "tint", "recolouring", "palette", "blur", "sharpening", "texture")
_OVERSHOOT = 2.0  # An image may lie further from the target class than the mean of its own class does.
_IGNORED = 0.25  # The model ignores a change that takes it less than this share of the way to the wanted probability.
_SAME_START = 0.9  # Changes with this cosine would be pruned alike, so only one of them is.
_SAME_KIND = 0.5  # The cosine from which two answers for one image count as one.
_UPPER_MARGIN = 0.7  # How far up the margin a weakened change should stay.
_MAX_EXCESS = 3.0  # An answer this many times as large as the image's smallest shows more than the model needs.


@attrs.frozen(eq=False)
class Candidates:
    """Changes to the images of one batch, any number for each."""

    rows: Tensor  # The image of each.
    changes: Tensor  # (candidates, channels, height, width)
    kinds: Tensor  # Positions in KINDS.
    slots: Tensor  # Which of the image's descents it came from, or -1.

    @classmethod
    def of(cls, kind: str, rows: Tensor, changes: Tensor, slots: Tensor | None = None) -> Self:
        kinds = torch.full_like(rows, KINDS.index(kind))
        return cls(rows, changes, kinds, torch.full_like(rows, -1) if slots is None else slots)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        fields = zip(*(attrs.astuple(part, recurse=False) for part in parts), strict=True)
        return cls(*map(torch.cat, fields))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Tensor) -> Self:
        return type(self)(*(field[chosen] for field in attrs.astuple(self, recurse=False)))


@attrs.frozen(eq=False)
class ImageBatch:
    """Images from -1 to 1, each with the class that it should get."""

    classifier: Classifier
    images: Tensor
    targets: Tensor
    settings: SearchSettings

    def judge(self, rows: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
        """The target's log-odds after each change, and whether the change both suffices and can be seen."""
        images = self.images[rows]
        verdict = self.classifier.judge(images + changes, self.targets[rows])
        return verdict.odds, verdict.reaches(self.settings.probability) & is_visible(images, changes)


def descended(problem: SearchProblem, outcome: SearchOutcome) -> Candidates:
    """The changes with which the latent search reached its goal."""
    rows, slots = outcome.reached.nonzero(as_tuple=True)
    images = problem.images[rows]
    changed = problem.render(rows, outcome.changes[rows, slots]) if len(rows) else images
    return Candidates.of("latent", rows, changed - images, slots)


def borrow(batch: ImageBatch, donors: Donors, sources: Tensor, patches: int) -> tuple[list[Candidates], Tensor]:
    """Try the edits that real images suggest, with `patches` donors for each image. `sources` are the images' classes.

    Returns the edits that suffice, and the images with all those edits of style made that the model ignores.
    """
    rows = torch.arange(len(batch.images), device=batch.images.device)
    sufficient = []
    for nearest in donors.nearest(batch.images, batch.targets, patches):
        changes = nearest - batch.images
        is_valid = batch.judge(rows, changes)[1]
        sufficient.append(Candidates.of("patch", rows, changes)[is_valid])
    edits = donors.class_edits(sources, batch.targets)
    sufficient += [_sufficient(batch, rows, edit) for edit in edits]
    return sufficient, _with_ignored_edits(batch, [edit for edit in edits if not edit.local])


def _sufficient(batch: ImageBatch, rows: Tensor, edit: Edit) -> Candidates:
    """The edit on those images for which it suffices, if need be with more strength."""
    changes = edit.change(batch.images)
    valid = batch.judge(rows, changes)[1]
    short = rows[~valid]
    if len(short) and edit.may_overshoot:
        changes[short] = edit.change(batch.images, _OVERSHOOT)[short]
        valid[short] = batch.judge(short, changes[short])[1]
    return Candidates.of(edit.kind, rows, changes)[valid]


def _with_ignored_edits(batch: ImageBatch, edits: list[Edit]) -> Tensor:
    """The images after each edit in turn, as long as the model's answer stays about where it was."""
    images = batch.images
    start = batch.classifier.judge(images, batch.targets).odds
    tolerance = _IGNORED * (log_odds(batch.settings.probability) - start).abs()
    for edit in edits:
        edited = images + edit.change(images)
        unmoved = (batch.classifier.judge(edited, batch.targets).odds - start).abs() < tolerance
        images = torch.where(unmoved[:, None, None, None], edited, images)
    return images


def refine(batch: ImageBatch, candidates: Candidates) -> Candidates:
    """Each visible candidate without what the model does not need of it, and no stronger than it must be."""
    if len(candidates):
        candidates = candidates[is_visible(batch.images[candidates.rows], candidates.changes)]
    if not len(candidates):
        return candidates
    candidates = _distinct(candidates, _SAME_START)
    rows = candidates.rows
    local = candidates.kinds < len(_LOCAL_KINDS)
    changes = pruning.prune(
        batch.classifier, batch.images[rows], candidates.changes, batch.targets[rows], local, batch.settings.probability
    )
    candidates = weaken(batch, attrs.evolve(candidates, changes=changes))
    is_borrowed = candidates.slots < 0
    candidates = candidates[is_borrowed | is_plain_to_see(batch.images[candidates.rows], candidates.changes)]
    if not len(candidates):
        return candidates
    candidates = _distinct(candidates, _SAME_KIND)
    sizes = size_of(candidates.changes)
    smallest = sizes.new_zeros(len(batch.images)).scatter_reduce(0, candidates.rows, sizes, "amin", include_self=False)
    return candidates[sizes <= _MAX_EXCESS * smallest[candidates.rows]]


def weaken(batch: ImageBatch, candidates: Candidates) -> Candidates:
    """Scale each change down until it passes the wanted probability by no more than the margin, or is barely seen."""
    rows, changes = candidates.rows, candidates.changes

    def judge(at: tuple[Tensor, ...], strengths: Tensor) -> tuple[Tensor, Tensor]:
        return batch.judge(rows[at], strengths[..., None, None] * changes[at])

    unchanged = changes.new_zeros(len(rows), 1), batch.classifier.judge(batch.images, batch.targets).odds[rows]
    changed = changes.new_ones(len(rows), 1), batch.judge(rows, changes)[0]
    # A pruned change has nothing to spare, so it is left near the top of the margin.
    settings = batch.settings
    spare = _UPPER_MARGIN * min(settings.margin, 1 - settings.probability)
    upper = attrs.evolve(settings, probability=settings.probability + spare, margin=settings.margin - spare)
    strengths = pull_back(judge, unchanged, changed, torch.ones_like(rows, dtype=torch.bool), upper)
    return attrs.evolve(candidates, changes=strengths[..., None, None] * changes)


def _distinct(candidates: Candidates, max_cosine: float) -> Candidates:
    """Of each image's changes, the smallest first, those that differ enough from all that were kept before them."""
    candidates = candidates[size_of(candidates.changes).argsort(stable=True)]
    candidates = candidates[candidates.rows.argsort(stable=True)]
    rows = candidates.rows
    ranks = torch.arange(len(rows), device=rows.device) - torch.searchsorted(rows, rows)
    units = candidates.changes.new_zeros(int(rows.max()) + 1, int(ranks.max()) + 1, candidates.changes[0].numel())
    units[rows, ranks] = functional.normalize(candidates.changes.flatten(1))
    alike = units @ units.mT >= max_cosine
    kept = torch.zeros_like(alike[:, 0])
    for rank in range(units.shape[1]):
        kept[:, rank] = ~(alike[:, rank] & kept).any(1)
    return candidates[kept[rows, ranks]]
