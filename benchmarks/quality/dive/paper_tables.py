"""Tables 1 to 4 of the DiVE paper, on coloured digits and on glyphs in place of CelebA. It downloads ResNet-50."""

import functools

import attrs
import numpy as np
import torch

import pellucid
from benchmarks.runner import Benchmark, Details, options
from benchmarks.support.files import output
from benchmarks.support.images.image_sets import (
    EXPLAINED,
    Glyphs,
    blueness,
    classifier,
    coloured_digits,
    model_and_twin,
    oracle_of,
)
from benchmarks.support.images.studies import exaggeration_for, generator_for, mean_lines, over_seeds
from pellucid_dive import BASELINES, DiVE, measures
from pellucid_dive.evaluation.plots import plot_points
from pellucid_dive.generator.perceptual import Pretrained

benchmark = Benchmark(options=[options.ONLY, options.seeds(0), options.JOBS])

EXAGGERATIONS = {"PE": {"prune": False}, "PE, pruned": {}}
VARIANTS = BASELINES | {"Pellucid's default": {}}
IMAGES = 400
PROBABILITY = 0.9  # Table 2 counts only images that the model is this sure of.
IS_BLUE = pellucid.adapt(lambda images: blueness(images) > 0.5, returns="labels")


def explained(method, model, model_name, fitted, data, unlabelled, images, seed):
    """PE trains on the model's own `fitted` images. The others share generators of the `unlabelled` ones."""
    if method in EXAGGERATIONS:
        settings = EXAGGERATIONS[method] | {"probability": PROBABILITY}
        return exaggeration_for(model_name, model, fitted, seed, **settings).explain(images)
    generator = generator_for(data, lambda: unlabelled, seed, **VARIANTS[method])
    settings = VARIANTS[method] | {"generator": generator, "probability": PROBABILITY}
    return DiVE(model, seed=seed, progress=False, **settings).explain(images)


def geometry(images):
    """(images, 6): the amount of ink, the two coordinates of its centre, its width and height, and its slant."""
    ink = images.sum(axis=1)
    weights = ink / ink.sum(axis=(1, 2), keepdims=True)
    y, x = np.indices(ink.shape[1:])

    def mean(values):
        return (weights * values).sum(axis=(1, 2))

    left, top = mean(x), mean(y)
    spreads = mean(x * x) - left**2, mean(y * y) - top**2, mean(x * y) - left * top
    return np.stack([ink.sum(axis=(1, 2)), left, top, *spreads], axis=1)


def geometric_attributes(real):
    """For each of the six, a classifier of whether it is above the real images' median."""
    medians = np.median(geometry(real), axis=0)

    def is_above(column, images):
        return geometry(images)[:, column] > medians[column]

    return [pellucid.adapt(functools.partial(is_above, column), returns="labels") for column in range(len(medians))]


def centred_features(real):
    """ResNet-50's features less their mean. They are never negative, which would make all cosines high."""
    network = Pretrained("microsoft/resnet-50", pooled=True)
    features = pellucid.adapt(torch.no_grad()(lambda images: network(torch.tensor(images) * 2 - 1)), batch_size=50)
    centre = features.predict(real).mean(axis=0)
    return pellucid.adapt(lambda images: features.predict(images) - centre)


def nearest_only(result):
    """One answer an image, because the Fréchet distance depends on the number of images."""
    by_answer = "instances", "predictions", "probabilities", "distances"
    rows = [attrs.evolve(row, **{name: getattr(row, name)[:1] for name in by_answer}) for row in result]
    return attrs.evolve(result, rows=tuple(rows))


def tables_2_to_4(task, explain, model, twin, oracle, attributes, images, real):
    """`real` are other images than the explained ones."""
    embedding = centred_features(real)
    attributes = [oracle, *attributes, *geometric_attributes(real)]
    floor = measures.frechet_distance(embedding.predict(real), embedding.predict(images))
    lines = [(f"Table 2, {task}", "the originals", {"overall": floor})]
    for method in [*EXAGGERATIONS, *VARIANTS]:
        result = explain(method)
        nearest = nearest_only(result)
        distances = measures.frechet_split(nearest, model, real, embedding)
        sparsity = {
            "attributes changed": measures.attributes_changed(result, attributes),
            "non-trivial": measures.success(result, oracle),
            "twin": measures.twin_transfer(result, twin),
            "blur": measures.blur_survival(result, model),
            "found": measures.validity(result),
        }
        identity = {
            "closeness": measures.latent_closeness(nearest, embedding),
            "verification": measures.verification_accuracy(nearest, embedding),
            "similarity": measures.similarity(nearest, embedding),
            "non-trivial": measures.success(nearest, oracle),
        }
        lines.append((f"Table 2, {task}", method, {part: distances[part] for part in ("present", "absent", "overall")}))
        lines.append((f"Table 3, {task}", method, sparsity))
        lines.append((f"Table 4, {task}", method, identity))
    return lines


