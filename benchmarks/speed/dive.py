"""The speed of DiVE and Progressive Exaggeration, and DiVE's memory, with default options on 32 × 32 digits."""

import torch

from benchmarks.runner import Benchmark, Table, Target
from benchmarks.runner.cells import in_megabytes, in_seconds
from benchmarks.support.files import output
from benchmarks.support.images.image_sets import classifier, padded
from benchmarks.support.images.studies import exaggeration_for
from benchmarks.support.processes import in_new_process
from benchmarks.support.timing import peak_megabytes, timed
from pellucid import registry

benchmark = Benchmark(tables=["dive-speed", "dive-fit-and-memory"])

DiVE = registry.get("dive")
GENERATOR = "dive-speed.pellucid"


class Endless(torch.utils.data.Dataset):
    """As many images as wanted, out of a few."""

    def __init__(self, images, count):
        self.images, self.count = images, count

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        return self.images[number % len(self.images)]


def rate(explainer, images):
    seconds, result = timed(lambda: explainer.explain(images), 3)
    return sum(len(row.instances) for row in result) / seconds


def workload():
    """The classifier, training digits, and digits to explain."""
    images, labels = padded("mnist-30k.npz", "train")
    return classifier(images[:4000], labels[:4000], 0), images, padded("mnist-30k.npz", "test")[0]


def peak_of(step, count):
    model, images, queries = workload()
    if step == "fit":
        DiVE(model, epochs=1).fit(Endless(images, count))
    else:
        DiVE(model, generator=output(GENERATOR)).explain(queries[:count])
    return peak_megabytes()


@benchmark.part
def digits():
    model, images, queries = workload()
    training, explainer = timed(lambda: DiVE(model, epochs=12, progress=False).fit(images[:4000]))
    yield Target("seconds for 12 epochs on 4,000 images", training, most=180)

    exaggeration = exaggeration_for("digits", model, images[:4000], 0, label=8)
    lines = []
    for size in (512, 1):
        dive, exaggerated = (rate(method, queries[:size]) for method in (explainer, exaggeration))
        rates = {"DiVE's counterfactuals a second": dive, "Progressive Exaggeration's": exaggerated}
        lines.append({"images": size} | rates | {"times as many": exaggerated / dive})
        yield Target(f"Progressive Exaggeration's lead over DiVE, in a batch of {size}", exaggerated / dive, least=10)
    yield Table("dive-speed", lines)

    explainer.trained.save(output(GENERATOR))
    measured = {"12 epochs on 4,000 images": in_seconds(training)}
    for step, count in (("fit", 4000), ("fit", 40000), ("explain", 200), ("explain", 2000)):
        measured[f"peak memory of `{step}`, {count:,} images"] = in_megabytes(in_new_process(peak_of, step, count))
    yield Table.from_columns("dive-fit-and-memory", "", {"measured": measured})
