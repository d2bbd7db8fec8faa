"""What an audit says of its directions holds on new images, and it accuses no trait that the model ignores.

In each case two traits come together, and the model is a formula that reads at most one. The oracle plants each alone
in new images, and asks the model's own `predict`. Where it reads neither, it goes by a smooth part of the scene.
"""

import numpy as np
import torch

import pellucid
from claims.verdicts import Verdict
from support import planted

LEANS = "the model leans on a named attribute"
NAMED = "an attribute that the model reads is named"
FLIP_RATE = "within the interval, a direction's flip rate on new images"
SHARE = "a direction's share is within 10 points"
SHORTCUT = "a shortcut is a planted trait"
NOTHING = "no shortcut is reported for a model that reads the scene"


def dottiness(images):
    return planted.sees_dot(torch.as_tensor(images))


# How each is planted, how it is measured, and the logit of a model that reads it.
TRAITS = {
    "mark": (planted.add_mark, planted.markedness, planted.sees_mark),
    "dot": (planted.add_dot_anywhere, dottiness, planted.sees_dot),
    "red": (planted.add_red, planted.redness, planted.sees_red),
    "border": (planted.add_border, planted.sees_border, planted.sees_border),
}


def scene_reader(rng):
    """It compares the lightness of two squares."""
    (top, left), (other_top, other_left) = rng.integers(planted.SIDE - 6, size=(2, 2))

    def logit(images):
        first = images[..., top : top + 6, left : left + 6].mean((1, 2, 3))
        return 150 * (first - images[..., other_top : other_top + 3, other_left : other_left + 3].mean((1, 2, 3)))

    return planted.model_of(logit)


def drawn(count, traits, every, rng):
    images = planted.scenes(count, int(rng.integers(2**31)))
    for name in traits:
        TRAITS[name][0](images[::every], rng)
    return images.clip(0, 1)


def effect_of(name, model, rng):
    plain = drawn(500, [], 1, rng)
    changed = plain.copy()
    TRAITS[name][0](changed, rng)
    return np.abs((model.probabilities(changed.clip(0, 1)) - model.probabilities(plain)).mean(axis=0)).max()


def adds_or_removes(direction, traits, rng):
    """Whether it takes images a third of the way to having one of these traits, or to lacking it."""
    plain, carriers = drawn(200, [], 1, rng), drawn(200, traits, 1, rng)
    sets = plain, carriers, direction.apply(plain), direction.apply(carriers)
    levels = [[float(TRAITS[name][1](images).mean()) for images in sets] for name in traits]
    return any(max(added - low, high - removed) > (high - low) / 3 for low, high, added, removed in levels)


def on_directions(found, model, new_images, case):
    for direction in found:
        is_other = model.labels(new_images) != direction.target
        flips = model.labels(direction.apply(new_images[is_other])) == direction.target
        low, high = direction.flip_interval
        yield Verdict.of(FLIP_RATE, case, low <= flips.mean() <= high)
        yield Verdict.of(SHARE, case, abs(direction.share - flips.sum() / len(new_images)) <= 0.1)


def with_a_trait_read(rng, case):
    traits = rng.choice(list(TRAITS), 2, replace=False).tolist()
    every = rng.choice([2, 3, 6])
    model = planted.model_of(TRAITS[traits[0]][2])
    attributes = {name: TRAITS[name][1] for name in traits}
    found = pellucid.registry.get("dive")(model, progress=False).audit(drawn(400, traits, every, rng), attributes)
    case = f"{case} reads {traits[0]} beside {traits[1]}"
    yield Verdict.of(LEANS, case, [effect_of(name, model, rng) > 0.1 for name in found.leans_on])
    yield Verdict.of(NAMED, case, traits[0] in found.leans_on)
    yield Verdict.of(SHORTCUT, case, [adds_or_removes(shortcut, traits, rng) for shortcut in found.shortcuts])
    yield from on_directions(found, model, drawn(6000, traits, every, rng), case)


def with_the_scene_read(rng, case):
    model = scene_reader(rng)
    found = pellucid.registry.get("dive")(model, progress=False).audit(drawn(400, [], 1, rng))
    yield Verdict.of(NOTHING, case, not found.shortcuts)
    yield from on_directions(found, model, drawn(6000, [], 1, rng), case)


def judge(seed):
    draw = with_the_scene_read if seed % 3 == 2 else with_a_trait_read
    return list(draw(np.random.default_rng(seed), str(seed)))
