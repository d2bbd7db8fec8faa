"""DiVE: diverse valuable explanations (Rodríguez et al., 2021)."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import Counterfactual, Counterfactuals, NetworkAdapter, NotFittedError, Run, Walk, options
from pellucid.data import as_array, batches
from pellucid_dive import kernels, masks, walk
from pellucid_dive.fitting import GeneratorMethod
from pellucid_dive.queries import Queries
from pellucid_dive.search import Outcome, Scene, Settings, search
from pellucid_dive.sources import Source
from pellucid_dive.space import Pixels, Space

_START = 0.01  # The deviation of the first changes.
_ALIKE = 0.05  # Two answers closer than this share of their change count as one.


@attrs.frozen(eq=False, kw_only=True)
class DiVE(GeneratorMethod):
    """Changes an image's latent code, in several different ways, until the classifier changes its mind.

    docs/dive.md describes every option.
    """

    count: int = attrs.field(default=4, validator=options.whole(1, 32))
    probability: float = attrs.field(default=0.8, validator=options.between(0, 1))
    margin: float = attrs.field(default=0.05, validator=options.positive)
    masks: str = attrs.field(default="none", validator=options.one_of("none", "random", "fisher", "spectral"))
    residual: bool = attrs.field(default=True, validator=options.flag)
    steps: int = attrs.field(default=50, validator=options.whole(1))
    step_size: float = attrs.field(default=0.2, validator=options.positive)
    proximity: float = attrs.field(default=5.0, validator=options.number(0))
    sparsity: float = attrs.field(default=0.05, validator=options.number(0))
    diversity: float = attrs.field(default=1.0, validator=options.number(0))
    adaptive: bool = attrs.field(default=True, validator=options.flag)

    @torch.inference_mode(False)
    def explain(self, X: Any, target: Any = None) -> Counterfactuals:
        """Up to `count` counterfactuals for each image. `target` is a class, or one for each image.

        By default it is the class that the model finds second likeliest.
        """
        with self.running() as run:
            queries, pixels, space = self._prepare(run, X, target)
            movable = self._masks(run, space, pixels, self.masks)
            size = max(1, space.room(pixels) // self.count)
            work = functools.partial(self._answers, generator=self.trained, pixels=pixels, movable=movable)
            tasks = [queries[part] for part in batches.slices(len(queries), size)]
            answers, graphed = zip(*itertools.chain(*run.map(_halving(work), tasks)), strict=True)
            rows = tuple(itertools.chain(*answers))
            used = (kernel.name_for(movable) for kernel in (kernels.modulated_swish, kernels.latent_step))
            info = run.info(kernels="+".join(dict.fromkeys(used)), cuda_graph=all(graphed))
            return Counterfactuals(info=info, rows=rows, layout=pixels.layout, value_range=pixels.value_range)

    @torch.inference_mode(False)
    def walk(self, X: Any, target: Any = None, probabilities: Sequence[float] = (0.1, 0.3, 0.5, 0.7, 0.9)) -> Walk:
        """Each image, changed so that the model gives `target` about each of these probabilities."""
        options.Check(lambda values: np.ndim(values) == 1 and len(values) > 0, "a list").verify(
            "probabilities", probabilities
        )
        for probability in probabilities:
            options.between(0, 1).verify("each probability", probability)
        wanted = np.array(probabilities, float)
        with self.running() as run:
            queries, pixels, space = self._prepare(run, X, target)
            movable = self._masks(run, space, pixels, "none")[:1]
            size = max(1, space.room(pixels) // len(wanted))
            work = functools.partial(self._walks, generator=self.trained, pixels=pixels, movable=movable, wanted=wanted)
            tasks = [queries[part] for part in batches.slices(len(queries), size)]
            images, reached = map(np.concatenate, zip(*itertools.chain(*run.map(_halving(work), tasks)), strict=True))
            return Walk(
                info=run.info(),
                originals=queries.images.copy(),
                targets=tuple(queries.classes[target] for target in queries.targets),
                wanted=wanted,
                instances=images,
                probabilities=reached,
                layout=pixels.layout,
                value_range=pixels.value_range,
            )

    @torch.inference_mode(False)
    def fisher(self, X: Any) -> np.ndarray:
        """The (latent, latent) Fisher matrix of the model over the fitted data. `X` shows how it takes images."""
        with self.running() as run:
            _, pixels, space = self._prepare(run, X[:1], None)
            return self._fisher(run, space, pixels)

    def _prepare(self, run: Run, X: Any, target: Any) -> tuple[Queries, Pixels, Space]:
        if batches.is_a(X, "torch.utils.data", "Dataset"):
            X = Source.of(X, self.channels).whole()
        images = as_array(X)
        source = Source.of(images, self.channels)
        pixels = self.pixels(source.layout, whole=images.dtype.kind != "f")
        space = Space.of(self.trained, pixels)
        pixels.check(*source.survey()[:2])
        return Queries.of(X, run.adapter, target), pixels, space

    def _fisher(self, run: Run, space: Space, pixels: Pixels) -> np.ndarray:
        posteriors = self.posteriors()
        if posteriors is None:
            raise NotFittedError("The Fisher matrix is a mean over images: call fit(images) first.")
        mean, log_variance = posteriors
        noise = torch.randn(mean.shape, generator=torch.Generator().manual_seed(self.seed))
        codes = (mean + noise * (log_variance / 2).exp()).to(pixels.low.device)
        classify = NetworkAdapter.of(run.adapter).log_probabilities
        return masks.fisher_matrix(
            lambda z: classify(pixels.to_model(space.decode(z))), codes, space.room(pixels), self.seed
        )

    def _masks(self, run: Run, space: Space, pixels: Pixels, kind: str) -> Tensor:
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

    def _settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in attrs.fields_dict(Settings)})

    def _scene(self, adapter: Any, queries: Queries, generator: Any, pixels: Pixels) -> Scene:
        images = pixels.layout.to_first(torch.from_numpy(queries.images.astype(np.float32))).to(pixels.low.device)
        targets = torch.from_numpy(queries.targets).to(images.device)
        network, unit = NetworkAdapter.of(adapter), pixels.to_unit(images).contiguous()
        return Scene.of(Space.of(generator, pixels), pixels, network, unit, targets, self.residual, queries.whole)

    def _answers(
        self, adapter: Any, queries: Queries, generator: Any, pixels: Pixels, movable: Tensor
    ) -> tuple[list[Counterfactual], bool]:
        scene = self._scene(adapter, queries, generator, pixels)
        noise = np.stack(
            [self.row_random(image).standard_normal(movable.shape, np.float32) for image in queries.images]
        )
        outcome = search(scene, _START * torch.from_numpy(noise).to(movable), movable, self._settings())

        # The last word is the model's, on the very arrays that the user will get.
        rows, slots = outcome.reached.nonzero(as_tuple=True)
        images, shares = queries.images[:0], queries.probabilities[:0]
        if len(rows):
            with torch.no_grad():
                images = queries.like_input(scene.render(rows, outcome.changes[rows, slots])[1])
            shares = adapter.probabilities(images)
        owners, places = rows.cpu().numpy(), slots.cpu().numpy()
        valid = self._valid(shares, queries.targets[owners])
        picks = (valid & (owners == row) for row in range(len(queries)))
        return [
            self._row(queries, row, pixels, outcome, places[own], images[own], shares[own])
            for row, own in enumerate(picks)
        ], outcome.graphed

    def _valid(self, shares: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (shares.argmax(axis=1) == targets) & (shares[np.arange(len(shares)), targets] >= self.probability)

    def _row(
        self,
        queries: Queries,
        row: int,
        pixels: Pixels,
        outcome: Outcome,
        slots: np.ndarray,
        images: np.ndarray,
        shares: np.ndarray,
    ) -> Counterfactual:
        original, target, own = queries.images[row], queries.targets[row], queries.probabilities[row]
        changes, steps = (tensor[row].cpu().numpy()[slots] for tensor in (outcome.changes, outcome.steps))
        reason = None
        if self._valid(own[None], target[None])[0]:
            images, shares, reason = original[None], own[None], "The image already has the target class."
            changes, steps, slots = np.zeros((1, changes.shape[1]), np.float32), np.zeros(1), np.zeros(1, int)
        elif not len(images):
            reason = (
                f"In {self.steps} steps the target's probability reached {outcome.odds[row].max().sigmoid():.3g}, "
                f"and it must be the likeliest class with {self.probability:g}. Try more steps or a better generator."
            )
        span = np.subtract(*pixels.value_range[::-1])[:, None, None]
        moves = pixels.layout.to_first(images.astype(np.float32) - original) / span
        distances = np.abs(moves).mean(axis=(1, 2, 3), dtype=float)
        kept: list[int] = []
        for i in np.argsort(distances, kind="stable"):
            if all(np.abs(moves[i] - moves[j]).mean() > _ALIKE * distances[i] for j in kept):
                kept.append(i)
        return Counterfactual(
            original=queries.returned(original.copy()),
            original_prediction=queries.classes[own.argmax()],
            original_probability=own[target].item(),
            target=queries.classes[target],
            instances=queries.returned(images[kept]),
            predictions=np.repeat(np.array([queries.classes[target]]), len(kept)),
            probabilities=shares[kept, target],
            distances=distances[kept],
            reason=reason,
            extras={"latent_changes": changes[kept], "steps": steps[kept].astype(int), "masks": slots[kept]},
        )

    def _walks(
        self, adapter: Any, queries: Queries, generator: Any, pixels: Pixels, movable: Tensor, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        scene = self._scene(adapter, queries, generator, pixels)
        images = queries.like_input(walk.walk(scene, movable, self._settings(), wanted))
        reached = adapter.probabilities(images)[np.arange(len(images)), queries.targets.repeat(len(wanted))]
        return images.reshape(len(queries), len(wanted), *images.shape[1:]), reached.reshape(len(queries), -1)


def _halving(work: Callable[[Any, Queries], Any]) -> Callable[[Any, Queries], list[Any]]:
    """`work` on a whole task, or on parts of it if it does not fit in memory."""
    return lambda adapter, task: list(
        batches.Batcher(len(task)).each(len(task), lambda part: work(adapter, task[part]))
    )
