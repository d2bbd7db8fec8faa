"""How many of the top suspects have a planted wrong label, beside sorting by loss."""

import numpy as np
import torch
from torch import nn

import pellucid
from benchmarks.runner import Benchmark, Table, Target, options
from benchmarks.support.files import data
from pellucid import registry

benchmark = Benchmark(tables=["wrong-labels"], options=[options.ONLY])

ROWS = 10_000
FILES = {"MNIST": "mnist-30k.npz", "Fashion-MNIST": "fashion-mnist-12k.npz"}


def trained(X, y, steps, rng):
    torch.manual_seed(0)
    stages = nn.Conv2d(1, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()
    network = nn.Sequential(*stages, nn.Flatten(), nn.Linear(1152, 10))
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for batch in rng.integers(len(X), size=(steps, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(torch.tensor(X[batch])), torch.tensor(y[batch])).backward()
        optimiser.step()
    return pellucid.adapt(network, returns="logits")


def precisions(name, steps):
    """Of the suspects, and of the rows with the highest loss. Each takes as many rows as labels were changed."""
    with np.load(data(FILES[name])) as file:
        X, truth = file["x_train"][:ROWS, None].astype("float32") / 255, file["y_train"][:ROWS].astype(int)
    rng = np.random.default_rng(0)
    is_wrong = rng.random(len(X)) < 0.02
    y = np.where(is_wrong, (truth + rng.integers(1, 10, len(X))) % 10, truth)
    model = trained(X, y, steps, rng)
    suspects = registry.get("similarity")(model, progress=False).fit(X, y).suspects()
    by_loss = np.argsort(model.probabilities(X)[np.arange(len(X)), y])
    top = slice(is_wrong.sum())
    return is_wrong[suspects.indices[top]].mean(), is_wrong[by_loss[top]].mean()


@benchmark.part
def suspects(only):
    lines = []
    for name in options.chosen(FILES, only):
        for steps in (600, 4000):
            ours, by_loss = precisions(name, steps)
            lines.append({"data": name, "training steps": steps, "`suspects()`": ours, "sorting by loss": by_loss})
            yield Target(f"precision beside that of the loss: {name}, {steps} steps", ours, least=by_loss)
    yield Table("wrong-labels", lines)
