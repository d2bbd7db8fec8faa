"""Integrated gradients beside Captum: their error, their time at equal error, and their memory."""

import functools

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch import nn

import pellucid
from benchmarks.runner import Benchmark, Details, Table, Target
from benchmarks.runner.cells import figure, in_seconds
from benchmarks.support.images.image_sets import digits_and_classifier
from benchmarks.support.processes import in_new_process
from benchmarks.support.tables import red_wine_split
from benchmarks.support.timing import peak_megabytes, timed
from pellucid import registry

benchmark = Benchmark(tables=["gradients-error", "gradients-speed"])

IG = registry.get("integrated-gradients")
RULES = {"gauss-legendre": "gausslegendre", **{f"riemann-{s}": f"riemann_{s}" for s in ("left", "middle", "right")}}


def wine_network():
    """A ReLU network on standardised wine, and its test rows."""
    X, X_test, y, _ = red_wine_split()
    X, X_test = (torch.tensor((part - X.mean(0)) / X.std(0), dtype=torch.float32) for part in (X, X_test))
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(11, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(200):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(X), torch.tensor(y)).backward()
        optimiser.step()
    return pellucid.adapt(model.eval(), returns="logits"), X_test


def captum(adapter, X, steps, rule="gausslegendre", batch=None):
    with torch.no_grad():
        target = adapter.model(X).argmax(1)
    peer = IntegratedGradients(adapter.model)
    return peer.attribute(X, target=target, n_steps=steps, method=rule, internal_batch_size=batch).detach().numpy()


def ours(adapter, X, **options):
    return IG(adapter, progress=False, **options).explain(X).values[..., 0]


def errors(values, reference):
    values, reference = (array.reshape(len(array), -1) for array in (values, reference))
    return np.abs(values - reference).sum(1) / np.abs(reference).sum(1)


@benchmark.part
def accuracy():
    adapter, X = wine_network()
    for rule, captums_name in RULES.items():
        gap = np.abs(ours(adapter, X, rule=rule, steps=50) - captum(adapter, X, 50, captums_name)).max()
        yield Target(f"largest difference from Captum at 50 steps: {rule}", gap, most=1e-5)
    reference = captum(adapter, X, 4000, "riemann_middle", 8000)
    percents = {
        "Pellucid's default": 100 * errors(ours(adapter, X), reference),
        "Captum's default of 50 steps": 100 * errors(captum(adapter, X, 50), reference),
    }
    lines = [
        {
            "relative L1 error": name,
            "mean of the rows": f"{figure(rows.mean())}%",
            "worst row": f"{figure(rows.max())}%",
        }
        for name, rows in percents.items()
    ]
    yield Table("gradients-error", lines)
    yield Target("mean error on wine, %", percents["Pellucid's default"].mean(), most=0.5)


def captums_best(adapter, X, reference, error, batches):
    """Its seconds, steps and rule, with the fewest steps that reach `error` and its fastest rule and batch size."""
    tries = []
    for rule in ("gausslegendre", "riemann_middle"):
        steps = 16
        while errors(captum(adapter, X, steps, rule, 4096), reference).mean() > error and steps < 2000:
            steps = int(steps * 1.15)
        for batch in batches:
            seconds, _ = timed(functools.partial(captum, adapter, X, steps, rule, batch and max(batch, len(X))), 3)
            tries.append((seconds, steps, rule))
    return min(tries)


@benchmark.part
def speed():
    perceptron, wines = wine_network()
    cnn, digits, _ = digits_and_classifier(32)
    large_batches = None, 512, 4096, 16384
    # For each: the model, the rows, Captum's batch sizes, and the share of its time that we aim at.
    workloads = {
        "wine, 400 rows": (perceptron, wines, large_batches, 0.5),
        "wine, one row": (perceptron, wines[:1], large_batches, 1),
        "a small CNN, 32 digits": (cnn, digits, (128, 512, 2048), 0.7),
    }
    lines, details = [], []
    for name, (adapter, X, batches, share) in workloads.items():
        reference = ours(adapter, X, rule="riemann-middle", steps=4000)
        seconds, result = timed(lambda adapter=adapter, X=X: IG(adapter, progress=False).explain(X), 5)
        error = errors(result.values[..., 0], reference).mean()
        theirs, steps, rule = captums_best(adapter, X, reference, error, batches)
        line = {"workload": name, "ours": in_seconds(seconds), "Captum": in_seconds(theirs)}
        lines.append(line | {"our share of its time": f"{seconds / theirs:.2f}"})
        our_side = {"error, %": 100 * error, "our mean steps": result.info["steps"].mean()}
        details.append({"workload": name} | our_side | {"Captum's steps": steps, "its rule": rule})
        yield Target(f"share of Captum's time: {name}", seconds / theirs, most=share)
    yield Table("gradients-speed", lines)
    yield Details("At equal error", details)


def peak_of(rows, steps):
    adapter, X, _ = digits_and_classifier(rows)
    ours(adapter, X, steps=steps)
    return {"rows": rows, "steps": steps, "peak MB": peak_megabytes()}


@benchmark.part
def memory():
    lines = [in_new_process(peak_of, rows, steps) for rows, steps in ((20, 50), (20, 5000), (2000, 50))]
    yield Details("Peak memory on the CNN", lines)
