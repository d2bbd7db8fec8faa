"""CEM and prototypes on MNIST: python examples/counterfactuals_digits.py mnist-30k.npz"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

import pellucid
from pellucid import registry
from usage import argument

digits = np.load(argument(__doc__))
X, X_test = (digits[name][:, None].astype("float32") / 255 for name in ("x_train", "x_test"))
torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 5, 2), nn.ReLU(), nn.Flatten(), nn.Linear(512, 10)
)
optimiser = torch.optim.Adam(model.parameters(), 2e-3)
for batch in torch.randint(len(X), (1000, 64)).numpy():
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(torch.tensor(X[batch])), torch.tensor(digits["y_train"][batch]).long()).backward()
    optimiser.step()

adapter = pellucid.adapt(model, returns="logits")
Path("output").mkdir(exist_ok=True)
for name in ("cem", "counterfactual-proto", "pertinent-positive"):
    print(result := registry.get(name)(adapter).fit(X).explain(X_test[:6]))
    result.plot().savefig(f"output/digits-{name}.png", dpi=80)
