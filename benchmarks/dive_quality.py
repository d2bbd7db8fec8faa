"""DiVE's counterfactuals: the paper's Synbols experiment, bias detection, and the targets for the default options.

python benchmarks/dive_quality.py [--seeds 0 1 2] [--jobs 2]

Targets: with the default options, half of the counterfactuals flip a twin.
"""

import argparse
import json

import joblib
import numpy as np
import torch

import pellucid
from common import OUTPUT, report
from image_sets import Glyphs, blueness, classifier, coloured_digits, padded
from pellucid import registry
from pellucid_dive import BASELINES, audit, measures
from pellucid_dive.plots import plot_points

DiVE = registry.get("dive")
TRAINING = ("beta", "architecture", "perceptual")
RESNET = "microsoft/resnet-50"
OURS = {
    "default": {},
    "unpruned": {"prune": False},
    "unpruned, perceptual": {"prune": False, "perceptual": RESNET},
    **{f"default, {masks} masks": {"masks": masks} for masks in ("random", "fisher", "spectral")},
}


class Pixels:
    """A generator that is none: with it, the search is a plain attack on the pixels."""

    def encode(self, images):
        return images

    def decode(self, codes):
        return codes


ATTACK = {
    "generator": Pixels(),
    "value_range": (0, 1),
    "count": 1,
    "step_size": 0.03,
    "proximity": 0,
    "steps": 100,
    "prune": False,
}


class Study:
    """A model, its twin and an oracle, with generators trained once for all the variants that share them."""

    def __init__(self, seed, images, labels, oracle, unlabelled):
        self.seed, self.oracle, self.unlabelled, self.generators = seed, oracle, unlabelled, {}
        self.model, self.twin = (classifier(images, labels, 10 * seed + number) for number in (0, 1))

    def explain(self, images, model=None, **options):
        explainer = DiVE(model or self.model, seed=self.seed, progress=False, **options)
        if explainer.generator is None:
            key = tuple(getattr(explainer, name) for name in TRAINING)
            if key not in self.generators:
                self.generators[key] = explainer.fit(self.unlabelled).trained
            explainer = DiVE(
                explainer.adapter, seed=self.seed, progress=False, generator=self.generators[key], **options
            )
        return explainer.explain(images)

    def figures(self, result):
        if not any(row.found and row.reason is None for row in result):
            return {"valid": 0.0}
        return {
            "valid": measures.validity(result),
            "twin": measures.twin_transfer(result, self.twin),
            "blur": measures.blur_survival(result, self.model),
            "non-trivial": measures.success(result, self.oracle),
            "similarity": measures.similarity(result, self.oracle.model[:-1]),
            "distance": float(np.concatenate([row.distances for row in result]).mean()),
            "probability": float(np.concatenate([row.probabilities for row in result]).mean()),
            "alike": alike(result),
        }


def alike(result):
    """The mean cosine between the pixel changes of one image's counterfactuals."""
    cosines = []
    for row in result:
        if len(row.instances) > 1:
            changes = (row.instances - row.original).reshape(len(row.instances), -1)
            changes /= np.linalg.norm(changes, axis=1, keepdims=True)
            cosines.append((changes @ changes.T)[np.triu_indices(len(changes), 1)].mean())
    return float(np.mean(cosines)) if cosines else np.nan


def stated_settings(rng, variant):
    """One draw from the paper's search (appendix E), in this product's units: it sums over 1,024 pixels of range 2."""
    drawn = {
        "proximity": 2048 * rng.choice([1e-4, 5e-4, 1e-3]),
        "sparsity": rng.choice([0, 1e-3, 0.1, 1]) / 2048,
        "diversity": rng.choice([0, 1e-3, 0.1, 1]),
        "step_size": rng.choice([0.05, 0.1]),
        "count": int(rng.integers(2, 9)),
    }
    return drawn | {"steps": 20, "adaptive": False} | variant


