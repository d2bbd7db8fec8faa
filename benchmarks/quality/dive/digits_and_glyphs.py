"""DiVE's counterfactuals with default options, on digits and glyphs, beside a plain attack on the pixels."""

import numpy as np

import pellucid
from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import percent
from benchmarks.support.files import output
from benchmarks.support.images.image_sets import (
    Glyphs,
    blueness,
    classifier,
    coloured_digits,
    model_and_twin,
    oracle_of,
    padded,
)
from benchmarks.support.images.studies import (
    generator_for,
    mean_cosine,
    mean_lines,
    mean_of,
    over_runs,
    over_seeds,
    with_interval,
)
from pellucid_dive import DiVE, audit, measures

benchmark = Benchmark(
    tables=["dive-digits-and-glyphs", "dive-planted-bias"], options=[options.ONLY, options.seeds(0, 1, 2), options.JOBS]
)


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
        self.model, self.twin = model_and_twin(images, labels, seed)

    def explain(self, images, model=None, **settings):
        settings = {"generator": self.generator} | settings
        return DiVE(model or self.model, seed=self.seed, progress=False, **settings).explain(images)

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
            "cosine": mean_cosine(result),
        }


VARIANTS = {
    "default": {},
    "`prune=False`": {"prune": False},
    "stopping at 0.5": {"probability": 0.5},
    "a pixel attack stopping at 0.8": ATTACK,
}
PLANTED = "planted colour"


def glyphs(seed):
    """The paper's Synbols experiment."""
    fonts = Glyphs(seed)
    oracle = oracle_of(*fonts.draw(16000), seed)
    generator = generator_for("glyphs", lambda: Glyphs(seed).draw(4000)[0], seed)
    study = Study(seed, *fonts.draw(4000, bias=0.9), oracle, generator)
    images = fonts.draw(128, held_out=True)[0]
    stranger = generator_for("other-glyphs", lambda: Glyphs(seed).draw(4000, range(16, 48))[0], seed)
    variants = VARIANTS | {"a generator that saw only 32 other characters": {"generator": stranger}}
    return [("glyphs", name, study.figures(study.explain(images, **settings))) for name, settings in variants.items()]


def digits(seed):
    (x, y), images = padded("mnist-30k.npz", "train"), padded("mnist-30k.npz", "test")[0][:256]
    oracle = oracle_of(x[4000:], y[4000:], seed)
    study = Study(seed, x[:4000], y[:4000], oracle, generator_for("digits", lambda: x[:4000], seed))
    return [("MNIST", name, study.figures(study.explain(images, **settings))) for name, settings in VARIANTS.items()]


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
        found.plot().savefig(output(f"dive-audit-{name}-{seed}.png"), dpi=80)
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
        rows.append((PLANTED, name, figures))
        if name == "biased":
            rows.append(("coloured MNIST", "default", study.figures(result)))
    return rows


STUDIES = {"plain-digits": digits, "coloured-digits": planted_colour, "glyphs-in-fonts": glyphs}


def counterfactual_line(data, variant, runs):
    return {
        "data": data if variant == "default" else f"{data}, {variant}",
        "flips a twin": with_interval(100 * np.array(over_runs(runs, "twin")), decimals=0, unit="%"),
        "survives a blur": percent(mean_of(runs, "blur")),
        "non-trivial": percent(mean_of(runs, "non-trivial")),
        "distance": mean_of(runs, "distance"),
    }


def bias_line(name, runs):
    first = sum(run["colour ranked first"] and run["first direction is colour"] for run in runs)
    reported = sum(run["colour reported"] for run in runs)
    return {
        "classifier": name,
        "colour changed": percent(mean_of(runs, "colour changed")),
        "ground truth": percent(mean_of(runs, "ground truth")),
        "shift in blueness, in deviations": f"{mean_of(runs, 'shift'):.2f}",
        "seeds in which colour is the audit's first direction and first attribute": f"{first:.0f} of {len(runs)}",
        "colour is reported at all": f"{reported:.0f} of {len(runs)}",
    }


@benchmark.part
def studies(only, seeds, jobs):
    tables = over_seeds(STUDIES, only, seeds, jobs)
    for title, table in tables.items():
        yield Details(f"{title} (means with 95% intervals)", mean_lines(table))
    if planted := tables.pop(PLANTED, None):
        yield Table("dive-planted-bias", [bias_line(name, runs) for name, runs in planted.items()])
    lines = []
    for data, table in tables.items():
        lines += [counterfactual_line(data, variant, runs) for variant, runs in table.items()]
        yield Target(f"share that flips a twin: {data}", mean_of(table["default"], "twin"), least=0.5)
    yield Table("dive-digits-and-glyphs", lines)
