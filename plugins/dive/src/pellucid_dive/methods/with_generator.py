"""The half of DiVE that deals with the generator: its options, `fit`, and saving."""

import math
import os
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import NotFittedError, OptionError, Run, options
from pellucid.data import ImageLayout, batches
from pellucid_dive.generator import latent_space, perceptual
from pellucid_dive.generator.design import NetworkDesign, check_sides, shrink_for
from pellucid_dive.generator.fit_record import Fitted, Survey
from pellucid_dive.generator.latent_space import LatentSpace
from pellucid_dive.generator.networks import Autoencoder
from pellucid_dive.generator.trained import Generator
from pellucid_dive.generator.vae_trainer import VAETrainer
from pellucid_dive.images.classifier import Classifier
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.methods.base import ImageMethod, image_call
from pellucid_dive.search import stand_ins
from pellucid_dive.search.donors import Donors
from pellucid_dive.training import loop
from pellucid_dive.training.images import TrainingImages
from pellucid_dive.training.sources import ImageSource
from pellucid_dive.training.weights import initialised

_DONOR_VALUES = 2**24  # The most pixel values of the images that searches borrow from, or that stand-ins are made of.
_SAMPLE = 512  # Images whose codes stand for the data: in the Fisher matrix, and to find collapsed dimensions.
_EPOCHS = 12
_MIN_STEPS = 750  # A small set of images gets more epochs, as the networks need about so many steps whatever its size.


_name = options.Check(lambda value: isinstance(value, str | os.PathLike), "a name or path")
_module = options.Check(lambda value: isinstance(value, torch.nn.Module), "a torch module")
_coder = options.Check(
    lambda value: not isinstance(value, bytes) and all(callable(getattr(value, m, None)) for m in ("encode", "decode")),
    "an object with encode and decode",
)


