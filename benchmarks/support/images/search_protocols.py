"""Two ways to run DiVE's search: Pellucid's, and the one of the paper's released code, written from its description.

Each gives the last image of every attempt, whether it flipped the model or not, as (rows, codes, images).
"""

import attrs
import numpy as np
import torch
from torch.nn import functional

from pellucid_dive import DiVE
from pellucid_dive.generator.latent_space import LatentSpace
from pellucid_dive.images.classifier import Classifier
from pellucid_dive.search import masks
from pellucid_dive.search.descent import SearchProblem, SearchSettings, search

VARIANTS = "no penalties", "no masks", "random", "Fisher, frozen chunk", "Fisher, moving chunk", "spectral"
DEFAULTS = {
    field.name: field.default for field in attrs.fields(DiVE) if field.name in attrs.fields_dict(SearchSettings)
}
COUNT = 4
AUTHORS_BATCH = 16  # The images that share one draw of the settings, and stop together.


class Setting:
    """A model and a generator. `surveyed` images give the Fisher matrices."""

    def __init__(self, model, generator, surveyed, seed):
        explainer = DiVE(
            model, generator=generator, value_range=(0, 1), donors=0, keep_images=True, seed=seed, progress=False
        )
        explainer.fit(surveyed)
        self.seed = seed
        self.pixels = explainer.batch_of(surveyed)[2]
        self.classifier = Classifier(explainer.network, self.pixels, whole=False)
        # The true factors are standard normal, like a trained generator's.
        self.space = attrs.evolve(LatentSpace.of(generator, self.pixels), scaled=True)
        self.active = masks.active_dimensions(*explainer.posteriors())
        self.fisher = explainer.fisher(surveyed)
        self.authors_fisher = self._logit_fisher(explainer.posteriors()[0])

    def problem(self, images):
        """Each image aims at the class that the model finds second likeliest. The decoder's own image is shown."""
        targets = torch.from_numpy(np.argsort(-self.classifier.adapter.probabilities(images), axis=1)[:, 1])
        return SearchProblem.of(self.space, self.classifier, self.pixels.from_model(images), targets, False)

    def masks(self, variant, count, fisher):
        size = len(fisher)
        by_influence = self.active[np.argsort(-fisher.diagonal()[self.active])]
        if variant == "random":
            movable = masks.frozen_chunks(np.random.default_rng(self.seed).permutation(self.active), count, size)
        elif variant == "Fisher, frozen chunk":  # Eq. 6
            movable = masks.frozen_chunks(by_influence, count, size)
        elif variant == "Fisher, moving chunk":  # Section 3.2
            chunks = np.array_split(by_influence, min(count, len(by_influence)))
            movable = [np.isin(np.arange(size), chunks[number % len(chunks)]) for number in range(count)]
        elif variant == "Fisher, first dimension frozen":
            movable = [np.isin(np.arange(size), by_influence[1:])] * count
        elif variant == "spectral":
            movable = masks.spectral_clusters(fisher, self.active, count, self.seed)
        else:
            movable = [np.isin(np.arange(size), self.active)] * count
        return torch.tensor(np.array(movable), dtype=torch.float32)

    def _logit_fisher(self, means):
        """From the gradient of the log-odds at the posterior means, which does not fade where the model is sure."""
        codes = means.clone().requires_grad_()
        decoded = self.space.decode(codes)
        odds = self.classifier.verdict(decoded, self.classifier.classes(decoded)).odds
        (gradient,) = torch.autograd.grad(odds.sum(), codes)
        return (gradient.T @ gradient / len(codes)).numpy()


def ours(setting, images, variant):
    """Pellucid's search with its default options, before any pruning."""
    problem = setting.problem(images)
    movable = setting.masks(variant, COUNT, setting.fisher)
    without_penalties = {"sparsity": 0.0, "diversity": 0.0} if variant == "no penalties" else {}
    start = _start(len(images), movable, setting.seed)
    return _attempts(problem, search(problem, start, movable, SearchSettings(**DEFAULTS | without_penalties)).changes)


def authors(setting, images, variant):
    """Plain Adam for 20 steps. Each batch draws its settings from appendix E, alike for every variant."""
    parts = []
    for first in range(0, len(images), AUTHORS_BATCH):
        random = np.random.default_rng([setting.seed, first])
        weights = {
            "proximity": random.choice([1e-4, 5e-4, 1e-3]),
            "sparsity": random.choice([0, 1e-3, 0.1, 1]) * (variant != "no penalties"),
            "diversity": random.choice([0, 1e-3, 0.1, 1]) * (variant != "no penalties"),
        }
        rate = random.choice([0.05, 0.1])
        count = int(random.integers(2, 9))  # The paper goes up to 15, but the drawings have only eight factors.
        problem = setting.problem(images[first : first + AUTHORS_BATCH])
        movable = setting.masks(variant, count, setting.authors_fisher)
        changes = _authors_descent(problem, _start(len(problem.images), movable, first), movable, rate, **weights)
        rows, codes, changed = _attempts(problem, changes)
        parts.append((first + rows, codes, changed))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _authors_descent(problem, start, movable, rate, proximity, sparsity, diversity):
    changes = start.requires_grad_()
    optimiser = torch.optim.Adam([changes], rate)
    images, count, _ = changes.shape
    rows = torch.arange(images).repeat_interleave(count)
    free = movable.sum(dim=1)
    for _ in range(20):
        masked = changes * movable
        rendered = problem.render(rows, masked.flatten(0, 1))
        verdict = problem.judge(rows, rendered)
        if verdict.flipped.float().mean() >= 0.9:
            break
        directions = functional.normalize(masked, dim=2)
        cosines = (directions @ directions.mT) * (1 - torch.eye(count))
        loss = (
            functional.softplus(-verdict.odds).sum()
            + proximity * (rendered - problem.images[rows]).abs().sum()
            + sparsity * (masked.abs().sum(dim=2) / free).sum()
            + diversity * (cosines.square().sum(dim=2) / free).sum()
        )
        (changes.grad,) = torch.autograd.grad(loss, changes)
        optimiser.step()
    return (changes * movable).detach()


def _start(images, movable, seed):
    return 0.01 * torch.randn(images, *movable.shape, generator=torch.Generator().manual_seed(seed))


@torch.no_grad()
def _attempts(problem, changes):
    rows = torch.arange(len(changes)).repeat_interleave(changes.shape[1])
    changes = changes.flatten(0, 1)
    changed = problem.classifier.model_input(problem.render(rows, changes))
    return rows.numpy(), (problem.codes[rows] + changes).numpy(), changed.numpy()
