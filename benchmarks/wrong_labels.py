"""How many of the top suspects have a planted wrong label, beside sorting by loss: python benchmarks/wrong_labels.py

As many suspects are taken as labels were changed. Target: at least the precision of the loss.
"""

import itertools

import numpy as np
import torch
from torch import nn

import pellucid
from common import data, machine, report, timed
from pellucid import registry

ROWS = 10_000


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


def compared(name, steps):
    with np.load(data(f"{name}.npz")) as file:
        X, truth = file["x_train"][:ROWS, None].astype("float32") / 255, file["y_train"][:ROWS].astype(int)
    rng = np.random.default_rng(0)
    is_wrong = rng.random(len(X)) < 0.02
    y = np.where(is_wrong, (truth + rng.integers(1, 10, len(X))) % 10, truth)
    model = trained(X, y, steps, rng)
    seconds, suspects = timed(registry.get("similarity")(model, progress=False).fit(X, y).suspects)
    by_loss = np.argsort(model.probabilities(X)[np.arange(len(X)), y])
    top = slice(is_wrong.sum())
    precisions = {"suspects": is_wrong[suspects.indices[top]].mean(), "loss": is_wrong[by_loss[top]].mean()}
    return {"data": name, "training steps": steps, **precisions, "seconds": seconds}


if __name__ == "__main__":
    cases = itertools.product(["mnist-30k", "fashion-mnist-12k"], [600, 4000])
    report(machine(), [compared(*case) for case in cases])
