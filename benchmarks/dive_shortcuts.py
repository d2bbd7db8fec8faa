"""Whether DiVE finds five planted shortcuts untold, and accuses no model that cannot see them.

python benchmarks/dive_shortcuts.py [--seeds 0 1 2] [--jobs 2]
"""

import argparse

import joblib
import numpy as np
import torch

from common import OUTPUT, machine, report, timed
from dive_quality import alike
from pellucid import registry
from pellucid_dive import audit, measures
from shortcuts import SHORTCUTS, classifier, photos, planted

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

    def dive(model, **options):
        return DiVE(model, seed=seed, progress=False, generator=generator, **options)

    def is_named(model, result):
        """By the audit of images, and by that of counterfactuals."""
        attributes = {"shortcut": shortcut.score}
        return [bool(found.leans_on) for found in (dive(model).audit(images, attributes), audit(result, attributes))]

    found = dive(guilty).audit(images)
    found.plot().savefig(OUTPUT / f"dive-shortcut-{name.replace(' ', '-')}-{seed}.png", dpi=80)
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
        "cosine": alike(result),
        "cosine, unpruned": alike(unpruned),
    }


def seconds_to_fit_and_audit():
    shortcut = SHORTCUTS["mark in a fixed place"](0)
    images, labels = planted(shortcut, "train", 0)
    dive = DiVE(classifier(images, labels, 0), progress=False)
    return timed(lambda: dive.fit(images))[0], timed(lambda: dive.audit(images))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    OUTPUT.mkdir(exist_ok=True)
    fitting, auditing = seconds_to_fit_and_audit()
    threads = max(1, torch.get_num_threads() // arguments.jobs)
    calls = [joblib.delayed(run)(name, seed, threads) for name in SHORTCUTS for seed in arguments.seeds]
    runs = joblib.Parallel(arguments.jobs)(calls)
    report(f"Planted shortcuts ({machine()})", runs)

    def column(name, of=""):
        return np.array([one[name] for one in runs if one["shortcut"].startswith(of)])

    targets = [
        ("the first direction is the planted one", "13 of 15", f"{(column('share') >= 0.5).sum()} of {len(runs)}"),
        ("the least share of its change on a mark", "0.5", column("share", of="mark").min()),
        ("audits that name what the model cannot see", "0", column("named if blind").sum()),
        ("audits that name what the model uses", "", f"{column('named').sum()} of {2 * len(runs)}"),
        ("the least share of images with a counterfactual", "0.95", column("valid").min()),
        ("the share that flips a twin", f"{column('twin, unpruned').mean():.3f}", column("twin").mean()),
        ("the cosine between one image's changes", "under 0.5", column("cosine").mean()),
        ("seconds to fit and audit 3,000 images", "under 180", f"{fitting:.0f} + {auditing:.0f}"),
    ]
    report("Targets", [dict(zip(["", "target", "measured"], target, strict=True)) for target in targets])


if __name__ == "__main__":
    main()
