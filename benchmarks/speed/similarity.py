"""Gradient similarity on 20,000 digits beside a loop of one gradient an example, and what `projection` misses."""

import numpy as np
import torch
from torch import nn

from benchmarks.runner import Benchmark, Details, Table, Target
from benchmarks.runner.cells import in_megabytes, in_seconds
from benchmarks.support.images.image_sets import digits_and_classifier, padded, trained
from benchmarks.support.processes import in_new_process
from benchmarks.support.timing import peak_megabytes, timed
from pellucid import registry

benchmark = Benchmark(tables=["similarity"])

Similarity = registry.get("similarity")
EXAMPLES = 20_000


def one_at_a_time(model, X, y, queries):
    parameters = list(model.parameters())

    def gradient(x, label):
        loss = nn.functional.cross_entropy(model(x[None]), label[None])
        return nn.functional.normalize(
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, parameters)]), dim=0, eps=1e-30
        )

    asked = torch.stack([gradient(x, label) for x, label in zip(queries, model(queries).argmax(1), strict=True)])
    return torch.stack([asked @ gradient(x, label) for x, label in zip(X, torch.tensor(y).long(), strict=True)]).T


def race(convolutions):
    adapter, X, y = digits_and_classifier(EXAMPLES)
    if convolutions == 2:
        layers = nn.Conv2d(1, 8, 4, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(784, 10)
        adapter = trained(nn.Sequential(*layers), X[:4000], y[:4000], epochs=2)
    seconds, result = timed(lambda: Similarity(adapter, progress=False).fit(X, y).explain(X[:10]), 3)
    peak = peak_megabytes()
    loop, scores = timed(lambda: one_at_a_time(adapter.model, X, y, X[:10]))
    gap = np.abs(scores.topk(5).values.numpy() - result.scores).max()
    return sum(parameter.numel() for parameter in adapter.model.parameters()), seconds, loop, peak, gap


@benchmark.part
def speed():
    lines, gaps = [], []
    for convolutions in (2, 3):
        parameters, seconds, loop, peak, gap = in_new_process(race, convolutions)
        network = f"{convolutions} convolutions, {parameters:,} parameters"
        line = {"CNN": network, "ours": in_seconds(seconds), "loop": in_seconds(loop)}
        lines.append(line | {"times as fast": loop / seconds, "peak memory": in_megabytes(peak)})
        gaps.append({"CNN": network, "largest difference": gap})
        yield Target(f"times as fast: {network}", loop / seconds, least=10)
        yield Target(f"peak MB: {network}", peak, most=2000)
    yield Table("similarity", lines)
    yield Details("Agreement with the loop", gaps)


@benchmark.part
def recall():
    adapter, X, y = digits_and_classifier(EXAMPLES)
    queries = padded("mnist-30k.npz", "test")[0][:100]

    def neighbours(**settings):
        return Similarity(adapter, count=10, progress=False, **settings).fit(X, y).explain(queries).indices

    exact = neighbours()
    lines = []
    for size in (256, 1024, 4096):
        is_recalled = [np.isin(true, found) for true, found in zip(exact, neighbours(projection=size), strict=True)]
        lines.append({"projection": size, "recall": np.mean(is_recalled)})
    yield Details("Recall of the 10 most similar digits, for 100 queries", lines)
