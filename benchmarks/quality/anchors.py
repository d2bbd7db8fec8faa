"""Anchors beside Alibi's: whether rules hold, how wide they are, and how fast they come."""

import numpy as np

from benchmarks.peers import alibi as alibi_side
from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import figure, percent
from benchmarks.support.models import anchor_workload
from benchmarks.support.processes import in_new_process, on_one_thread
from benchmarks.support.timing import peak_megabytes, seconds_by_row, timed
from pellucid import adapt, registry

benchmark = Benchmark(tables=["anchors"], options=[options.ALIBI, options.ONLY], threads=1)

ROWS = 100
SINGLE_ROWS = 20
THRESHOLD = 0.95
LEADS = {"wine": 10, "Adult": 3}  # Over Alibi's speed in a batch, as we aim at.
COVERAGE = "coverage, where Alibi's rule reaches 0.97"


def column_of(precisions, seconds, single_seconds):
    """What both sides have. `precisions` are from fresh draws."""
    return {
        f"rules that reach {THRESHOLD} again": percent(np.mean(precisions >= THRESHOLD)),
        "the worst": figure(precisions.min(), 3),
        "seconds a row, in a batch": seconds / ROWS,
        "seconds for one row": single_seconds,
    }


def study(name, alibi):
    """The table's columns for one data set, and its targets."""
    model, train, test, categories = anchor_workload(name)
    explainer = registry.get("anchor-tabular")(model, progress=False).fit(train, categorical=categories)
    seconds, result = timed(lambda: explainer.explain(test[:ROWS]), 2)
    single = np.mean(seconds_by_row(explainer.explain, test, SINGLE_ROWS))

    def fresh_precision(row, anchor):
        draws = explainer.perturb(test[row : row + 1], anchor, 10_000)
        return np.mean(model.predict(draws) == anchor.prediction)

    again = np.array([fresh_precision(row, anchor) for row, anchor in enumerate(result) if anchor.holds])
    labels = model.predict(test[ROWS:])
    hits = [labels[anchor.covers(test[ROWS:])] == anchor.prediction for anchor in result if anchor.holds]
    on_test_rows = np.mean([covered.mean() for covered in hits if len(covered)])
    ours = {"rows with a rule that holds": percent(result.holds.mean())} | column_of(again, seconds, single)
    ours["precision on the test rows that they cover"] = figure(on_test_rows, 3)
    targets = [
        Target(f"{name}: share of rows with a rule that holds", result.holds.mean(), least=0.9),
        Target(f"{name}: share of rules that reach the threshold again", np.mean(again >= THRESHOLD), least=0.95),
        Target(f"{name}: precision on test rows", on_test_rows, least=THRESHOLD),
    ]
    if not alibi:
        return {name: ours}, targets

    times, precisions, coverages = np.array(on_one_thread(alibi, alibi_side.anchors, name, ROWS)).T
    theirs = column_of(precisions, times.sum(), times[:SINGLE_ROWS].mean())
    is_sound = precisions >= 0.97
    ours[COVERAGE] = np.array([anchor.coverage for anchor in result])[is_sound].mean()
    theirs[COVERAGE] = coverages[is_sound].mean()
    targets += [
        Target(f"{name}: coverage beside Alibi's", ours[COVERAGE], least=theirs[COVERAGE]),
        Target(f"{name}: times as fast as Alibi in a batch", times.sum() / seconds, least=LEADS[name]),
        Target(f"{name}: times as fast on one row", times[:SINGLE_ROWS].mean() / single, least=1),
    ]
    return {name: ours, f"Alibi on {name}": theirs}, targets


@benchmark.part
def rules(only, alibi):
    columns = {}
    for name in options.chosen(LEADS, only):
        found, targets = study(name, alibi)
        columns |= found
        yield from targets
    yield Table.from_columns("anchors", "", columns)


def peak_on_texts():
    texts = [" ".join(f"w{i}" for i in range(5000))] * 8
    model = adapt(lambda batch: [" w7 " in text for text in batch], returns="labels")
    registry.get("anchor-text")(model, progress=False).explain(texts)
    return peak_megabytes()


def peak_on_images():
    images = np.random.default_rng(0).random((2, 1024, 1024, 3), np.float32)
    model = adapt(lambda batch: batch[:, :50, :50].std(axis=(1, 2, 3)) > 0.2, returns="labels")
    registry.get("anchor-image")(model, progress=False).explain(images)
    return peak_megabytes()


@benchmark.part
def memory():
    peaks = {"8 texts of 5,000 words": peak_on_texts, "2 images of 1,024 × 1,024": peak_on_images}
    yield Details("Peak memory, MB", [{size: in_new_process(measure) for size, measure in peaks.items()}])
