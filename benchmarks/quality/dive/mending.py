"""Whether the audit finds a planted trait untold, lists its carriers, and mends the model; and whom it accuses.

The audit was developed on one set of traits. The other set is run only for these figures.
"""

import joblib
import numpy as np
import torch
from sklearn.metrics import average_precision_score

from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import figure, percent
from benchmarks.support.files import kept, output, remembered
from benchmarks.support.images import biased_sets
from benchmarks.support.images.biased_sets import Bias, BiasedSet, planted, trained
from pellucid import adapt, registry

benchmark = Benchmark(
    tables=["audit-findings", "audit-accusations"], options=[options.ONLY, options.seeds(2, 3, 4), options.JOBS]
)

SETS = {"developed on": biased_sets.DEVELOPED_ON, "held out": biased_sets.HELD_OUT}
BIASES = biased_sets.DEVELOPED_ON | biased_sets.HELD_OUT
SUSPECTED = "stamp on 30%", "marker", "date on 30%, ten classes", "letterbox on 15%", "glare"
SEEDS_OF_EACH = 6
USED = 0.5  # A model uses a trait if planting it flips this share of other images.
MENDED = 0.15


def in_parallel(jobs, function, cases):
    def on_one_thread(*case):
        torch.set_num_threads(1)
        return remembered(" ".join(map(str, ["audit", function.__name__, *case])), lambda: function(*case))

    return joblib.Parallel(jobs)(joblib.delayed(on_one_thread)(*case) for case in cases)


def model_of(name, seed, biased, is_clean):
    images = biased.plain if is_clean else biased.images
    key = f"audit {'clean ' + (name if BIASES[name].otherwise else BIASES[name].task) if is_clean else name} {seed}"
    return adapt(kept(key, lambda: trained(images, biased.labels, seed).model), returns="logits")


def judge_of(bias, trait):
    """A network that has been told which images have the trait. It knows nothing of the classes."""

    def train():
        rng = np.random.default_rng(0)
        originals = biased_sets.task(bias.task)[0][: -biased_sets.KEPT_BACK]
        images = planted(bias.otherwise, originals, rng) if bias.otherwise else originals.copy()
        has_it = rng.random(len(images)) < 0.5
        images[has_it] = planted(trait, originals[has_it], rng)
        return trained(images, has_it.astype(int), seed=0).model

    return adapt(kept(f"audit judge {bias.task} {trait.__name__}", train), returns="logits")


def size(changes):
    return np.sqrt(np.square(changes).mean(axis=(1, 2, 3))).mean()


def trait_shown(direction, bias, biased, model):
    """The number of the trait that the direction adds to most images, by no more than twice its size. Or None."""
    others = model.labels(biased.test) != biased.target
    images = biased.test[others]
    changed = direction.apply(images)
    for number, (trait, truth) in enumerate(zip(bias.traits, biased.planted_tests, strict=True)):
        judge = judge_of(bias, trait)
        is_added = judge.labels(changed).mean() - judge.labels(images).mean() > 0.5
        if direction.target == biased.target and is_added and size(changed - images) < 2 * size(truth[others] - images):
            return number
    return None


def balanced(direction, scores, biased, seed):
    """As the tutorial does it: the other classes get the trait as often as its own class is seen to have it."""
    share = np.mean(scores[biased.labels == direction.target] > 0)
    chosen = (biased.labels != direction.target) & (np.random.default_rng(seed).random(len(scores)) < share)
    images = biased.images.copy()
    if chosen.any():
        images[chosen] = direction.apply(images[chosen])
    return images


def finding(name, seed):
    biased = BiasedSet(BIASES[name], seed)
    model = model_of(name, seed, biased, is_clean=False)
    line = {"trait": name, "seed": seed, "use": max(biased.flipped_by_planting(model)), "first": False}
    if line["use"] < USED:
        return line
    found = registry.get("dive")(model, seed=seed, progress=False).audit(biased.images)
    found.plot().savefig(output(f"audit {name} {seed}.png"), dpi=80)
    number = trait_shown(found[0], BIASES[name], biased, model) if found.directions else None
    line |= {"kind": found[0].kind if found.directions else None, "seconds": found.info.seconds}
    if number is None:
        return line
    scores = found[0].carriers(biased.images)
    mended = trained(balanced(found[0], scores, biased, seed), biased.labels, seed)
    clean = model_of(name, seed, biased, is_clean=True)
    return line | {
        "first": True,
        "called a shortcut": found[0].is_shortcut,
        "precision": float(average_precision_score(biased.carriers[number], scores)),
        "use after": biased.flipped_by_planting(mended)[number],
        "use if clean": biased.flipped_by_planting(clean)[number],
        "accuracy gained": biased.accuracy(mended) - biased.accuracy(model),
        "accuracy short of clean": biased.accuracy(clean) - biased.accuracy(mended),
    }