class Grey(torch.nn.Module):
    """The sum of the channels, which is the same for red ink and blue."""

    def forward(self, images):
        return images.sum(dim=1, keepdim=True)


def colour_blind(images, labels, seed):
    """A control that the paper lacks: its data is biased, but it cannot be."""
    network = classifier(images.sum(axis=1, keepdims=True), labels, seed).model
    return pellucid.adapt(torch.nn.Sequential(Grey(), network), returns="logits")


def table_1(seed):
    """The task is "5 or more". In the biased model's training set, the blue digits are the high ones."""
    fair = coloured_digits("train", slice(0, 4000), 0.5, seed)[:2]
    biased = coloured_digits("train", slice(0, 4000), 1.0, seed)[:2]
    images, labels, is_blue = coloured_digits("test", slice(0, IMAGES), 0.5, seed)
    lines = []
    for name, (fitted, fitted_labels) in {"biased": biased, "unbiased": fair, "colour-blind": biased}.items():
        train = colour_blind if name == "colour-blind" else classifier
        model = train(fitted, fitted_labels, 10 * seed)
        truth = measures.confounding_truth(model, images, labels, is_blue)
        for method in (*EXAGGERATIONS, "xGEM+", "DiVE", "Pellucid's default"):
            result = explained(method, model, f"{name}-digits", fitted, "coloured-digits", fair[0], images, seed)
            figures = {"found": measures.validity(result)}
            for target, part in sorted(measures.confounding(result, IS_BLUE).items(), reverse=True):
                figures[f"to {target}: blue"] = part["shares"][True]
                figures[f"to {target}: colour changed"] = part["changed"]
                figures[f"to {target}: ground truth"] = truth[target]
            lines.append(("Table 1", f"{name}, {method}", figures))
    return lines


def digits(seed):
    fitted, labels, _ = coloured_digits("train", slice(0, 4000), 0.5, seed)
    model, twin = model_and_twin(fitted, labels, seed)
    oracle = oracle_of(*coloured_digits("train", slice(4000, 20000), 0.5, seed)[:2], seed)
    images, real = (coloured_digits("test", rows, 0.5, seed)[0] for rows in (slice(0, IMAGES), slice(IMAGES, 1000)))

    def explain(method):
        return explained(method, model, "unbiased-digits", fitted, "coloured-digits", fitted, images, seed)

    return tables_2_to_4("digits", explain, model, twin, oracle, [IS_BLUE], images, real)


def glyphs(seed):
    """The task is whether a character has an accent. In the model's training set each has fonts of its own."""
    fonts = Glyphs(seed)
    has_accent = np.array([not character.isascii() for character in EXPLAINED])
    unlabelled = fonts.draw(4000)[0]
    fitted, characters = fonts.draw(4000, bias=0.9)
    model, twin = model_and_twin(fitted, has_accent[characters], seed)
    many, characters = fonts.draw(16000)
    oracle, reader = (oracle_of(many, labels, seed) for labels in (has_accent[characters], characters))
    images, real = (fonts.draw(count, held_out=True)[0] for count in (IMAGES, 600))

    def explain(method):
        return explained(method, model, "accents", fitted, "glyphs", unlabelled, images, seed)

    return tables_2_to_4("glyphs", explain, model, twin, oracle, [reader], images, real)


STUDIES = {"table-1": table_1, "tables-digits": digits, "tables-glyphs": glyphs}


@benchmark.part
def studies(only, seeds, jobs):
    tables = over_seeds(STUDIES, only, seeds, jobs)
    for title, table in sorted(tables.items()):
        yield Details(title, mean_lines(table))
    if "Table 4, glyphs" in tables:
        points = {
            method: [(run["similarity"], run["non-trivial"]) for run in runs]
            for method, runs in tables["Table 4, glyphs"].items()
        }
        plot_points(points).savefig(output("dive-success.png"), dpi=90)
