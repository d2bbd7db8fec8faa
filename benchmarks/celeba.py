"""The paper's bias experiment (Table 1) on your own copy of CelebA, with Progressive Exaggeration, xGEM+ and DiVE.

python benchmarks/celeba.py FOLDER, where FOLDER holds img_align_celeba/ and list_attr_celeba.txt
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from common import OUTPUT, report
from image_sets import classifier
from pellucid_dive import BASELINES, DiVE, ImageFolder, ProgressiveExaggeration, audit, measures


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--size", type=int, default=64, help="a multiple of 8")
    parser.add_argument("--images", type=int, default=20000, help="how many to train on")
    parser.add_argument("--epochs", type=int, default=12)
    arguments = parser.parse_args()
    pictures, attributes = load(arguments.folder, arguments.size)
    order = np.random.default_rng(0).permutation(len(pictures))
    test, train = order[:300], order[300 : 300 + arguments.images]
    images, queries = (np.stack([pictures[number] for number in part]) for part in (train, test))
    smiling, male = attributes["Smiling"].to_numpy(), attributes["Male"].to_numpy()

    tied = (smiling == male)[train]
    subsets = {"biased": tied, "unbiased": np.ones_like(tied)}
    oracle = classifier(images, male[train], 1, filters=32)
    OUTPUT.mkdir(exist_ok=True)
    variants = {"xGEM+": BASELINES["xGEM+"], "DiVE": BASELINES["DiVE"], "default": {}}
    generators = {}
    for method, options in variants.items():
        explainer = DiVE(oracle, epochs=arguments.epochs, **options)
        generators[method] = explainer.fit(images, checkpoint=OUTPUT / f"celeba-{method}.pellucid").trained

    rows = []
    for name, subset in subsets.items():
        model = classifier(images[subset], smiling[train][subset], 0)
        truth = measures.confounding_truth(model, queries, smiling[test].astype(int), male[test])
        # Progressive Exaggeration trains against each model, on that model's own images.
        exaggeration = ProgressiveExaggeration(model, epochs=arguments.epochs, prune=False)
        results = {
            "PE": exaggeration.fit(images[subset], checkpoint=OUTPUT / f"celeba-PE-{name}.pellucid").explain(queries)
        }
        for method, options in variants.items():
            results[method] = DiVE(model, generator=generators[method], **options).explain(queries)
        for method, result in results.items():
            rows += [{"model": name, "method": method} | figures for figures in table_1(result, oracle, truth)]
        audit(results["default"], {"male": oracle}).plot().savefig(OUTPUT / f"celeba-{name}.png")
    report("Bias detection on CelebA", rows)


if __name__ == "__main__":
    main()
