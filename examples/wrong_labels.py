"""Similar digits expose wrong training labels. python examples/wrong_labels.py MNIST.npz

The file holds x_train, y_train, x_test and y_test, as the one that keras.datasets.mnist downloads does.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

import pellucid
from pellucid import registry
from usage import argument

with np.load(argument(__doc__)) as file:
    X, X_test = (file[name][:10000, None].astype("float32") / 255 for name in ("x_train", "x_test"))
    truth, y_test = file["y_train"][:10000], file["y_test"]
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

# The least similar examples look like the query, but their label pulls the model the other way.
explainer = registry.get("similarity")(pellucid.adapt(model, returns="logits"), measure="dot").fit(X, y)
result = explainer.explain(X_test[:200], y_test[:200])
suspects = np.unique(result.least_indices)
print(
    f"Wrong labels: {planted.mean():.0%} of all digits, and {planted[suspects].mean():.0%} of {len(suspects)} suspects."
)
Path("output").mkdir(exist_ok=True)
result.plot(least=True).savefig("output/wrong-labels.png", dpi=80)
