"""A concept's interval holds its mean effect, and one that is confirmed matters more than the places beside it.

The oracle paints every image in which the concept occurs, and asks the model's own `predict`. In the cases with nothing
to find, the answer comes from a channel that the grouped layer does not see, so paint does the same harm anywhere.
"""

import numpy as np
import torch
from torch import nn

import pellucid
from claims.verdicts import Verdict
from pellucid_dive.concepts.names import Namer
from support import planted

INTERVAL = "within the interval, a concept's effect"
CONFIRMED = "a confirmed concept beats its control"
NOTHING = "no concept is confirmed where paint does the same anywhere"
NAMED = "a concept's name is the word that fits best"
_POPULATION = 300  # The fewest images whose mean may stand for the truth.


class Beside(nn.Module):
    """Its layer reads the first channel, and hardly counts. Its answer is the brightness of the second."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Sequential(nn.Conv2d(1, 8, 2, 2), nn.ReLU())
        self.head = nn.Linear(8, 1)

    def forward(self, images):
        brightness = images[:, 1].mean((1, 2))[:, None] - 0.5
        return 50 * brightness + 1e-6 * self.head(self.layer(images[:, :1]).mean((2, 3)))


def network_case(rng):
    images = planted.scenes(3000, int(rng.integers(2**31)))
    planted.add_dot_anywhere(images[: rng.choice([0, 600, 1500])], rng)
    stride = int(rng.choice([2, 4]))
    activation = rng.choice([nn.ReLU, nn.GELU, nn.Tanh])
    pool, cells = [(nn.AdaptiveAvgPool2d, 1), (nn.AdaptiveMaxPool2d, 1), (nn.AdaptiveAvgPool2d, 2)][rng.integers(3)]
    last = nn.Linear(12 * cells**2, int(rng.integers(2, 5)))
    network = nn.Sequential(nn.Conv2d(3, 12, stride, stride), activation(), pool(cells), nn.Flatten(), last)
    with torch.no_grad():
        last.weight /= network(torch.tensor(images)).std(0)[:, None]
        last.bias -= network(torch.tensor(images)).mean(0)
    return pellucid.adapt(network, returns="logits"), images


def odds(model, images, target):
    logits = model.predict(images)
    return logits[:, target] - np.logaddexp.reduce(np.delete(logits, target, axis=1), axis=1)


def falls(model, images, places, concept, colour):
    scale = images.shape[-1] // places.shape[-1]
    covered = places.repeat(scale, axis=1).repeat(scale, axis=2)[:, None]
    painted = np.where(covered, colour[:, None, None], images)
    return odds(model, images, concept.target) - odds(model, painted, concept.target)


def shifted_aside(places, rng):
    """By trying every shift."""
    shifted = np.stack([np.roll(places, shift, (1, 2)) for shift in np.ndindex(places.shape[1:])], axis=1)
    overlaps = (shifted & places[:, None]).sum(axis=(2, 3))
    return shifted[np.arange(len(places)), (overlaps + rng.random(overlaps.shape)).argmin(axis=1)]


def on_a_network(rng, case):
    model, images = network_case(rng)
    result = pellucid.registry.get("concepts")(model, progress=False).explain(images)
    for concept in result:
        if concept.effect is None:
            continue
        own = images[concept.rows]
        effect = falls(model, own, concept.places, concept, result.colour).mean()
        if len(own) >= _POPULATION:
            yield Verdict.of(INTERVAL, case, concept.interval[0] - 1e-4 <= effect <= concept.interval[1] + 1e-4)
        if concept.confirmed:
            control = falls(model, own, shifted_aside(concept.places, rng), concept, result.colour).mean()
            yield Verdict.of(CONFIRMED, case, effect > max(control, 0))


def with_nothing_to_find(rng, case):
    images = rng.random((rng.choice([30, 100, 400]), 3, 8, 8), np.float32)
    result = pellucid.registry.get("concepts")(pellucid.adapt(Beside(), returns="logits"), progress=False).explain(
        images
    )
    if any(concept.effect is not None for concept in result):
        yield Verdict.of(NOTHING, case, not any(concept.confirmed for concept in result))


def on_simulated_scores(rng, case):
    """Each word's scores of six crops scatter about its true fit. The last is the blank's."""
    for _ in range(10):
        fits = rng.normal(size=rng.choice([2, 3, 10])) * rng.choice([0.3, 1, 3])
        scores = fits + rng.normal(size=(6, len(fits)))
        name = Namer(list(range(len(fits) - 1)), lambda crops: crops)(scores)
        if name is not None:
            yield Verdict.of(NAMED, case, name == fits.argmax())


def judge(seed):
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        draws = on_a_network, with_nothing_to_find, on_simulated_scores
        return [verdict for draw in draws for verdict in draw(rng, f"{seed} {draw.__name__}")]
