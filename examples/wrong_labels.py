"""Finds wrong labels that were planted in MNIST. python examples/wrong_labels.py MNIST.npz

The file holds x_train and y_train, as the one that keras.datasets.mnist downloads does.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

import pellucid
from pellucid import registry
from usage import argument

with np.load(argument(__doc__)) as file:
    X = file["x_train"][:10000, None].astype("float32") / 255
    truth = file["y_train"][:10000]
rng = np.random.default_rng(0)
planted = rng.random(len(X)) < 0.02
y = np.where(planted, (truth + rng.integers(1, 10, len(X))) % 10, truth)

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(1152, 10)
)
optimiser = torch.optim.Adam(model.parameters(), 3e-3)
for batch in rng.integers(len(X), size=(600, 64)):
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(torch.tensor(X[batch])), torch.tensor(y[batch]).long()).backward()
    optimiser.step()

explainer = registry.get("similarity")(pellucid.adapt(model, returns="logits")).fit(X, y)
suspects = explainer.suspects(200)
print(f"Wrong labels: {planted.mean():.0%} of all digits, and {planted[suspects.indices].mean():.0%} of 200 suspects.")
Path("output").mkdir(exist_ok=True)
suspects.plot().savefig("output/wrong-labels.png", dpi=80)
