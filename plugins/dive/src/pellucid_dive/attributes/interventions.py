"""The smallest change that moves an attribute. The model has no part in choosing among the candidates."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid.data import as_array
from pellucid_dive.attributes.scoring import Attribute
from pellucid_dive.auditing.candidates import proposals
from pellucid_dive.auditing.sample import Sample, images_within
from pellucid_dive.changes import forms
from pellucid_dive.images import regions
from pellucid_dive.images.visibility import area_of, size_of

_FAR_ENOUGH = 0.5  # Of the way from the one group's mean to the other's.
_MAX_PAINTED = 0.5  # What hides more replaces the subject.
_KEPT = 0.9  # Of its shift of the attribute, when a pasted part is made smaller.
_LOCAL = 0.125  # Of the image.


class Group(NamedTuple):
    numbers: np.ndarray  # In the sample.
    scores: np.ndarray  # Of the attribute.


class Intervention(NamedTuple):
    change: forms.Change
    sham: forms.Change | None  # For pasted parts: the same parts of images that lack the attribute.
    way: float  # How much of the way to the other group it moves the attribute.
    size: float
    is_local: bool


@attrs.frozen(eq=False)
class Search:
    """For a change that gives the sources as much of the attribute as the targets have."""

    sample: Sample
    attribute: Attribute
    sources: Group
    targets: Group

    def smallest(self, known: Sequence[forms.Change]) -> Intervention | None:
        """Of the changes that the two groups suggest, and some known ones. None if none moves it far enough."""
        compared = images_within(2**21, self.sample.shape, at_least=16, at_most=512)
        images = (self.sample.images(group.numbers[:compared]) for group in (self.sources, self.targets))
        changes = [*(proposal.change for proposal in proposals.from_differences(*images)), *known]
        tried = [self._tried(*self._pasted_parts()), *(self._tried(change, None) for change in changes)]
        fit = [one for one in tried if one.way >= _FAR_ENOUGH and forms.painted_over(one.change) <= _MAX_PAINTED]
        return max(fit, key=lambda one: min(one.way, 1) ** 2 / one.size, default=None)

    def local(self, changes: Sequence[forms.Change]) -> list[Intervention]:
        """Those of these changes that keep to a small place, and move the attribute far enough."""
        tried = [self._tried(change, None) for change in changes]
        return [one for one in tried if one.is_local and one.way >= _FAR_ENOUGH]

    @property
    def _hosts(self) -> Group:
        count = 4 if self.attribute.is_costly else 32
        return Group(self.sources.numbers[:count], self.sources.scores[:count])

    def _ways(self, change: forms.Change, hosts: Group) -> np.ndarray:
        after = self.sample.changed(hosts.numbers, change)
        return (self.attribute.score(after) - hosts.scores) / (self.targets.scores.mean() - self.sources.scores.mean())

    def _tried(self, change: forms.Change, sham: forms.Change | None) -> Intervention:
        changes = forms.added_by(change, self.sample.images(self._hosts.numbers))
        way = float(self._ways(change, self._hosts).mean())
        is_local = bool(area_of(changes).mean() <= _LOCAL) and isinstance(change, forms.Overlay)
        return Intervention(change, sham, way, float(size_of(changes).mean()) + 1e-9, is_local)

    def _pasted_parts(self) -> tuple[forms.Overlay, forms.Overlay]:
        """From each of some targets, the smallest box and the fewest channels that carry the attribute over."""
        count = min(len(self._hosts.numbers), len(self.targets.numbers), 16)
        hosts = Group(*(values[:count] for values in self._hosts))
        chosen = self.targets.numbers[:count]
        donors = self.sample.images(chosen)
        whole = self._ways(forms.Overlay.pasting(donors, torch.ones_like(donors)), hosts)

        def suffices(masks: Tensor) -> Tensor:
            ways = self._ways(forms.Overlay.pasting(donors, masks), hosts)
            return torch.from_numpy(ways >= _KEPT * whole).to(donors.device)

        halvings = 2 if self.attribute.is_costly else max(donors.shape[2:]).bit_length()
        masks = regions.smallest_boxes(donors, suffices, halvings)
        for channel in range(0 if self.attribute.is_costly or donors.shape[1] == 1 else donors.shape[1]):
            fewer = masks.clone()
            fewer[:, channel] = 0
            masks = torch.where(suffices(fewer)[:, None, None, None], fewer, masks)
        return forms.Overlay.pasting(donors, masks), forms.Overlay.pasting(self._matched(chosen), masks)

    def _matched(self, donors: np.ndarray) -> Tensor:
        """For each donor, the source of which the model thinks most alike. So only the attribute tells them apart."""
        shares = self.sample.reading.logs.exp()
        nearest = torch.cdist(shares[donors], shares[self.sources.numbers]).argmin(1)
        return self.sample.images(self.sources.numbers[as_array(nearest)])