def synbols(seed):
    glyphs, rows = Glyphs(seed), []
    oracle = classifier(*glyphs.draw(16000), 10 * seed + 2, epochs=4, filters=24)
    biased, images = glyphs.draw(4000, bias=0.9), glyphs.draw(128, held_out=True)[0]
    for setting, characters in {"in": range(16), "out of": range(16, 48)}.items():
        study = Study(seed, *biased, oracle, glyphs.draw(4000, characters)[0])
        for name, options in (OURS | BASELINES | {"pixel attack": ATTACK}).items():
            rows.append((f"Glyphs, {setting} distribution", name, study.figures(study.explain(images, **options))))
        if setting == "in":
            rows.append(("Defaults", "glyphs", rows[0][2]))
            rows.append(("Defaults", "glyphs, probability=0.5", study.figures(study.explain(images, probability=0.5))))
        for name, variant in BASELINES.items():
            for trial in range(3):
                result = study.explain(images[:48], **stated_settings(np.random.default_rng([seed, trial]), variant))
                rows.append((f"Glyphs, {setting} distribution, the paper's settings", name, study.figures(result)))
    return rows


def digits(seed):
    (x, y), images = padded("mnist-30k.npz", "train"), padded("mnist-30k.npz", "test")[0][:256]
    study = Study(seed, x[:4000], y[:4000], classifier(x[4000:], y[4000:], 10 * seed + 2, 4, 24), x[:4000])
    variants = {"MNIST": {}, "MNIST, probability=0.5": {"probability": 0.5}, "MNIST, pixel attack": ATTACK}
    return [("Defaults", name, study.figures(study.explain(images, **options))) for name, options in variants.items()]


def planted_colour(seed):
    fair = coloured_digits("train", slice(0, 4000), 0.5, seed)
    unbiased = classifier(*fair[:2], 10 * seed + 2)
    study = Study(seed, *coloured_digits("train", slice(0, 4000), 1.0, seed)[:2], unbiased, fair[0])
    images, y, blue = coloured_digits("test", slice(0, 300), 0.5, seed)
    attributes = {
        "blueness": blueness,
        "ink": lambda x: x.sum(axis=(1, 2, 3)),
        "height of centre": lambda x: x.sum(axis=(1, 3)) @ np.arange(32) / x.sum(axis=(1, 2, 3)),
    }
    is_blue = pellucid.adapt(lambda x: blueness(x) > 0.5, returns="labels")
    rows = []
    for name, model in {"biased": study.model, "unbiased": unbiased}.items():
        result = study.explain(images, model)
        found, table = audit(result, attributes), measures.confounding(result, is_blue)
        found.plot().savefig(OUTPUT / f"dive-audit-{name}-{seed}.png", dpi=80)
        figures = {
            "blue towards 1": table[1]["shares"][True],
            "blue towards 0": table[0]["shares"][True],
            "colour changed": np.mean([part["changed"] for part in table.values()]),
            "ground truth": np.mean(list(measures.confounding_truth(model, images, y, blue).values())),
            "shift": next(s.size for s in found.shifts if s.attribute == "blueness" and s.target == 1),
            "colour ranked first": float(found.leans_on[:1] == ["blueness"]),
            "first direction is colour": float(found[0].attributes[:1] == ("blueness",)),
            "colour reported": float("blueness" in [*found.leans_on, *(a for d in found for a in d.attributes)]),
        }
        rows.append(("Planted colour", name, figures))
        if name == "biased":
            rows.append(("Defaults", "coloured MNIST", study.figures(result)))
    return rows


def measured(part, seed, threads):
    """The rows of one part. They are kept in a file, so that an interrupted benchmark goes on where it was."""
    path = OUTPUT / f"dive-{part.__name__}-{seed}.json"
    if not path.exists():
        torch.set_num_threads(threads)
        path.write_text(json.dumps(part(seed)))
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    OUTPUT.mkdir(exist_ok=True)
    threads = max(1, torch.get_num_threads() // arguments.jobs)
    calls = [
        joblib.delayed(measured)(p, s, threads) for p in (planted_colour, synbols, digits) for s in arguments.seeds
    ]
    tables = {}
    for rows in joblib.Parallel(arguments.jobs)(calls):
        for table, name, figures in rows:
            tables.setdefault(table, {}).setdefault(name, []).append(figures)
    for title, table in tables.items():
        lines = []
        for name, runs in table.items():
            columns = {key: [run[key] for run in runs if key in run] for key in max(runs, key=len)}
            lines.append({"": name} | {key: f"{np.mean(v):.3f} ± {np.std(v):.3f}" for key, v in columns.items()})
        report(f"{title} (mean ± deviation over runs)", lines)
    points = {
        n: [(r["similarity"], r["non-trivial"]) for r in runs] for n, runs in tables["Glyphs, in distribution"].items()
    }
    plot_points(points).savefig(OUTPUT / "dive-success.png", dpi=90)


if __name__ == "__main__":
    main()
