"""What DiVE's benchmarks share: generators that are trained once, runs over seeds, and tables of their means.

Generators and figures are kept in output/. Delete them there to measure afresh.
"""

import argparse
import functools

import joblib
import numpy as np
import torch
from scipy import stats
from torch import nn

import pellucid
from common import OUTPUT, remembered
from pellucid_dive import DiVE, Generator, ProgressiveExaggeration

TRAINING_OPTIONS = "beta", "architecture", "perceptual", "epochs"


def generator_for(data, images, seed, **options):
    """The generator that DiVE trains with these options. `data` names the images, and `images()` gives them."""
    unused = pellucid.adapt(nn.Identity(), returns="logits")  # Training never asks the classifier.
    explainer = DiVE(unused, seed=seed, progress=False, **options)
    settings = (str(getattr(explainer, name)).replace("/", "-") for name in TRAINING_OPTIONS)
    path = OUTPUT / f"generator-{data}-{'-'.join(settings)}-{seed}.pellucid"
    if not path.exists():
        OUTPUT.mkdir(exist_ok=True)
        training = {name: getattr(explainer, name) for name in TRAINING_OPTIONS}
        DiVE(unused, seed=seed, progress=False, keep_images=True, **training).fit(images()).trained.save(path)
    return Generator.load(path)


def exaggeration_for(name, model, images, seed, label=None, **options):
    """Progressive Exaggeration with its default training. `name` names the images, the model and the label."""
    path = OUTPUT / f"exaggeration-{name}-{seed}.pellucid"
    if not path.exists():
        OUTPUT.mkdir(exist_ok=True)
        ProgressiveExaggeration(model, seed=seed, progress=False, label=label).fit(images).save(path)
    return pellucid.load(path, model, **options)


def over_seeds(description, parts, seeds=(0, 1, 2)):
    """Run the parts that the command line asks for. Returns {table: {line: [the figures of each seed]}}.

    A part is a function of the seed, which gives a list of (table, line, figures).
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--seeds", type=int, nargs="+", default=seeds)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    threads = max(1, torch.get_num_threads() // arguments.jobs)
    chosen = arguments.parts or parts
    calls = [joblib.delayed(_measured)(name, parts[name], seed, threads) for name in chosen for seed in arguments.seeds]
    tables = {}
    for rows in joblib.Parallel(arguments.jobs)(calls):
        for table, line, figures in rows:
            tables.setdefault(table, {}).setdefault(line, []).append(figures)
    return tables


def _measured(name, part, seed, threads):
    torch.set_num_threads(threads)
    return remembered(f"dive-{name}-{seed}", functools.partial(part, seed))


def with_interval(values, digits=3):
    """The mean of one figure for each seed, and the half-width of its 95% interval."""
    values = np.array([value for value in values if not np.isnan(value)])
    if len(values) < 2:
        return f"{values[0]:.{digits}f}" if len(values) else "none"
    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():.{digits}f} ± {half_width:.{digits}f}"


def mean_lines(table):
    """The lines of one of those tables, for `report`."""
    lines = []
    for name, runs in table.items():
        columns = {key: [run[key] for run in runs if key in run] for key in max(runs, key=len)}
        lines.append({"": name} | {key: with_interval(values) for key, values in columns.items()})
    return lines
