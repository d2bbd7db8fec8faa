"""DiVE's counterfactuals with default options, on digits and glyphs, beside a plain attack on the pixels.

python benchmarks/dive_quality.py [PART ...] [--seeds 0 1 2] [--jobs 1]

Target: half of the counterfactuals flip a twin.
"""

import numpy as np

import pellucid
from common import OUTPUT, report
from dive_studies import generator_for, mean_lines, over_seeds
from image_sets import Glyphs, blueness, classifier, coloured_digits, padded
from pellucid_dive import DiVE, audit, measures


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
    """A model, its twin, an oracle and a generator."""

    def __init__(self, seed, images, labels, oracle, generator):
        self.seed = seed
        self.oracle = oracle
        self.generator = generator
        self.model, self.twin = (classifier(images, labels, 10 * seed + number) for number in (0, 1))

    def explain(self, images, model=None, **options):
        options = {"generator": self.generator} | options
        return DiVE(model or self.model, seed=self.seed, progress=False, **options).explain(images)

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


VARIANTS = {"default": {}, "unpruned": {"prune": False}, "stopping at 0.5": {"probability": 0.5}, "attack": ATTACK}


def glyphs(seed):
    """The paper's Synbols experiment. Out of distribution, the generator has seen only other characters."""
    fonts = Glyphs(seed)
    oracle = classifier(*fonts.draw(16000), 10 * seed + 2, epochs=4, filters=24)
    generator = generator_for("glyphs", lambda: Glyphs(seed).draw(4000)[0], seed)
    study = Study(seed, *fonts.draw(4000, bias=0.9), oracle, generator)
    images = fonts.draw(128, held_out=True)[0]
    stranger = generator_for("other-glyphs", lambda: Glyphs(seed).draw(4000, range(16, 48))[0], seed)
    variants = VARIANTS | {"out of distribution": {"generator": stranger}}
    return [("Glyphs", name, study.figures(study.explain(images, **options))) for name, options in variants.items()]


def digits(seed):
    (x, y), images = padded("mnist-30k.npz", "train"), padded("mnist-30k.npz", "test")[0][:256]
    oracle = classifier(x[4000:], y[4000:], 10 * seed + 2, epochs=4, filters=24)
    study = Study(seed, x[:4000], y[:4000], oracle, generator_for("digits", lambda: x[:4000], seed))
    return [("MNIST", name, study.figures(study.explain(images, **options))) for name, options in VARIANTS.items()]


def planted_colour(seed):
    fair = coloured_digits("train", slice(0, 4000), 0.5, seed)
    unbiased = classifier(*fair[:2], 10 * seed + 2)
    generator = generator_for("coloured-digits", lambda: fair[0], seed)
    study = Study(seed, *coloured_digits("train", slice(0, 4000), 1.0, seed)[:2], unbiased, generator)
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
            rows.append(("Coloured MNIST", "default", study.figures(result)))
    return rows


if __name__ == "__main__":
    for title, table in over_seeds(__doc__, {"digits": digits, "glyphs": glyphs, "colour": planted_colour}).items():
        report(f"{title} (means with 95% intervals)", mean_lines(table))
