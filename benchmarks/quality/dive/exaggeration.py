"""Progressive Exaggeration with default options: one class against the rest, on digits and on glyphs."""

import numpy as np

from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import figure, percent
from benchmarks.support.files import output
from benchmarks.support.images.image_sets import EXPLAINED, Glyphs, model_and_twin, padded
from benchmarks.support.images.studies import exaggeration_for, mean_lines, mean_of, over_seeds
from benchmarks.support.timing import timed
from pellucid_dive import measures

benchmark = Benchmark(tables=["exaggeration"], options=[options.ONLY, options.seeds(0), options.JOBS])

TITLE = "Progressive Exaggeration"


def figures(name, fitted, labels, images, label, seed):
    model, twin = model_and_twin(fitted, labels, seed)
    seconds, explainer = timed(lambda: exaggeration_for(name, model, fitted, seed, afresh=True, label=label))
    result = explainer.explain(images)
    walk = explainer.walk(images)
    has_label = model.labels(images) == label
    shown = [*np.flatnonzero(~has_label)[:4], *np.flatnonzero(has_label)[:2]]
    walk.plot(shown).savefig(output(f"exaggeration-{name}-{seed}.png"), dpi=70)
    return {
        "found": result.found.mean(),
        "found, from the class": result.found[has_label].mean(),
        "error": np.abs(walk.probabilities - walk.wanted).mean(),
        "twin": measures.twin_transfer(result, twin),
        "blur": measures.blur_survival(result, model),
        "distance": np.concatenate([row.distances for row in result]).mean(),
        "minutes to fit": seconds / 60,
    }


def digits(seed):
    (x, y), images = padded("mnist-30k.npz", "train"), padded("mnist-30k.npz", "test")[0]
    label = (8 + 3 * seed) % 10
    return [(TITLE, f"MNIST, the {label}", figures("digits", x[:4000], y[:4000], images[:1000], label, seed))]


def glyphs(seed):
    fonts = Glyphs(seed)
    fitted, labels = fonts.draw(4000, bias=0.9)
    images, _ = fonts.draw(1000, held_out=True)
    label = (3 + 5 * seed) % 16
    return [(TITLE, f"glyphs, the {EXPLAINED[label]}", figures("glyphs", fitted, labels, images, label, seed))]


STUDIES = {"exaggeration-of-digits": digits, "exaggeration-of-glyphs": glyphs}


@benchmark.part
def studies(only, seeds, jobs):
    table = over_seeds(STUDIES, only, seeds, jobs)[TITLE]
    yield Details(TITLE, mean_lines(table))
    lines = []
    for data, runs in table.items():
        found, error, minutes = (mean_of(runs, name) for name in ("found", "error", "minutes to fit"))
        lines.append(
            {
                "data": data,
                "found": percent(found, 1),
                "error": error,
                "flips a twin": percent(mean_of(runs, "twin")),
                "survives a blur": percent(mean_of(runs, "blur"), 1),
                "`fit`": f"{figure(minutes)} min",
            }
        )
        yield Target(f"{data}: share found", found, least=0.9)
        yield Target(f"{data}: mean error in the probability", error, most=0.15)
        yield Target(f"{data}: minutes to fit", minutes, most=15)
    yield Table("exaggeration", lines)
