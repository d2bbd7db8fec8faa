"""What DiVE's benchmarks share: generators that are trained once, runs over seeds, and tables of their means.

Generators and figures are kept in output/. Delete them there to measure afresh.
"""

import functools

import joblib
import numpy as np
import torch
from scipy import stats
from torch import nn

import pellucid
from benchmarks.runner.options import chosen
from benchmarks.support.files import output, remembered
from pellucid_dive import DiVE, Generator, ProgressiveExaggeration

TRAINING_OPTIONS = "beta", "architecture", "perceptual", "epochs"


def generator_for(data, images, seed, **options):
    """The generator that DiVE trains with these options. `data` names the images, and `images()` gives them."""
    unused = pellucid.adapt(nn.Identity(), returns="logits")  # Training never asks the classifier.
    explainer = DiVE(unused, seed=seed, progress=False, **options)
    settings = (str(getattr(explainer, name)).replace("/", "-") for name in TRAINING_OPTIONS)
    path = output(f"generator-{data}-{'-'.join(settings)}-{seed}.pellucid")
    if not path.exists():
        training = {name: getattr(explainer, name) for name in TRAINING_OPTIONS}
        DiVE(unused, seed=seed, progress=False, keep_images=True, **training).fit(images()).trained.save(path)
    return Generator.load(path)


def exaggeration_for(name, model, images, seed, label=None, afresh=False, **options):
    """Progressive Exaggeration with its default training. `name` names the images, the model and the label.

    With `afresh` it trains even if a copy has been kept, as it must where the training is timed.
    """
    path = output(f"exaggeration-{name}-{seed}.pellucid")
    if afresh or not path.exists():
        ProgressiveExaggeration(model, seed=seed, progress=False, label=label).fit(images).save(path)
    return pellucid.load(path, model, **options)


def over_seeds(studies, only, seeds, jobs):
    """Run the chosen studies. Returns {table: {line: [the figures of each seed]}}.

    A study is a function of the seed, which gives a list of (table, line, figures).
    """
    threads = max(1, torch.get_num_threads() // jobs)
    names = chosen(studies, only)
    calls = [joblib.delayed(_measured)(name, studies[name], seed, threads) for name in names for seed in seeds]
    tables = {}
    for rows in joblib.Parallel(jobs)(calls):
        for table, line, figures in rows:
            tables.setdefault(table, {}).setdefault(line, []).append(figures)
    return tables


def _measured(name, study, seed, threads):
    torch.set_num_threads(threads)
    return remembered(f"dive-{name}-{seed}", functools.partial(study, seed))


def over_runs(runs, name):
    """One figure of each seed that has it."""
    return [run[name] for run in runs if not np.isnan(run.get(name, np.nan))]


def mean_of(runs, name):
    return np.mean(over_runs(runs, name))


def with_interval(values, decimals=3, unit=""):
    """The mean of one figure for each seed, and the half-width of its 95% interval."""
    values = np.array([value for value in values if not np.isnan(value)])
    if len(values) == 0:
        return "none"
    mean = f"{values.mean():.{decimals}f}{unit}"
    if len(values) == 1:
        return mean
    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{mean} ± {half_width:.{decimals}f}"


def mean_lines(table):
    """The lines of one of those tables, with every figure's interval."""
    lines = []
    for label, runs in table.items():
        names = max(runs, key=len)
        lines.append({"": label} | {name: with_interval(over_runs(runs, name)) for name in names})
    return lines


def mean_cosine(result):
    """Between the pixel changes of one image's counterfactuals."""
    cosines = []
    for row in result:
        if len(row.instances) > 1:
            changes = (row.instances - row.original).reshape(len(row.instances), -1)
            changes /= np.linalg.norm(changes, axis=1, keepdims=True)
            cosines.append((changes @ changes.T)[np.triu_indices(len(changes), 1)].mean())
    return float(np.mean(cosines)) if cosines else np.nan