@benchmark.part
def findings(only, seeds, jobs):
    runs = in_parallel(jobs, finding, [(name, seed) for name in options.chosen(BIASES, only) for seed in seeds])
    columns = dict.fromkeys(column for run in runs for column in run)
    yield Details("Each run", [columns | run for run in runs])
    lines = []
    for title, names in SETS.items():
        used = [run for run in runs if run["trait"] in names and run["use"] >= USED]
        first = [run for run in used if run["first"]]
        if not first:
            continue
        mended = [run["use after"] <= max(MENDED, run["use if clean"]) for run in first]
        precision, gained = (np.mean([run[column] for run in first]) for column in ("precision", "accuracy gained"))
        lines.append(
            {
                "traits": title,
                "first direction": f"{len(first)} of {len(used)}",
                "called a shortcut": f"{sum(run['called a shortcut'] for run in first)} of {len(first)}",
                "average precision of carriers": figure(precision),
                "mended": f"{sum(mended)} of {len(first)}",
                "median flips, before and after": " and ".join(
                    percent(np.median([run[column] for run in first])) for column in ("use", "use after")
                ),
                "accuracy gained": percent(gained, 1),
            }
        )
        yield Target(f"share of runs whose first direction is planted: {title}", len(first) / len(used), least=0.85)
        yield Target(f"average precision of carriers: {title}", precision, least=0.9)
        yield Target(f"share of runs that are mended: {title}", np.mean(mended), least=1)
        yield Target(f"accuracy gained: {title}", gained, least=0)
    yield Table("audit-findings", lines)


def accusation(name, seed, is_clean):
    """The audited images carry the trait either way, and the attribute is the judge's probability."""
    bias = BIASES[name]
    biased = BiasedSet(bias, seed)
    model = model_of(name, seed, biased, is_clean)
    judge = judge_of(bias, bias.traits[0])
    attributes = {"trait": lambda images: judge.probabilities(images)[:, 1]}
    found = registry.get("dive")(model, seed=seed, progress=False).audit(biased.images, attributes)
    use = biased.flipped_by_planting(model)[0]
    line = {"trait": name, "seed": seed, "clean": is_clean, "use": use}
    return line | {"named": bool(found.leans_on), "shortcut": bool(found.shortcuts)}


def nothing_planted(task, seed):
    biased = BiasedSet(Bias(task, [], 0), seed)
    found = registry.get("dive")(trained(biased.images, biased.labels, seed), progress=False).audit(biased.images)
    return {"task": task, "directions": len(found.directions), "shortcut": bool(found.shortcuts)}


@benchmark.part
def accusations(jobs):
    cases = [
        (name, seed, is_clean) for name in SUSPECTED for seed in range(2, 2 + SEEDS_OF_EACH) for is_clean in (0, 1)
    ]
    runs = in_parallel(jobs, accusation, cases)
    unplanted = in_parallel(jobs, nothing_planted, [(task, 0) for task in biased_sets.PAIRS])
    yield Details("Each model", runs)
    yield Details("Each task without a trait", unplanted)
    clean = [run for run in runs if run["clean"]]
    guilty = [run for run in runs if not run["clean"]]

    def count(models, column):
        return f"{sum(run[column] for run in models)} of {len(models)}"

    lines = [
        {
            "models": title,
            "`leans_on` names it": count(models, "named"),
            "a shortcut is reported": count(models, "shortcut"),
        }
        for title, models in {"trained with the trait": guilty, "trained without it": clean}.items()
    ]
    lines.append(dict(zip(lines[0], ["with no trait in any image", None, count(unplanted, "shortcut")], strict=True)))
    yield Table("audit-accusations", lines)
    yield Target("models that never saw the trait and are said to lean on it", sum(r["named"] for r in clean), most=1)
    yield Target("models that use it and are said to", sum(run["named"] for run in guilty), least=27)
