"""Images or their stand-ins, sorted by the model's class for them, from which searches borrow their first changes."""

from typing import Self

import attrs
import torch
from torch import Tensor

from pellucid_dive.images.classifier import Classifier
from pellucid_dive.search import edits
from pellucid_dive.search.edits import Edit

_MIN_IMAGES = 4  # Fewer say nothing of a class as a whole.


@attrs.frozen(eq=False)
class Donors:
    images: Tensor  # From -1 to 1.
    classes: Tensor  # Positions among the model's classes.
    _edits: dict[tuple[int, int], list[Edit]] = attrs.field(init=False, factory=dict)

    @classmethod
    def of(cls, images: Tensor, classifier: Classifier) -> Self:
        return cls(images, classifier.classes(images))

    @classmethod
    def of_stand_ins(cls, images: Tensor, classifier: Classifier) -> Self:
        """Of each class, the half that the model is surest of. The others have it by chance, not by a trait."""
        classes = classifier.classes(images)
        odds = classifier.judge(images, classes).odds
        is_kept = torch.zeros_like(classes, dtype=torch.bool)
        for members in classes == classes.unique()[:, None]:
            is_kept |= members & (odds >= odds[members].median())
        return cls(images[is_kept], classes[is_kept])

    def nearest(self, images: Tensor, targets: Tensor, count: int) -> Tensor:
        """(at most `count`, images, ...): the donors of each image's target class that are most like it.

        An image whose target has too few donors stands in for them itself, and so does not change.
        """
        distances = torch.cdist(images.flatten(1), self.images.flatten(1))
        distances, order = distances.masked_fill(self.classes != targets[:, None], torch.inf).sort(stable=True)
        is_donor = distances[:, :count].T.isfinite()
        return torch.where(is_donor[..., None, None, None], self.images[order[:, :count].T], images)

    def class_edits(self, sources: Tensor, targets: Tensor) -> list[Edit]:
        """One edit of each kind, for a batch of images that each go from their own class to their own target."""
        parts: dict[str, list[tuple[Tensor, Edit]]] = {}
        for source, target in torch.stack([sources, targets], 1).unique(dim=0).tolist():
            rows = ((sources == source) & (targets == target)).nonzero()[:, 0]
            if (source, target) not in self._edits:
                self._edits[source, target] = self._between(source, target)
            for edit in self._edits[source, target]:
                parts.setdefault(edit.kind, []).append((rows, edit))
        return [_by_rows(parts[kind]) for kind in sorted(parts)]

    def _between(self, source: int, target: int) -> list[Edit]:
        """The edits from one class to another. If the source has too few images, from all other classes."""
        is_source = self.classes == source
        is_target = self.classes == target
        if source == target or is_source.sum() < _MIN_IMAGES:
            is_source = ~is_target
        if min(is_source.sum(), is_target.sum()) < _MIN_IMAGES:
            return []
        return edits.class_edits(self.images[is_source], self.images[is_target])


def _by_rows(parts: list[tuple[Tensor, Edit]]) -> Edit:
    """Edits of one kind as one, which makes each in its own rows of the batch."""

    def apply(images: Tensor, picks: Tensor) -> Tensor:
        edited = images.clone()
        for rows, edit in parts:
            edited[rows] = edit.apply(images[rows], picks[rows])
        return edited

    _, first = parts[0]
    return attrs.evolve(first, apply=apply)
