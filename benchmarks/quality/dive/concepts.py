"""The concepts of a head on ResNet-18 for four actions: whether it uses their places, and how long that takes to see.

It downloads ResNet-18 and SigLIP, and saves its picture to output/.
"""

from benchmarks.runner import Benchmark, Details, Table, Target
from benchmarks.runner.cells import figure, in_megabytes, in_seconds, percent
from benchmarks.support.files import output
from benchmarks.support.images import actions
from benchmarks.support.processes import ONE_THREAD, in_new_process
from benchmarks.support.timing import peak_megabytes, timed
from pellucid import registry
from pellucid_dive import ImageFolder

benchmark = Benchmark(tables=["concepts-actions", "concepts-cost"])

PLACES = {"climbing": "rock", "diving": "water"}
WORDS = ["rock", "water", "sky", "road", "person", "car", "pole"]
ABSENT = ["snow", "flowers", "keyboard", "dog", "pizza"]


def explainer():
    return registry.get("concepts")(actions.adapter(), value_range=actions.VALUE_RANGE, progress=False)


@benchmark.part
def findings():
    result = explainer().explain(actions.photos(), WORDS + ABSENT)
    result.plot().savefig(output("concepts-actions.png"), dpi=110)
    yield Details("Every concept", result.to_frame().to_dict("records"))
    firsts = {label: result[label][0] for label in result.classes}
    lines = [
        {
            "class": label,
            "first concept": first.name or "no name",
            "share": percent(first.share),
            "images": len(first.rows),
            "fall in log-odds": figure(first.effect),
            "control": figure(first.control),
            "confirmed": "yes" if first.confirmed else "no",
        }
        for label, first in firsts.items()
    ]
    yield Table("concepts-actions", lines)
    for label, place in PLACES.items():
        yield Target(f"the first concept of {label} is {place}", int(firsts[label].name == place), least=1)
    yield Target("names of things that are absent", sum(concept.name in ABSENT for concept in result), most=0)


def cost_of(repeats):
    concepts = explainer()
    photos = ImageFolder(actions.photos().files * repeats, actions.SIDE)
    seconds, result = timed(lambda: concepts.explain(photos))
    return result.images, sum(result.counts), seconds, peak_megabytes()


@benchmark.part
def cost():
    actions.adapter()  # Training the head is no part of the cost.
    runs = [in_new_process(cost_of, repeats, variables=ONE_THREAD) for repeats in (1, 10, 100)]
    lines = [
        {"photos": given, "read": read, "time": in_seconds(seconds), "peak memory": in_megabytes(megabytes)}
        for given, read, seconds, megabytes in runs
    ]
    yield Table("concepts-cost", lines)
    yield Target("seconds for 600 photos", runs[0][2], most=60)
    yield Target("growth of memory from 6,000 to 60,000 photos", runs[2][3] / runs[1][3], most=1.1)
