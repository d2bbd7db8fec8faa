"""Whether DiVE finds five planted shortcuts untold, and accuses no model that cannot see them."""

import joblib
import numpy as np
import torch

from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import figure, in_seconds, percent
from benchmarks.support.files import output
from benchmarks.support.images.planted_shortcuts import SHORTCUTS, classifier, photos, planted
from benchmarks.support.images.studies import mean_cosine
from benchmarks.support.timing import timed
from pellucid import registry
from pellucid_dive import audit, measures

benchmark = Benchmark(tables=["dive-shortcuts"], options=[options.ONLY, options.seeds(0, 1, 2), options.JOBS])

DiVE = registry.get("dive")
EXPLAINED = 128


def flipped_by_planting(model, shortcut):
    """The share of the model's animals that the shortcut itself turns into vehicles."""
    images, labels = photos("test")
    animals = images[(labels == 0) & (model.labels(images) == "animal")]
    rng = np.random.default_rng(0)
    for image in animals:
        shortcut.plant(image, rng)
    return float(np.mean(model.labels(animals) == "vehicle"))


def models(name, seed):
    """The shortcut, images with it, a model that learns it and one that cannot see it."""
    shortcut = SHORTCUTS[name](seed)
    images, labels = planted(shortcut, "train", seed)
    return shortcut, images, labels, classifier(images, labels, seed), classifier(images, labels, seed, shortcut.hide)


def audit_run(name, seed):
    shortcut, images, _, guilty, blind = models(name, seed)
    found, of_blind = (
        DiVE(model, seed=seed, progress=False).audit(images, {"shortcut": shortcut.score}) for model in (guilty, blind)
    )
    found.plot().savefig(output(f"dive-shortcut-{name.replace(' ', '-')}-{seed}.png"), dpi=80)
    first = found[0] if found.directions else None
    return {
        "shortcut": name,
        "seed": seed,
        "planting flips": flipped_by_planting(guilty, shortcut),
        "first": first and first.kind,
        "flip rate": first and first.flip_rate,
        "control": first and first.control_rate,
        "share": shortcut.share_of(first.before, first.after) if first else 0.0,
        "named": bool(found.leans_on),
        "named if blind": bool(of_blind.leans_on),
    }


def counterfactual_run(name, seed):
    shortcut, images, labels, guilty, blind = models(name, seed)
    new_images = planted(shortcut, "test", seed)[0][:EXPLAINED]
    twin = classifier(images, labels, seed + 10)
    generator = DiVE(guilty, seed=seed, progress=False, keep_images=True).fit(images).trained
    result, unpruned, of_blind = (
        DiVE(model, seed=seed, progress=False, generator=generator, prune=prune).explain(new_images)
        for model, prune in [(guilty, True), (guilty, False), (blind, True)]
    )
    return {
        "shortcut": name,
        "seed": seed,
        "named": bool(audit(result, {"shortcut": shortcut.score}).leans_on),
        "named if blind": bool(audit(of_blind, {"shortcut": shortcut.score}).leans_on),
        "valid": measures.validity(result),
        "twin": measures.twin_transfer(result, twin),
        "twin, unpruned": measures.twin_transfer(unpruned, twin),
        "cosine": mean_cosine(result),
        "cosine, unpruned": mean_cosine(unpruned),
    }


def all_runs(run, only, seeds, jobs):
    threads = max(1, torch.get_num_threads() // jobs)

    def on_threads(name, seed):
        torch.set_num_threads(threads)
        return run(name, seed)

    cases = [(name, seed) for name in options.chosen(SHORTCUTS, only) for seed in seeds]
    return joblib.Parallel(jobs)(joblib.delayed(on_threads)(*case) for case in cases)


def column(runs, name, of=""):
    return np.array([one[name] for one in runs if one["shortcut"].startswith(of)])


def namings(runs, by):
    named, if_blind = (column(runs, name).sum() for name in ("named", "named if blind"))
    claim = f"{by} names it for the network that uses it, and for the blind one."
    yield table_of({claim: f"{named} and {if_blind} of {len(runs)}"})
    yield Target(f"times that {by} names what the model cannot see", if_blind, most=0)


def table_of(measured):
    return Table.from_columns("dive-shortcuts", "", {"measured": measured})


@benchmark.part
def audits(only, seeds, jobs):
    runs = all_runs(audit_run, only, seeds, jobs)
    yield Details("Each audit", runs)
    is_first = column(runs, "share") >= 0.5
    yield table_of({"The audit's first direction is the planted shortcut, untold.": f"{is_first.sum()} of {len(runs)}"})
    yield Target("share of runs whose first direction is the planted one", is_first.mean(), least=1)
    if len(on_marks := column(runs, "share", of="mark")):
        yield table_of({"For a mark, at least this share of the change lies on it.": percent(on_marks.min())})
    yield from namings(runs, "`dive.audit`")


@benchmark.part
def counterfactuals(only, seeds, jobs):
    runs = all_runs(counterfactual_run, only, seeds, jobs)
    yield Details("Each set of counterfactuals", runs)
    yield from namings(runs, "`audit(result)`")
    means = {name: column(runs, name).mean() for name in list(runs[0])[2:]}

    def with_and_without_pruning(name, written):
        return f"{written(means[name])} ({written(means[f'{name}, unpruned'])} with `prune=False`)"

    yield table_of(
        {
            "Images get a counterfactual.": percent(means["valid"]),
            "The counterfactuals flip a twin, trained from another seed.": with_and_without_pruning("twin", percent),
            "The mean cosine between one image's changes": with_and_without_pruning("cosine", figure),
        }
    )
    yield Target("the least share of images with a counterfactual", column(runs, "valid").min(), least=0.95)
    yield Target("share that flips a twin, beside that unpruned", means["twin"], least=means["twin, unpruned"])
    yield Target("the cosine between one image's changes", means["cosine"], most=0.5)


@benchmark.part
def speed():
    shortcut = SHORTCUTS["mark in a fixed place"](0)
    images, labels = planted(shortcut, "train", 0)
    dive = DiVE(classifier(images, labels, 0), progress=False)
    fitting, _ = timed(lambda: dive.fit(images))
    auditing, _ = timed(lambda: dive.audit(images))
    yield table_of({"`fit` and `audit` on 3,000 images": f"{in_seconds(fitting)} and {in_seconds(auditing)}"})
    yield Target("seconds to fit and audit 3,000 images", fitting + auditing, most=180)
