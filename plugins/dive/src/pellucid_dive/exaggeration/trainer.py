"""The steps that train the generator against the classifier and a discriminator."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy import special
from torch import Tensor, nn
from torch.nn import functional

from pellucid.data import batches
from pellucid_dive.exaggeration.networks import BINS, Discriminator, Redrawer, hinge_loss
from pellucid_dive.generator.design import NetworkDesign
from pellucid_dive.training import loop
from pellucid_dive.training.images import TrainingImages
from pellucid_dive.training.weights import initialised

# The weights of the generator's losses, beside the discriminator's score.
_PROBABILITY = 8.0  # The redrawn image has the wanted probability.
_CYCLE = 10.0  # Redrawn at its first probability, it is the original again.
_CYCLE_PROBABILITY = 0.5
_ENCODING = 0.5  # Both have the same encoding.

_WANTED_SPREAD = 1.4  # Of the logistic distribution of wanted log-odds. With 1, all probabilities are equally likely.
_MAX_WANTED = 6.0
_PEERS = 0.01  # A bin with fewer than this share of the images takes the nearest ones from other bins.
_PROBES = 16  # The images of each side on which the generator is examined.
_SHIFT = 1 / 16  # The farthest that a training image is moved, as a share of its side.
_COLLAPSED_VARIANCE = 0.1  # Of the redrawn images, as a share of the originals' variance.
_LOST_VARIANCE = 0.5  # The squared error of the way back, likewise.


class GANTrainer:
    """`classify` gives the log-odds of side 1, with their gradient. `odds` are those of all the images."""

    loss_count = 3  # The discriminator's loss, and the generator's error in the probability and on the way back.

    def __init__(
        self,
        design: NetworkDesign,
        schedule: loop.Schedule,
        images: TrainingImages,
        odds: np.ndarray,
        classify: Callable[[Tensor], Tensor],
        proximity: float,
    ) -> None:
        with torch.device("meta"):
            self.redrawer = Redrawer(design)
            self.discriminator = Discriminator(design)
        self.device = images.pixels.low.device
        self.network: nn.Module = nn.ModuleList([self.redrawer, self.discriminator])
        initialised(self.network, schedule.seed).to(self.device)
        self.optimiser = loop.adam([(self.redrawer, (0.5, 0.99)), (self.discriminator, (0.0, 0.9))])
        self.schedule = schedule
        self.images = images
        self.odds = odds
        self.classify = classify
        self.proximity = proximity
        self.batcher = batches.Batcher(schedule.batch_size)
        self.by_bin = real_images_by_bin(special.expit(odds))
        random = np.random.default_rng([schedule.seed, 0])
        by_side = [random.permutation(np.flatnonzero(on_side)) for on_side in (odds <= 0, odds > 0)]
        self.probe_numbers = np.concatenate([numbers[:_PROBES] for numbers in by_side])
        # Where a side can spare its probes, the generator never sees them, and so its error is that on new images.
        self.by_side = [numbers[_PROBES:] if len(numbers) >= 5 * _PROBES else numbers for numbers in by_side]

    def backward(self, step: int) -> Tensor:
        """Both networks learn from the same batch, and take their steps together."""
        random = np.random.default_rng([self.schedule.seed, 1, step])
        count = self.schedule.batch_size
        # The sides take turns, so that the way out of a rare class is learnt too.
        numbers = np.array([random.choice(self.by_side[place % 2]) for place in range(count)])
        originals = _half_shifted(self.images.read(numbers), random)
        wanted = random.logistic(0, _WANTED_SPREAD, count).clip(-_MAX_WANTED, _MAX_WANTED)
        real_numbers = np.array([random.choice(self.by_bin[int(p * BINS)]) for p in special.expit(wanted)])
        batch = originals, self.images.read(real_numbers), self._tensor(wanted)

        def of_part(part: slice) -> tuple[Tensor, ...]:
            share = (part.stop - part.start) / count
            generator_loss, discriminator_loss, figures = self._losses(*(values[part] for values in batch))
            of_generator = torch.autograd.grad(share * generator_loss, [*self.redrawer.parameters()], retain_graph=True)
            of_discriminator = torch.autograd.grad(share * discriminator_loss, [*self.discriminator.parameters()])
            return share * figures.detach(), *of_generator, *of_discriminator

        return loop.backward_in_parts(self.network, self.batcher, count, of_part)

    @torch.no_grad()
    def has_collapsed(self) -> bool:
        """Whether redrawn images all look alike, and the generator cannot find its way back to their originals.

        The first alone is no fault where images differ in little but their class.
        """
        originals, present = self._probes()
        undecided = torch.zeros_like(present)
        redrawn = self._redrawn(originals, present, undecided)
        returned = self._redrawn(redrawn, undecided, present)
        variance = originals.var(dim=0).mean()
        look_alike = redrawn.var(dim=0).mean() < _COLLAPSED_VARIANCE * variance
        return bool(look_alike and functional.mse_loss(returned, originals) > _LOST_VARIANCE * variance)

    @torch.no_grad()
    def error(self, probabilities: tuple[float, ...]) -> float:
        """By how much the generator misses these probabilities, on average."""
        originals, present = self._probes()
        errors = []
        for probability in probabilities:
            redrawn = self._redrawn(originals, present, torch.full_like(present, special.logit(probability)))
            reached = torch.cat([self.classify(part) for part in redrawn.split(self.schedule.batch_size)]).sigmoid()
            errors.append((reached - probability).abs().mean().item())
        return float(np.mean(errors))

    def idle_error(self, probabilities: tuple[float, ...]) -> float:
        """By how much the unchanged images miss them."""
        present = special.expit(self.odds[self.probe_numbers])
        return float(np.abs(np.subtract.outer(present, probabilities)).mean())

    def _losses(self, originals: Tensor, real: Tensor, wanted: Tensor) -> tuple[Tensor, ...]:
        """The generator's loss, the discriminator's, and the figures for the history."""
        with torch.no_grad():
            present = self.classify(originals)
        encoding = self.redrawer.encode(originals)
        redrawn = self.redrawer.redraw(originals, encoding, present, wanted)
        reached = self.classify(redrawn)
        redrawn_encoding = self.redrawer.encode(redrawn)
        returned = self.redrawer.redraw(redrawn, redrawn_encoding, reached.detach(), present)

        probabilities = wanted.sigmoid()
        redrawn_scores = self.discriminator(redrawn, probabilities)
        discriminator_loss = hinge_loss(self.discriminator(real, probabilities), redrawn_scores)
        cycle_error = functional.l1_loss(returned, originals)
        cross_entropy = functional.binary_cross_entropy_with_logits
        generator_loss = (
            -redrawn_scores.mean()
            + _PROBABILITY * cross_entropy(reached, probabilities)
            + _CYCLE * cycle_error
            + _CYCLE_PROBABILITY * cross_entropy(self.classify(returned), present.sigmoid())
            + _ENCODING * functional.mse_loss(redrawn_encoding, encoding)
            + self.proximity * functional.l1_loss(redrawn, originals)
        )
        probability_error = functional.l1_loss(reached.sigmoid(), probabilities)
        return generator_loss, discriminator_loss, torch.stack([discriminator_loss, probability_error, cycle_error])

    def _probes(self) -> tuple[Tensor, Tensor]:
        return self.images.read(self.probe_numbers), self._tensor(self.odds[self.probe_numbers])

    def _redrawn(self, images: Tensor, present: Tensor, wanted: Tensor) -> Tensor:
        return self.redrawer.redraw(images, self.redrawer.encode(images), present, wanted)

    def _tensor(self, odds: np.ndarray) -> Tensor:
        return torch.from_numpy(odds.astype(np.float32)).to(self.device)


def _half_shifted(images: Tensor, random: np.random.Generator) -> Tensor:
    """The first half of the images is moved a little, so that the generator cannot learn them by heart."""
    height, width = images.shape[2:]
    reach = math.ceil(_SHIFT * min(height, width))
    half = len(images) // 2
    padded = functional.pad(images[:half], (reach,) * 4, "replicate")
    corners = random.integers(0, 2 * reach + 1, (half, 2))
    shifted = [
        image[:, top : top + height, left : left + width] for image, (top, left) in zip(padded, corners, strict=True)
    ]
    return torch.cat([torch.stack(shifted), images[half:]])


def real_images_by_bin(probabilities: np.ndarray) -> list[np.ndarray]:
    """For each bin, the numbers of the images that stand for it.

    A sure classifier leaves the middle bins nearly empty, and the discriminator would learn their images by heart.
    """
    fewest = max(2, int(_PEERS * len(probabilities)))
    by_bin = []
    for number in range(BINS):
        from_centre = np.abs(probabilities - (number + 0.5) / BINS)
        inside = np.count_nonzero(from_centre <= 0.5 / BINS + 1e-9)
        by_bin.append(np.argsort(from_centre, kind="stable")[: max(inside, fewest)])
    return by_bin
