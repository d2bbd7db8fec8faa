"""Progressive Exaggeration with default options: one class against the rest, on digits and on glyphs.

python benchmarks/exaggeration_quality.py [PART ...] [--seeds 0 1 2] [--jobs 1]

Targets: 90% found; the probability within 0.15 on average; fit on 4,000 images in 15 minutes.
"""

import numpy as np
import torch

from common import OUTPUT, report, timed
from dive_studies import exaggeration_for, mean_lines, over_seeds
from image_sets import Glyphs, classifier, padded
from pellucid_dive import measures


def figures(name, fitted, labels, images, label, seed):
    model, twin = (classifier(fitted, labels, 10 * seed + number) for number in (0, 1))
    seconds, explainer = timed(lambda: exaggeration_for(name, model, fitted, seed, label=label))
    result = explainer.explain(images)
    walk = explainer.walk(images)
    has_label = model.labels(images) == label
    shown = [*np.flatnonzero(~has_label)[:4], *np.flatnonzero(has_label)[:2]]
    walk.plot(shown).savefig(OUTPUT / f"exaggeration-{name}-{seed}.png", dpi=70)
    measured = {
        "found": result.found.mean(),
        "found, from the class": result.found[has_label].mean(),
        "error in the probability": np.abs(walk.probabilities - walk.wanted).mean(),
        "twin": measures.twin_transfer(result, twin),
        "blur": measures.blur_survival(result, model),
        "distance": np.concatenate([row.distances for row in result]).mean(),
        "minutes to fit, unless output/ had it": seconds / 60,
        "threads": torch.get_num_threads(),
    }
    return [("Progressive Exaggeration", f"{name}, class {label}", measured)]


def digits(seed):
    (x, y), images = padded("mnist-30k.npz", "train"), padded("mnist-30k.npz", "test")[0]
    return figures("digits", x[:4000], y[:4000], images[:1000], (8 + 3 * seed) % 10, seed)


def glyphs(seed):
    fonts = Glyphs(seed)
    return figures("glyphs", *fonts.draw(4000, bias=0.9), fonts.draw(1000, held_out=True)[0], (3 + 5 * seed) % 16, seed)


if __name__ == "__main__":
    for title, table in over_seeds(__doc__, {"exaggerated-digits": digits, "exaggerated-glyphs": glyphs}).items():
        report(title, mean_lines(table))
