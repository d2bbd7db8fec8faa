"""DiVE: diverse valuable explanations (Rodríguez et al., 2021)."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import Counterfactual, Counterfactuals, NetworkAdapter, NotFittedError, Run, options
from pellucid.data import as_array
from pellucid_dive import kernels
from pellucid_dive.attributes.scoring import Attributes
from pellucid_dive.auditing import edits as users_edits
from pellucid_dive.auditing.of_images import ImageAudit
from pellucid_dive.auditing.of_results import check_options
from pellucid_dive.auditing.sample import Sample, images_within
from pellucid_dive.generator.latent_space import LatentSpace
from pellucid_dive.generator.trained import Generator
from pellucid_dive.images.classifier import Classifier
from pellucid_dive.images.phrase_scores import SIGLIP
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.images.queries import Queries, in_tasks
from pellucid_dive.images.walks import STOPS, checked_stops, walk_result
from pellucid_dive.methods.base import image_call
from pellucid_dive.methods.with_generator import GeneratorMethod
from pellucid_dive.results.audit import Audit
from pellucid_dive.results.walk import Walk
from pellucid_dive.search import masks, walk
from pellucid_dive.search.answers import Answers
from pellucid_dive.search.candidates import Candidates, ImageBatch, borrow, descended, refine
from pellucid_dive.search.descent import SearchProblem, SearchSettings, search
from pellucid_dive.search.donors import Donors
from pellucid_dive.training.sources import ImageSource

_START_DEVIATION = 0.01  # The deviation of the first changes.


@attrs.frozen(eq=False, kw_only=True)
class DiVE(GeneratorMethod):
    """Changes an image's latent code, in several different ways, until the classifier changes its mind.

    Args:
        count: The number of searches, and the most answers, for each image.
        probability: The search stops once the target has this probability.
        margin: It steps back if it has passed that probability by more than this.
        masks: Which latent dimensions each search may move. "none" leaves all free. With "fisher", search i freezes
            chunk i of the dimensions, sorted by their influence, and "random" does so in a random order. With
            "spectral", it moves only cluster i of the Fisher matrix. With masks, nothing is borrowed from real images.
        prune: Undo what the model does not need. False gives the search's answers as they are, and borrows none.
        steps: The most steps of a search.
        step_size: The size of a step, in standard deviations of the latent space. With another generator of over 32
            dimensions, a step is shortened to the length that it has in 32.
        proximity: The weight of the change in pixels, measured as the result's `distances` are. It is the paper's
            lambda.
        sparsity: The weight of the change's L1 norm in the latent space, the paper's gamma.
        diversity: The weight of the likeness between one image's changes, the paper's alpha.
        adaptive: After a step that gains little, shrink that search's penalties and lengthen its steps.

    Example:
        ```python
        import torch
        from sklearn.datasets import load_digits

        import pellucid
        from pellucid_dive import DiVE

        images = load_digits().images[:200] / 16
        module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 1))  # Your trained network goes here.
        model = pellucid.adapt(module, returns="logits")
        print(DiVE(model, epochs=2).fit(images).explain(images[:2]))
        ```
    """

    count: int = attrs.field(default=4, validator=options.whole(1, 32))
    probability: float = attrs.field(default=0.8, validator=options.between(0, 1))
    margin: float = attrs.field(default=0.05, validator=options.positive)
    masks: str = attrs.field(default="none", validator=options.one_of("none", "random", "fisher", "spectral"))
    prune: bool = attrs.field(default=True, validator=options.flag)
    steps: int = attrs.field(default=50, validator=options.whole(1))
    step_size: float = attrs.field(default=0.2, validator=options.positive)
    proximity: float = attrs.field(default=5.0, validator=options.number(0))
    sparsity: float = attrs.field(default=0.05, validator=options.number(0))
    diversity: float = attrs.field(default=1.0, validator=options.number(0))
    adaptive: bool = attrs.field(default=True, validator=options.flag)

    @image_call
    def explain(self, X: Any, target: Any = None) -> Counterfactuals:
        """Up to `count` counterfactuals for each image. `target` is a class, or one for each image.

        By default it is the class that the model finds second likeliest.
        """
        with self.running() as run:
            queries, pixels, space = self._prepare(run, X, target)
            movable = self._masks(run, space, pixels, self.masks)
            # A borrowed change does not come from the code, so it could not keep to a mask.
            borrows = self._prunes and self.masks == "none"
            donors = (
                self.donors_for(Classifier(NetworkAdapter.of(run.adapter), pixels, queries.whole)) if borrows else None
            )
            work = functools.partial(
                self._answers, generator=self.trained, pixels=pixels, movable=movable, donors=donors
            )
            outcomes = in_tasks(run, work, queries, space.batch_capacity(pixels) // self.count)
            answers, graphed = zip(*outcomes, strict=True)
            rows = tuple(itertools.chain(*answers))
            used = (kernel.name_for(movable) for kernel in (kernels.modulated_swish, kernels.latent_step))
            info = run.info(kernels="+".join(dict.fromkeys(used)), cuda_graph=all(graphed), pruned=self._prunes)
            return Counterfactuals(info=info, rows=rows, layout=pixels.layout, value_range=pixels.value_range)

    def audit(
        self,
        images: Any,
        attributes: Any = None,
        *,
        edits: Mapping[Any, Callable[[np.ndarray], Any]] | None = None,
        directions: int = 5,
        threshold: float = 0.15,
        confidence: float = 0.95,
        phrase_model: str | os.PathLike[str] = SIGLIP,
    ) -> Audit:
        """Find changes that flip the model on some of the images, and test each on the others. It needs no `fit`.

        Args:
            images: An array, a tensor, a Dataset or a folder, with a few hundred images of two classes or more.
            attributes: For each name, a phrase, or a function from images to one score an image. Or a list of phrases.
            edits: Changes of your own to test. For each name, a function from a NumPy array of images to changed ones.
            directions: The most directions to report.
            threshold: An attribute is named if changing it surely moves a class's probability by this much.
            confidence: Of the intervals.
            phrase_model: The name or folder of the SigLIP model that scores phrases.
        """
        check_options(directions, threshold, confidence)
        found = self._audit(images, attributes, edits, directions, threshold, confidence, phrase_model)
        return found.with_model(self.adapter)

    @image_call
    @torch.no_grad()
    def _audit(
        self,
        images: Any,
        attributes: Any,
        edits: Any,
        directions: int,
        threshold: float,
        confidence: float,
        phrase_model: str | os.PathLike[str],
    ) -> Audit:
        source = ImageSource.of(images, self.channels)
        count = images_within(2**26, source.layout.shape, at_least=200, at_most=4096)
        rows = np.random.default_rng(self.seed).permutation(len(source))[:count]
        with self.running() as run:
            originals = as_array(self.as_model_takes(source, rows))
            pixels = self.surveyed_pixels(originals, source.from_files, rows)
            requested = Attributes.of(attributes, phrase_model, pixels)
            requested.scores(originals[:2])  # A faulty attribute should fail now, not after the search.
            own_edits = users_edits.checked(edits, pixels, originals[:2])
            classifier = Classifier(NetworkAdapter.of(run.adapter), pixels, whole=originals.dtype.kind != "f")
            is_builtin = self.has_generator and isinstance(self.trained, Generator)
            generator = self.trained if is_builtin else None  # Another's may take seconds an image.
            if generator is not None:
                generator.network.design.check(pixels.layout)
            sample = Sample.of(run, classifier, originals, rows)
            study = ImageAudit(run, sample, generator, requested, directions, threshold, confidence)
            return study.result(own_edits)

    @image_call
    def walk(self, X: Any, target: Any = None, probabilities: Sequence[float] = STOPS) -> Walk:
        """Each image, changed so that the model gives `target` about each of these probabilities."""
        wanted = checked_stops(probabilities)
        with self.running() as run:
            queries, pixels, space = self._prepare(run, X, target)
            movable = self._masks(run, space, pixels, "none")[:1]
            work = functools.partial(self._walks, generator=self.trained, pixels=pixels, movable=movable, wanted=wanted)
            parts = in_tasks(run, work, queries, space.batch_capacity(pixels) // len(wanted))
            return walk_result(run, queries, pixels, wanted, parts)

    @image_call
    def fisher(self, X: Any) -> np.ndarray:
        """The (latent, latent) Fisher matrix of the model over the fitted data. `X` shows how it takes images."""
        with self.running() as run:
            _, pixels, space = self._prepare(run, X[:1], None)
            return self._fisher(run, space, pixels)

    @property
    def _prunes(self) -> bool:
        """A decoded image differs from the original everywhere, so only a residual change can be undone in part."""
        return self.prune and self.residual

    def _prepare(self, run: Run, X: Any, target: Any) -> tuple[Queries, Pixels, LatentSpace]:
        X, source, pixels = self.batch_of(X)
        space = LatentSpace.of(self.trained, pixels)
        pixels.check(*source.survey()[:2])
        return Queries.of(X, run, target), pixels, space

    def _fisher(self, run: Run, space: LatentSpace, pixels: Pixels) -> np.ndarray:
        posteriors = self.posteriors()
        if posteriors is None:
            raise NotFittedError("The Fisher matrix is a mean over images: call fit(images) first.")
        mean, log_variance = posteriors
        noise = torch.randn(mean.shape, generator=torch.Generator().manual_seed(self.seed))
        codes = (mean + noise * (log_variance / 2).exp()).to(pixels.low.device)
        classify = NetworkAdapter.of(run.adapter).log_probabilities
        return masks.fisher_matrix(
            lambda z: classify(pixels.to_model(space.decode(z))), codes, space.batch_capacity(pixels), self.seed
        )

    def _masks(self, run: Run, space: LatentSpace, pixels: Pixels, kind: str) -> Tensor:
        """(count, latent): 1 where an explanation may move."""
        size = math.prod(space.shape)
        active = self._active(size)
        if kind == "none":
            movable = np.tile(np.isin(np.arange(size), active), (self.count, 1))
        elif kind == "random":
            movable = masks.frozen_chunks(np.random.default_rng(self.seed).permutation(active), self.count, size)
        elif kind == "fisher":
            influence = self._fisher(run, space, pixels).diagonal()[active]
            movable = masks.frozen_chunks(active[np.argsort(-influence, kind="stable")], self.count, size)
        else:
            movable = masks.spectral_clusters(self._fisher(run, space, pixels), active, self.count, self.seed)
        return torch.tensor(movable, dtype=torch.float32, device=pixels.low.device)

    def _active(self, size: int) -> np.ndarray:
        posteriors = self.posteriors()
        return np.arange(size) if posteriors is None else masks.active_dimensions(*posteriors)

    def _settings(self) -> SearchSettings:
        return SearchSettings(**{name: getattr(self, name) for name in attrs.fields_dict(SearchSettings)})

    def _scene(self, adapter: Any, queries: Queries, generator: Any, pixels: Pixels) -> SearchProblem:
        classifier = Classifier(NetworkAdapter.of(adapter), pixels, queries.whole)
        images = pixels.from_model(queries.images)
        targets = torch.from_numpy(queries.targets).to(images.device)
        return SearchProblem.of(LatentSpace.of(generator, pixels), classifier, images, targets, self.residual)

    @torch.no_grad()
    def _answers(
        self, adapter: Any, queries: Queries, generator: Any, pixels: Pixels, movable: Tensor, donors: Donors | None
    ) -> tuple[list[Counterfactual], bool]:
        problem = self._scene(adapter, queries, generator, pixels)
        settings = self._settings()
        noise = np.stack(
            [self.row_random(image).standard_normal(movable.shape, np.float32) for image in queries.images]
        )
        outcome = search(problem, _START_DEVIATION * torch.from_numpy(noise).to(movable), movable, settings)
        batch = ImageBatch(problem.classifier, problem.images, problem.targets, settings)
        candidates = descended(problem, outcome)
        ignored = None
        if donors is not None:
            sources = torch.from_numpy(queries.probabilities.argmax(axis=1)).to(problem.targets)
            borrowed, ignored = borrow(batch, donors, sources, self.donors)
            candidates = Candidates.joined([candidates, *borrowed])
        if self._prunes:
            candidates = refine(batch, candidates)
        answers = Answers.confirmed(queries, problem, outcome, candidates, settings.probability)
        rows = [answers.row(number, self.count, settings.steps) for number in range(len(queries))]
        if ignored is not None:
            for row, image in zip(rows, queries.like_input(problem.classifier.model_input(ignored)), strict=True):
                row.extras["ignored"] = image
        return rows, outcome.graphed

    def _walks(
        self, adapter: Any, queries: Queries, generator: Any, pixels: Pixels, movable: Tensor, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        problem = self._scene(adapter, queries, generator, pixels)
        images = queries.like_input(walk.walk(problem, movable, self._settings(), wanted))
        reached = adapter.probabilities(images)[np.arange(len(images)), queries.targets.repeat(len(wanted))]
        return images, reached
