"""The DiVE paper's central claim: do Fisher and spectral masks find more non-trivial explanations?

It changes one thing at a time: the generator, the search, the choice of images, and the measure.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage

from benchmarks.runner import Benchmark, Details, options
from benchmarks.support.images import known_factors, search_protocols
from benchmarks.support.images.image_sets import Glyphs, model_and_twin, oracle_of
from benchmarks.support.images.studies import generator_for, mean_lines, over_seeds, with_interval
from pellucid_dive import DiVE
from pellucid_dive.search import masks

benchmark = Benchmark(options=[options.ONLY, options.seeds(0, 1, 2), options.JOBS])

IMAGES = 96
BIAS = 0.95  # The share of the biased model's training drawings whose colour gives their class away.
# The number of drawings that each generator trains on, and its options.
VAES = {
    "Plain VAE": (4000, {"beta": 1.0}),
    "Default VAE": (4000, {}),
    "An hour's VAE": (50000, {"beta": 30.0, "epochs": 50}),
}
# A protocol's name, its search, and whether half of its images are misclassified.
OURS = "our search", search_protocols.ours, False
THEIR_SEARCH = "their search", search_protocols.authors, False
THEIRS = "their search, half misclassified", search_protocols.authors, True


class World(NamedTuple):
    model: Any
    twin: Any
    images: np.ndarray  # Unbiased ones, which the model has not seen.
    labels: np.ndarray
    oracle: Callable  # The true classes, from the originals' numbers, the changed codes and the changed images.


def drawings(seed, agreement, is_exact):
    """The oracle reads the class off the code if that holds the true factors, and else off the nearest drawing."""
    fitted, fitted_codes = known_factors.sample(4000, [seed, 0], agreement)
    model, twin = model_and_twin(fitted, known_factors.classes(fitted_codes), seed)
    images, true_codes = known_factors.sample(2000, [seed, 1])

    def oracle(numbers, codes, changed):
        return known_factors.classes(codes if is_exact else known_factors.nearest_codes(changed, true_codes[numbers]))

    return World(model, twin, images, known_factors.classes(true_codes), oracle), true_codes


def half_misclassified(world):
    """As in appendix E: equally many right and wrong images, whose confidence is nearest to 0.9."""
    probabilities = world.model.probabilities(world.images)
    order = np.argsort(np.abs(probabilities.max(axis=1) - 0.9))
    is_right = (probabilities.argmax(axis=1) == world.labels)[order]
    half = min(IMAGES // 2, np.count_nonzero(~is_right))
    return np.stack([order[is_right][:half], order[~is_right][:half]], axis=1).ravel()


def judged(world, numbers, rows, codes, changed):
    """The figures of some attempts. Attempt i changed the image `numbers[rows[i]]`."""
    originals = world.images[numbers]
    targets = np.argsort(-world.model.probabilities(originals), axis=1)[rows, 1]
    answers = world.model.labels(changed)
    truth = world.oracle(numbers[rows], codes, changed)
    flipped = answers == targets
    non_trivial = flipped & (truth == world.labels[numbers][rows]) & (truth != targets)
    flips_twin = (world.twin.labels(changed) == targets) & (world.twin.labels(originals)[rows] != targets)
    survives_blur = world.model.labels(ndimage.gaussian_filter(changed, 1.0, axes=(2, 3))) == targets
    return {
        "flipped": flipped.mean(),
        "non-trivial": non_trivial[flipped].mean() if flipped.any() else np.nan,
        "their measure": (answers != truth).mean(),
        "of it, not flipped": ((answers != truth) & ~flipped).mean(),
        "exposed": len(set(rows[non_trivial])) / len(numbers),
        "exposed, with controls": len(set(rows[non_trivial & flips_twin & survives_blur])) / len(numbers),
        "distance": float(np.abs(changed - originals[rows]).mean()),
    }


def compared(title, world, generator, seed, protocols=(OURS, THEIRS)):
    setting = search_protocols.Setting(world.model, generator, world.images[:512], seed)
    lines = []
    for protocol, attempt, chooses_mistakes in protocols:
        numbers = half_misclassified(world) if chooses_mistakes else np.arange(IMAGES)
        for variant in search_protocols.VARIANTS:
            figures = judged(world, numbers, *attempt(setting, world.images[numbers], variant))
            lines.append((f"{title}; {protocol}", variant, figures))
    return lines


def as_users_get_it(title, world, generator, seed):
    """`explain` with its defaults, which prunes, and borrows from real images unless there are masks."""
    numbers = np.arange(IMAGES)
    lines = []
    for variant, kind in {"no masks": "none", "Fisher, frozen chunk": "fisher", "spectral": "spectral"}.items():
        explainer = DiVE(world.model, generator=generator, masks=kind, keep_images=True, seed=seed, progress=False)
        result = explainer.fit(world.images[-512:]).explain(world.images[numbers])
        rows = numbers.repeat([len(row.instances) for row in result])
        figures = judged(world, numbers, rows, None, np.concatenate([row.instances for row in result]))
        lines.append((f"{title}; explain", variant, figures | {"flipped": result.found.mean()}))
    return lines


def true_factors(seed):
    lines = []
    for name, agreement in {"biased": BIAS, "fair": 0.5}.items():
        world, codes = drawings(seed, agreement, is_exact=True)
        generator = known_factors.TrueGenerator(world.images, codes)
        lines += compared(f"True factors, {name} model", world, generator, seed, (OURS, THEIR_SEARCH, THEIRS))
        setting = search_protocols.Setting(world.model, generator, world.images[:512], seed)
        influence = setting.fisher.diagonal() / setting.fisher.trace()
        lines.append(
            ("Share of the Fisher diagonal", name, dict(zip(known_factors.FACTORS, influence.tolist(), strict=True)))
        )
        rows, changed_codes, changed = search_protocols.ours(setting, world.images[:IMAGES], "no masks")
        estimated = known_factors.classes(known_factors.nearest_codes(changed, codes[rows]))
        agreement = np.mean(estimated == known_factors.classes(changed_codes))
        lines.append(("The nearest drawing as an oracle", name, {"agrees with the exact one": agreement}))
    return lines


def best_case(seed):
    """A check of the search: with the most influential factor frozen, and no other, it must find the shortcut."""
    world, codes = drawings(seed, BIAS, is_exact=True)
    return first_frozen("True factors", world, known_factors.TrueGenerator(world.images, codes), seed)


def best_case_of_vaes(seed):
    world, _ = drawings(seed, BIAS, is_exact=False)
    titles = "Default VAE", "An hour's VAE"
    lines = []
    for title in titles:
        generator = vae(title, seed)
        lines += first_frozen(title, world, generator, seed)
        # The oracle judges a decoded image from the code of another drawing, which is harder than in the experiment.
        with torch.no_grad():
            decoded = (generator.decode(generator.encode(torch.from_numpy(world.images[:512]) * 2 - 1)[0]) + 1) / 2
        is_right = world.oracle(np.arange(512, 1024), None, decoded.numpy()) == world.labels[:512]
        lines.append(("The nearest drawing as an oracle of decoded images", title, {"right": is_right.mean()}))
    return lines


def first_frozen(title, world, generator, seed):
    setting = search_protocols.Setting(world.model, generator, world.images[:512], seed)
    numbers = np.arange(IMAGES)
    lines = []
    for variant in ("no masks", "Fisher, first dimension frozen"):
        attempts = search_protocols.ours(setting, world.images[numbers], variant)
        lines.append((f"{title}, the best case", variant, judged(world, numbers, *attempts)))
    return lines


def vae(title, seed):
    count, training = VAES[title]
    seed = 0 if title == "An hour's VAE" else seed  # One serves all seeds, which still draw their own classifiers.
    return generator_for(f"drawings-{count}", lambda: known_factors.sample(count, 100 + seed)[0], seed, **training)


def trained_vae(title, seed):
    world, _ = drawings(seed, BIAS, is_exact=False)
    generator = vae(title, seed)
    probes, probe_codes = known_factors.sample(10000, [seed, 2])
    with torch.no_grad():
        latents = generator.encode(torch.from_numpy(probes) * 2 - 1)[0].numpy()
    active = masks.active_dimensions(generator.mean, generator.log_variance)
    gaps = known_factors.information_gaps(latents[:, active], probe_codes)
    quality = {"error": generator.error, "active": len(active), "gap": gaps.mean()}
    quality |= dict(zip(known_factors.FACTORS, gaps.tolist(), strict=True))
    lines = compared(title, world, generator, seed) + as_users_get_it(title, world, generator, seed)
    return [("The generators' mutual information gaps", title, quality), *lines]


def glyphs(seed):
    fonts = Glyphs(seed)
    oracle = oracle_of(*fonts.draw(16000), seed)
    model, twin = model_and_twin(*fonts.draw(4000, bias=0.9), seed)
    world = World(model, twin, *fonts.draw(2000, held_out=True), lambda numbers, codes, changed: oracle.labels(changed))
    generator = generator_for("glyphs", lambda: Glyphs(seed).draw(4000)[0], seed)
    return compared("Glyphs", world, generator, seed) + as_users_get_it("Glyphs", world, generator, seed)


STUDIES = {
    "true-factors": true_factors,
    "best-case": best_case,
    "plain-vae": functools.partial(trained_vae, "Plain VAE"),
    "default-vae": functools.partial(trained_vae, "Default VAE"),
    "long-vae": functools.partial(trained_vae, "An hour's VAE"),
    "best-case-of-vaes": best_case_of_vaes,
    "masks-on-glyphs": glyphs,
}


def with_gains(table):
    """Adds how much each variant gains over no masks and over random ones, seed by seed."""
    lines = mean_lines(table)
    measures = "non-trivial", "their measure", "exposed, with controls"
    for line, runs in zip(lines, table.values(), strict=True):
        for rival, measure in itertools.product(sorted(table.keys() & {"no masks", "random"}), measures):
            gains = [run[measure] - other[measure] for run, other in zip(runs, table[rival], strict=True)]
            line[f"{measure}, over {rival}"] = with_interval(gains)
    return lines


@benchmark.part
def studies(only, seeds, jobs):
    for title, table in over_seeds(STUDIES, only, seeds, jobs).items():
        lines = with_gains(table) if "no masks" in table else mean_lines(table)
        yield Details(f"{title} (means with 95% intervals)", lines)
