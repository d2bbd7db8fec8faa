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


def run(name, seed, threads):
    torch.set_num_threads(threads)
    shortcut = SHORTCUTS[name](seed)
    (images, labels), (new_images, _) = planted(shortcut, "train", seed), planted(shortcut, "test", seed)
    guilty, twin = classifier(images, labels, seed), classifier(images, labels, seed + 10)
    blind = classifier(images, labels, seed, shortcut.hide)
    generator = DiVE(guilty, seed=seed, progress=False, keep_images=True).fit(images).trained

    def dive(model, **settings):
        return DiVE(model, seed=seed, progress=False, generator=generator, **settings)

    def is_named(model, result):
        """By the audit of images, and by that of counterfactuals."""
        attributes = {"shortcut": shortcut.score}
        return [bool(found.leans_on) for found in (dive(model).audit(images, attributes), audit(result, attributes))]

    found = dive(guilty).audit(images)
    found.plot().savefig(output(f"dive-shortcut-{name.replace(' ', '-')}-{seed}.png"), dpi=80)
    first = found[0] if found.directions else None
    result, unpruned = (dive(guilty, prune=prune).explain(new_images[:EXPLAINED]) for prune in (True, False))
    return {
        "shortcut": name,
        "seed": seed,
        "planting flips": flipped_by_planting(guilty, shortcut),
        "first": first and first.kind,
        "flip rate": first and first.flip_rate,
        "control": first and first.control_rate,
        "share": shortcut.share_of(first.before, first.after) if first else 0.0,
        "named": sum(is_named(guilty, result)),
        "named if blind": sum(is_named(blind, dive(blind).explain(new_images[:EXPLAINED]))),
        "valid": measures.validity(result),
        "twin": measures.twin_transfer(result, twin),
        "twin, unpruned": measures.twin_transfer(unpruned, twin),
        "cosine": mean_cosine(result),
        "cosine, unpruned": mean_cosine(unpruned),
    }


def table_of(measured):
    return Table.from_columns("dive-shortcuts", "", {"measured": measured})


@benchmark.part
def audits(only, seeds, jobs):
    threads = max(1, torch.get_num_threads() // jobs)
    calls = [joblib.delayed(run)(name, seed, threads) for name in options.chosen(SHORTCUTS, only) for seed in seeds]
    runs = joblib.Parallel(jobs)(calls)
    yield Details("Each run", runs)

    def column(name, of=""):
        return np.array([one[name] for one in runs if one["shortcut"].startswith(of)])

    def with_and_without_pruning(name, written):
        return f"{written(column(name).mean())} ({written(column(f'{name}, unpruned').mean())} with `prune=False`)"

    is_first = column("share") >= 0.5
    on_marks = column("share", of="mark")
    audit_count = 2 * len(runs)
    yield table_of(
        {
            "The audit's first direction is the planted shortcut, untold.": f"{is_first.sum()} of {len(runs)}",
            "For a mark, this share of the change lies on it.": f"{percent(on_marks.min())} or more"
            if len(on_marks)
            else None,
            "An audit names the shortcut for a blind network.": f"{column('named if blind').sum()} of {audit_count}",
            "An audit names it for the network that uses it.": f"{column('named').sum()} of {audit_count}",
            "Images get a counterfactual.": percent(column("valid").mean()),
            "The counterfactuals flip a twin, trained from another seed.": with_and_without_pruning("twin", percent),
            "The mean cosine between one image's changes": with_and_without_pruning("cosine", figure),
        }
    )
    yield Target("share of runs whose first direction is the planted one", is_first.mean(), least=13 / 15)
    if len(on_marks):
        yield Target("the least share of a change on its mark", on_marks.min(), least=0.5)
    yield Target("audits that name what the model cannot see", column("named if blind").sum(), most=0)
    yield Target("the least share of images with a counterfactual", column("valid").min(), least=0.95)
    yield Target(
        "share that flips a twin, beside that unpruned", column("twin").mean(), least=column("twin, unpruned").mean()
    )
    yield Target("the cosine between one image's changes", column("cosine").mean(), most=0.5)


@benchmark.part
def speed():
    shortcut = SHORTCUTS["mark in a fixed place"](0)
    images, labels = planted(shortcut, "train", 0)
    dive = DiVE(classifier(images, labels, 0), progress=False)
    fitting, _ = timed(lambda: dive.fit(images))
    auditing, _ = timed(lambda: dive.audit(images))
    yield table_of({"`fit` and `audit` on 3,000 images": f"{in_seconds(fitting)} and {in_seconds(auditing)}"})
    yield Target("seconds to fit and audit 3,000 images", fitting + auditing, most=180)