@attrs.frozen(eq=False, kw_only=True)
class GeneratorMethod(ImageMethod):
    """An explainer of images that works in the latent space of a generator.

    Args:
        generator: One that is trained already: a `Generator`, the path of a saved one, the name of a `diffusers`
            autoencoder, or any object with `encode` and `decode`. By default `fit` trains one.
        residual: Add the decoder's change to the original, which keeps its detail. False shows the decoded image, which
            cannot be pruned.
        donors: How many images, the nearest of the target class, lend each image a patch. With 0, nothing is borrowed.
        keep_images: Keep up to 512 of the fitted images to borrow from, in files too. By default `fit` keeps none, and
            makes up stand-ins that have only what groups of them share.
        epochs: The passes of training over the images. By default 12, or more to reach 750 steps.
        perceptual: Adds the features of a network to the pixel loss: a `transformers` name such as
            "microsoft/resnet-50", or your own module, which gets images as the model does.
        beta: The weight of the total correlation, which keeps the latent dimensions apart. With 1 the generator is a
            plain variational autoencoder.
        latent: The number of latent dimensions. By default the images' longer side, from 16 to 128. Dimensions that
            training leaves unused are never moved.
        filters: The channels of the generator's first level.
        architecture: "residual", or "plain" for the network of xGEM.
        batch_size: The images in one step of training.
        learning_rate: That of the training.
    """

    generator: Any = attrs.field(default=None, validator=_coder | _name | options.none)
    residual: bool = attrs.field(default=True, validator=options.flag)
    donors: int = attrs.field(default=2, validator=options.whole(0, 32))
    keep_images: bool = attrs.field(default=False, validator=options.flag)
    epochs: int | None = attrs.field(default=None, validator=options.whole(1) | options.none)
    perceptual: Any = attrs.field(default=None, validator=_name | _module | options.none)
    beta: float = attrs.field(default=10.0, validator=options.number(1))
    latent: int | None = attrs.field(default=None, validator=options.whole(1, 4096) | options.none)
    filters: int = attrs.field(default=16, validator=options.whole(1, 256))
    architecture: str = attrs.field(default="residual", validator=options.one_of("residual", "plain"))
    batch_size: int = attrs.field(default=32, validator=options.whole(2))
    learning_rate: float = attrs.field(default=2e-3, validator=options.positive)
    fitted: Fitted | None = attrs.field(init=False, default=None, repr=False)

    @property
    def has_generator(self) -> bool:
        return self.fitted is not None or self.generator is not None

    @property
    def trained(self) -> Any:
        """The generator in use: the one that `fit` trained, or the one given."""
        if self.fitted is not None and self.fitted.generator is not None:
            return self.fitted.generator
        if self.generator is None:
            raise NotFittedError("dive needs a generator: call fit(images) first, or pass generator=...")
        if "generator" not in self.cache:
            self.cache["generator"] = latent_space.resolve(self.generator)
        return self.cache["generator"]

    @image_call
    def fit(self, X: Any, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None) -> Self:
        """Train the generator on images: an array, a torch Dataset or a folder. With `generator`, only survey them.

        After an interruption the same call goes on where it stopped; with a `checkpoint` file, in a new process too.
        """
        source = ImageSource.of(X, self.channels)
        if self.generator is None:
            check_sides(source.layout, "Resize them, or pass a generator of your own.")
        images = TrainingImages.surveyed(source, self.value_range, self.network.device)
        pixels = images.pixels
        value_range = None if source.from_files else pixels.value_range
        shuffled = np.random.default_rng(self.seed).permutation(len(source))[:_SAMPLE]
        sample = np.sort(shuffled)

        with self.running() as run:
            if self.generator is None:
                network, history = self._train(run, images, sample, checkpoint)
                generator = Generator(network, torch.empty(0), torch.empty(0), value_range, history, math.nan)
            else:
                generator = self.trained
            mean, log_variance, error = _encode_sample(LatentSpace.of(generator, pixels), images, sample)
        if not self.keep_images:
            mean, log_variance = _shuffled_by_dimension(mean, log_variance, self.seed)
        survey = Survey(value_range, mean, log_variance, *self._to_borrow_from(images, shuffled))
        channels = None if source.from_files else source.layout.axis
        if self.generator is None:
            return self.keep(Fitted(attrs.evolve(generator, error=error, **survey._asdict()), None, channels))
        self.keep(Fitted(None, survey, channels))
        self.cache["generator"] = generator  # So that it is not read again.
        return self

    def _to_borrow_from(self, images: TrainingImages, shuffled: np.ndarray) -> tuple[Tensor | None, Tensor | None]:
        """The real images and the stand-ins, of which at most one kind is kept."""
        if not (self.donors and self.residual):
            return None, None
        real = images.read(shuffled[: max(1, _DONOR_VALUES // math.prod(images.source.layout.shape))]).cpu()
        if self.keep_images:
            return real.half(), None
        made_up = stand_ins.of(real, self.seed)
        return None, None if made_up is None else made_up.half()

    def _train(
        self, run: Run, images: TrainingImages, sample: np.ndarray, checkpoint: Any
    ) -> tuple[Autoencoder, np.ndarray]:
        layout = images.source.layout
        latent = self.latent or min(128, max(16, layout.height, layout.width))
        shrink = shrink_for(layout) if self.residual else None
        if begun := loop.read_checkpoint(checkpoint):  # A training goes on at the size at which it began.
            shrink = begun["identity"].get("shrink")
        design = NetworkDesign(
            layout.channels, layout.height, layout.width, latent, self.filters, self.architecture, shrink
        )
        schedule = loop.Schedule(len(images), self.epochs or _EPOCHS, self.batch_size, self.learning_rate, self.seed)
        if self.epochs is None:
            schedule = schedule.with_steps(_MIN_STEPS)

        loss: perceptual.Loss = perceptual.pixel_loss
        if self.perceptual is not None:
            few = images.read(sample[:: len(sample) // 32 + 1])
            loss = perceptual.perceptual_loss(self.perceptual, images.pixels.to_model, few)
        identity = attrs.asdict(design) | schedule.identity()
        identity |= {"beta": self.beta, "pixels": images.digest, "perceptual": run.options["perceptual"]}
        checkpoints = loop.Checkpoints(identity, self.cache.setdefault("training", {}), checkpoint)
        with torch.device("meta"):
            network = Autoencoder(design)
        network = initialised(network, self.seed).to(self.network.device)
        network.centre.copy_(images.read(sample[:: len(sample) // 128 + 1]).mean(dim=0).clamp(-1, 1))
        outcome = loop.train(run, VAETrainer(network, schedule, images.read, loss, self.beta), checkpoints)
        if outcome.failure:
            raise outcome.failure
        return network.eval().requires_grad_(False), outcome.history

    @property
    def _survey(self) -> Survey | None:
        """Of the fitted images, or else of those that the generator was trained on."""
        if self.fitted is not None and self.fitted.survey is not None:
            return self.fitted.survey
        return Survey.of(self.trained) if self.has_generator and isinstance(self.trained, Generator) else None

    @property
    def known_range(self) -> Any:
        survey = self._survey
        return self.value_range or (None if survey is None else survey.value_range)

    def pixels(self, layout: ImageLayout, whole: bool) -> Pixels:
        if not isinstance(self.trained, Generator) and self.value_range is None and self.fitted is None:
            raise NotFittedError("dive needs the images' range: call fit(images), or pass value_range=(low, high).")
        return super().pixels(layout, whole)

    def posteriors(self) -> tuple[Tensor, Tensor] | None:
        """The means and log-variances of the codes of a sample of the data, if any was seen."""
        survey = self._survey
        return None if survey is None else (survey.mean, survey.log_variance)

    def donors_for(self, classifier: Classifier) -> Donors | None:
        """The real images or the stand-ins that `fit` kept, if any, sorted by this classifier."""
        survey = self._survey
        if survey is None or not self.donors:
            return None
        for images, sort in ((survey.donors, Donors.of), (survey.stand_ins, Donors.of_stand_ins)):
            if images is not None:
                return sort(images.to(self.network.device).float(), classifier)
        return None

    def dump(self) -> dict[str, Any]:
        saved: dict[str, Any] = {}
        if self.fitted is not None:
            saved["channels"] = self.fitted.channels
            if self.fitted.survey is not None:
                saved |= self.fitted.survey.dump()
        # A generator given as a file may be moved or overwritten, so the explainer's file keeps its own copy.
        if self.has_generator and isinstance(self.trained, Generator):
            saved["generator"] = self.trained.dump()
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        generator = None
        if "generator" in saved and not isinstance(self.generator, Generator):
            if not isinstance(self.generator, str | os.PathLike | None):
                raise OptionError("This explainer was saved with a generator of Pellucid's, and cannot take another.")
            generator = Generator.restore(saved["generator"])
        if saved:
            survey = Survey.restore(saved) if "mean" in saved else None
            self.keep(Fitted(generator, survey, saved.get("channels")))


def _shuffled_by_dimension(mean: Tensor, log_variance: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """An image's own code would decode to that image. These have the same spread, and are the codes of none."""
    order = torch.rand(mean.shape, generator=torch.Generator().manual_seed(seed)).argsort(dim=0)
    return mean.gather(0, order), log_variance.gather(0, order)


@torch.no_grad()
def _encode_sample(space: LatentSpace, fitted: TrainingImages, sample: np.ndarray) -> tuple[Tensor, Tensor, float]:
    """The sample's posteriors, and the mean absolute error of its reconstructions as a share of the range."""

    def encoded(part: slice) -> tuple[Tensor, ...]:
        images = fitted.read(sample[part])
        mean, log_variance = space.encode(images)
        errors = (space.decode(mean) - images).abs().mean((1, 2, 3)) / 2 if space.scaled else mean[:, 0] * 0
        return mean.cpu(), log_variance.cpu(), errors.cpu()

    parts = batches.Batcher(space.batch_capacity(fitted.pixels)).each(len(sample), encoded)
    mean, log_variance, errors = map(torch.cat, zip(*parts, strict=True))
    return mean, log_variance, errors.mean().item()
