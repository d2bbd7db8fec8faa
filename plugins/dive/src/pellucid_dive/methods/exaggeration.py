"""Progressive Exaggeration's options, `fit`, `explain` and `walk`."""

import functools
import hashlib
import itertools
import os
import warnings
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid import (
    Counterfactual,
    Counterfactuals,
    DataError,
    NetworkAdapter,
    NotFittedError,
    Run,
    options,
)
from pellucid.data import as_array, batches
from pellucid.toolkit import format_list
from pellucid_dive.exaggeration.answers import Batch, odds_of
from pellucid_dive.exaggeration.fit_record import Fitted, fingerprint
from pellucid_dive.exaggeration.sides import Sides
from pellucid_dive.exaggeration.trainer import GANTrainer
from pellucid_dive.generator.design import NetworkDesign, batch_capacity, check_sides, shrink_for
from pellucid_dive.generator.latent_space import frozen
from pellucid_dive.images.classifier import Classifier
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.images.queries import Queries, in_tasks
from pellucid_dive.images.walks import STOPS, checked_stops, walk_result
from pellucid_dive.methods.base import ImageMethod, image_call
from pellucid_dive.results.walk import Walk
from pellucid_dive.training import loop
from pellucid_dive.training.images import TrainingImages
from pellucid_dive.training.sources import ImageSource

_STEPS = 2000
_CONDITION = 64  # The numbers that steer the generator's blocks.
_READ_AT_ONCE = 256
_POOR_ERROR = 0.5  # As a share of the error that a generator has if it changes nothing.


