"""Cleans the rough mattes of many images, by training a tiny network to predict them from the pixels.

It can learn only what the mattes have in common. So it drops their noise, and fills in what they miss of a mark.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pellucid_dive.images import regions
from pellucid_dive.training.weights import initialised

_FILTERS = 16
_STEPS = 250
_DONORS, _PLAIN = 10, 4  # In one step.
_RATE = 0.02


def chances(donors: Tensor, mattes: Tensor, plain: Tensor, random: torch.Generator) -> Tensor:
    """That each cell of each donor belongs to its matte. The `plain` images have nothing to cut out."""
    donors, plain = (regions.pooled(images) for images in (donors, plain))
    with torch.device("meta"):
        network = nn.Sequential(
            nn.Conv2d(donors.shape[1], _FILTERS, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(_FILTERS, _FILTERS, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_FILTERS, _FILTERS, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_FILTERS, 1, 1),
        )
    network = initialised(network, random.initial_seed())
    network.to(donors, memory_format=torch.channels_last)  # type: ignore[call-overload]
    base_odds = mattes.mean().logit(1e-4)
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.95))
    for step in range(_STEPS):
        marked, unmarked = (
            torch.randint(len(images), (count,), generator=random).to(donors.device)
            for images, count in ((donors, _DONORS), (plain, _PLAIN))
        )
        wanted = functional.pad(mattes[marked], (0, 0, 0, 0, 0, 0, 0, _PLAIN))
        optimiser.zero_grad()
        with torch.enable_grad():
            odds = base_odds + network(torch.cat([donors[marked], plain[unmarked]]))
            functional.binary_cross_entropy_with_logits(odds, wanted).backward()
        optimiser.param_groups[0]["lr"] = _RATE * min(10 * (step + 1), _STEPS - step) / _STEPS
        optimiser.step()
    return (base_odds + network(donors)).sigmoid()
