"""Wachter's method, CEM and prototypes on the wine network, beside Alibi."""

import numpy as np
import torch

from benchmarks.peers import alibi as alibi_side
from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import figures, percent
from benchmarks.support import models, perceptrons
from benchmarks.support.processes import in_new_process, on_one_thread
from benchmarks.support.timing import peak_megabytes, seconds_by_row, timed
from pellucid import adapt, registry

benchmark = Benchmark(tables=["counterfactuals"], options=[options.ALIBI])

PEER_ROWS = 20
MARGINS = {"counterfactual": 0, "cem": 0.2, "counterfactual-proto": 0}  # As Alibi is run.


def workload():
    torch.set_num_threads(1)
    weights, train, test = models.wine_perceptron()
    return adapt(perceptrons.in_torch(weights), returns="logits"), train, test


def sizes(answers, rows):
    """The mean L1 distance, and the mean number of changed features."""
    changes = np.abs(np.array(answers) - rows)
    return changes.sum(axis=1).mean(), (changes > 1e-6).sum(axis=1).mean()


def study(name, alibi):
    """A method's column of the table, and its targets."""
    adapter, train, test = workload()
    explainer = registry.get(name)(adapter, stability=0, progress=False).fit(train)
    result = explainer.explain(test)
    answers = np.vstack([row.instances for row in result])
    is_valid = adapter.labels(answers) != adapter.labels(test)[result.found]
    rate = 100 / timed(lambda: explainer.explain(test[:100]), 3)[0]
    single = np.mean(seconds_by_row(explainer.explain, test, 20))
    column = {
        f"found, of {len(test)} rows": percent(result.found.mean()),
        "seconds for one row": single,
        "rows a second, in a batch of 100": rate,
    }
    targets = [
        Target(f"{name}: share found", result.found.mean(), least=0.95 if name == "cem" else 0.99),
        Target(f"{name}: share valid", is_valid.mean(), least=1),
    ]
    if not alibi:
        return column, targets

    seconds, theirs = zip(*on_one_thread(alibi, alibi_side.counterfactuals, name, PEER_ROWS), strict=True)
    ours = explainer.explain(test[:PEER_ROWS], margin=MARGINS[name])
    both = [row for row in range(PEER_ROWS) if theirs[row] is not None and ours.found[row]]
    distance, changed = sizes([ours[row].instances[0] for row in both], test[both])
    their_distance, their_changed = sizes([theirs[row] for row in both], test[both])
    column["Alibi's rows a second"] = 1 / np.mean(seconds)
    column["L1 distance, and Alibi's"] = f"{distance:.2f}, {their_distance:.2f}"
    column["features changed, and Alibi's"] = figures([changed, their_changed])
    targets += [
        Target(f"{name}: times as fast as Alibi in a batch", rate * np.mean(seconds), least=100),
        Target(f"{name}: times as fast on one row", np.mean(seconds) / single, least=10),
        Target(f"{name}: distance on the {len(both)} rows that both answer", distance, most=their_distance),
        Target(f"{name}: features changed on those", changed, most=their_changed),
    ]
    return column, targets


@benchmark.part
def wine(alibi):
    columns = {}
    for name in MARGINS:
        columns[f"`{name}`"], targets = study(name, alibi)
        yield from targets
    yield Table.from_columns("counterfactuals", "", columns)


@benchmark.part
def linear_optimum():
    """With no bounds, the optimum moves only the feature of the largest weight, to 1e-4 past the boundary."""
    _, _, test = workload()
    weights = np.random.default_rng(0).normal(size=test.shape[1])
    result = registry.get("counterfactual")(adapt(lambda x: x @ weights, returns="logits")).explain(test.astype(float))
    optimum = (np.abs(test @ weights) + 1e-4) / np.abs(weights).max()
    excess = np.array([row.distances[0] for row in result]) / optimum - 1
    yield Details("`counterfactual` on a linear model", [{"worst excess over the optimum, %": 100 * excess.max()}])


def peak_of(rows):
    adapter, train, test = workload()
    registry.get("counterfactual")(adapter, progress=False).fit(train).explain(np.resize(test, (rows, 11)))
    return peak_megabytes()


@benchmark.part
def memory():
    lines = [{"rows": rows, "peak MB": in_new_process(peak_of, rows)} for rows in (200, 5000)]
    yield Details("The memory of `counterfactual`", lines)