@attrs.frozen(eq=False, kw_only=True)
class ProgressiveExaggeration(ImageMethod):
    """Learns to redraw any image so that the classifier gives it a wanted probability.

    Args:
        label: The class that is set against the rest. A model with two classes needs none.
        probability: The least probability that a counterfactual gives its target.
        prune: Undo the channels, colours and places of a change that the model ignores. With False, as in the paper,
            whatever goes with the class in the fitted images changes too.
        proximity: The weight, in training, of the change in pixels. More gives smaller changes that look less real.
        epochs: The length of training, each with as many images as were given. By default enough for 2,000 steps.
        filters: The channels of both networks' first level.
        batch_size: The images in one step of training.
        learning_rate: That of the training.

    Example:
        ```python
        import torch
        from sklearn.datasets import load_digits

        import pellucid
        from pellucid_dive import ProgressiveExaggeration

        images = load_digits().images[:200] / 16
        module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 1))  # Your trained network goes here.
        module[1].weight.data = torch.linspace(-1, 1, 64)[None]
        model = pellucid.adapt(module, returns="logits")
        print(ProgressiveExaggeration(model, epochs=10).fit(images).explain(images[:2]))
        ```
    """

    label: Any = None
    probability: float = attrs.field(default=0.8, validator=options.between(0, 1))
    prune: bool = attrs.field(default=True, validator=options.flag)
    proximity: float = attrs.field(default=5.0, validator=options.number(0))
    epochs: int | None = attrs.field(default=None, validator=options.whole(1) | options.none)
    filters: int = attrs.field(default=16, validator=options.whole(1, 256))
    batch_size: int = attrs.field(default=32, validator=options.whole(2))
    learning_rate: float = attrs.field(default=1.5e-3, validator=options.positive)
    fitted: Fitted | None = attrs.field(init=False, default=None, repr=False)

    @image_call
    def fit(self, X: Any, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None) -> Self:
        """Train the generator against the model, on an array, a torch Dataset or a folder with images of both sides.

        After an interruption the same call goes on where it stopped; with a `checkpoint` file, in a new process too.
        If training diverges or collapses, it raises an error. An explainer that had no generator yet then keeps the
        last good one.
        """
        source = ImageSource.of(X, self.channels)
        check_sides(source.layout, "Resize them.")
        images = TrainingImages.surveyed(source, self.value_range, self.network.device)
        with self.running() as run:
            classifier = self._classifier(run, images)
            first = classifier.model_input(images.read(np.arange(1)))
            sides = Sides.of(run.adapter, run.adapter.probabilities(as_array(first)).shape[1], self.label)
            trainer = self._trainer(run, images, classifier, sides)
            identity = attrs.asdict(trainer.redrawer.design) | trainer.schedule.identity()
            identity |= {"pixels": images.digest, "label": sides.position, "proximity": self.proximity}
            identity["classifier"] = images.digest and hashlib.sha256((trainer.odds > 0).tobytes()).hexdigest()
            checkpoints = loop.Checkpoints(identity, self.cache.setdefault("training", {}), checkpoint)
            outcome = loop.train(run, trainer, checkpoints)
            if outcome.failure and (self.fitted is not None or not outcome.step):
                raise outcome.failure
            error = trainer.error(STOPS)
            fitted = Fitted(
                redrawer=trainer.redrawer.eval().requires_grad_(False),
                position=sides.position,
                fingerprint=fingerprint(classifier.adapter, classifier.pixels),
                channels=classifier.pixels.layout.axis,
                value_range=classifier.pixels.value_range,
                history=outcome.history,
                error=error,
            )
        self.keep(fitted)
        if outcome.failure:
            self.cache["training"] = checkpoints.memory  # The next `fit` goes on from there.
            raise outcome.failure
        if error > _POOR_ERROR * trainer.idle_error(STOPS):
            warnings.warn(
                f"The generator has learnt little: it misses the wanted probability by {error:.2f} on average. "
                "Train for more epochs, or with a lower learning_rate or proximity.",
                stacklevel=5,
            )
        return self

    @property
    def error(self) -> float:
        """By how much the generator misses the wanted probability, on average over images that `fit` held back."""
        return self._learnt.error

    @property
    def history(self) -> np.ndarray:
        """(epochs, 3): the discriminator's loss, and the generator's errors in the probability and on its way back."""
        return self._learnt.history

    @image_call
    def explain(self, X: Any, target: Any = None) -> Counterfactuals:
        """A counterfactual for each image. `target` is a side, or one for each image; by default the other side.

        With more than two classes and `label=8`, the sides are `8` and `"not 8"`.
        """
        with self.running() as run:
            queries, pixels, make_batch = self._prepare(run, X, target)
            probability = self.probability

            def work(adapter: Any, part: Queries) -> list[Counterfactual]:
                return make_batch(adapter, part).counterfactuals(probability)

            rows = tuple(itertools.chain(*in_tasks(run, work, queries, self._capacity(pixels))))
            return Counterfactuals(info=run.info(), rows=rows, layout=pixels.layout, value_range=pixels.value_range)

    @image_call
    def walk(self, X: Any, target: Any = None, probabilities: Sequence[float] = STOPS) -> Walk:
        """Each image, redrawn in one pass for each of these probabilities of `target`."""
        wanted = checked_stops(probabilities)
        with self.running() as run:
            queries, pixels, make_batch = self._prepare(run, X, target)

            def work(adapter: Any, part: Queries) -> tuple[np.ndarray, np.ndarray]:
                return make_batch(adapter, part).walks(wanted)

            parts = in_tasks(run, work, queries, self._capacity(pixels) // len(wanted))
            return walk_result(run, queries, pixels, wanted, parts)

    def dump(self) -> dict[str, Any]:
        return {} if self.fitted is None else self.fitted.dump()

    def restore(self, saved: dict[str, Any]) -> None:
        if saved:
            self.keep(Fitted.restore(saved))

    @property
    def known_range(self) -> Any:
        return self.value_range or (None if self.fitted is None else self.fitted.value_range)

    @property
    def _learnt(self) -> Fitted:
        if self.fitted is None:
            raise NotFittedError("progressive-exaggeration needs a generator: call fit(images) first.")
        return self.fitted

    def _classifier(self, run: Run, images: TrainingImages) -> Classifier:
        source = images.source
        pixels = images.pixels
        if source.from_files:
            pixels = self.pixels_for_files(source.layout, self.value_range, self.network.device)
        is_whole = as_array(source.take(np.arange(1))).dtype.kind != "f"
        return Classifier(NetworkAdapter.of(run.adapter), pixels, is_whole)

    def _trainer(self, run: Run, images: TrainingImages, classifier: Classifier, sides: Sides) -> GANTrainer:
        numbers = np.arange(len(images))
        parts = run.steps(list(batches.slices(len(images), _READ_AT_ONCE)), "classifying")
        odds = np.concatenate([as_array(odds_of(classifier, sides, images.read(numbers[part]))) for part in parts])
        for name, count in zip(sides.names, np.bincount(odds > 0, minlength=2), strict=True):
            if not count:
                raise DataError(
                    f"The model gives {format_list([name])} over 0.5 for none of the {len(images)} images, so the "
                    "generator cannot learn what that side looks like. Pass images of both sides, scaled as the model "
                    "takes them."
                )
        layout = images.source.layout
        design = NetworkDesign(
            layout.channels, layout.height, layout.width, _CONDITION, self.filters, "residual", shrink_for(layout)
        )
        schedule = loop.Schedule(len(images), self.epochs or 1, self.batch_size, self.learning_rate, self.seed)
        if self.epochs is None:
            schedule = schedule.with_steps(_STEPS)
        classify = functools.partial(odds_of, classifier, sides, with_gradient=True)
        return GANTrainer(design, schedule, images, odds, classify, self.proximity)

    def _prepare(self, run: Run, X: Any, target: Any) -> tuple[Queries, Pixels, functools.partial[Batch]]:
        """The images with their sides as targets, how the model takes them, and what makes a batch of some."""
        redrawer = self._learnt.redrawer
        X, source, pixels = self.batch_of(X)
        redrawer.design.check(source.layout)
        pixels.check(*source.survey()[:2])
        self._learnt.check_model(NetworkAdapter.of(run.adapter), pixels)
        queries = Queries.of(X, run, None)
        sides = Sides(queries.classes, self._learnt.position)
        targets = sides.targets(run.adapter, target, queries.probabilities)
        queries = attrs.evolve(queries, targets=targets, classes=sides.names)
        on_device = frozen(redrawer, pixels.low.device)
        return (
            queries,
            pixels,
            functools.partial(Batch.of, sides=sides, redrawer=on_device, pixels=pixels, prunes=self.prune),
        )

    def _capacity(self, pixels: Pixels) -> int:
        return batch_capacity(10 * self.filters, pixels.layout, pixels.low.device)
