"""The paper's bias experiment (Table 1) on your own copy of CelebA, with Progressive Exaggeration, xGEM+ and DiVE."""

from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.runner import Benchmark, Details
from benchmarks.support.files import output
from benchmarks.support.images.image_sets import classifier
from pellucid_dive import BASELINES, DiVE, ImageFolder, ProgressiveExaggeration, audit, measures

benchmark = Benchmark(
    options=[
        click.Option(["--folder"], required=True, help="It holds img_align_celeba/ and list_attr_celeba.txt."),
        click.Option(["--size"], default=64, show_default=True, help="The side in pixels, a multiple of 8."),
        click.Option(["--images", "count"], default=20000, show_default=True, help="How many to train on."),
        click.Option(["--epochs"], default=12, show_default=True),
    ]
)


def load(folder, size):
    """The pictures, and a frame of their attributes in the same order."""
    images = ImageFolder(Path(folder) / "img_align_celeba", size=size, colour=True)
    attributes = pd.read_csv(Path(folder) / "list_attr_celeba.txt", sep=r"\s+", skiprows=1) > 0
    return images, attributes.loc[[file.name for file in images.files]]


def table_1(result, oracle, truth):
    """A line for each target."""
    if not result.found.any():
        return [{"valid": 0.0}]
    return [
        {
            "smiling": target,
            "valid": measures.validity(result),
            "male": part["shares"].get(1, 0.0),
            "changed": part["changed"],
            "ground truth": truth[target],
        }
        for target, part in measures.confounding(result, oracle).items()
    ]


@benchmark.part
def bias(folder, size, count, epochs):
    pictures, attributes = load(folder, size)
    order = np.random.default_rng(0).permutation(len(pictures))
    test, train = order[:300], order[300 : 300 + count]
    images, queries = (np.stack([pictures[number] for number in part]) for part in (train, test))
    smiling, male = attributes["Smiling"].to_numpy(), attributes["Male"].to_numpy()

    tied = (smiling == male)[train]
    subsets = {"biased": tied, "unbiased": np.ones_like(tied)}
    oracle = classifier(images, male[train], 1, filters=32)
    variants = {"xGEM+": BASELINES["xGEM+"], "DiVE": BASELINES["DiVE"], "default": {}}
    generators = {}
    for method, options in variants.items():
        explainer = DiVE(oracle, epochs=epochs, **options)
        generators[method] = explainer.fit(images, checkpoint=output(f"celeba-{method}.pellucid")).trained

    rows = []
    for name, subset in subsets.items():
        model = classifier(images[subset], smiling[train][subset], 0)
        truth = measures.confounding_truth(model, queries, smiling[test].astype(int), male[test])
        # Progressive Exaggeration trains against each model, on that model's own images.
        exaggeration = ProgressiveExaggeration(model, epochs=epochs, prune=False)
        results = {
            "PE": exaggeration.fit(images[subset], checkpoint=output(f"celeba-PE-{name}.pellucid")).explain(queries)
        }
        for method, options in variants.items():
            results[method] = DiVE(model, generator=generators[method], **options).explain(queries)
        for method, result in results.items():
            rows += [{"model": name, "method": method} | figures for figures in table_1(result, oracle, truth)]
        audit(results["default"], {"male": oracle}).plot().savefig(output(f"celeba-{name}.png"))
    yield Details("Bias detection on CelebA", rows)
