"""Finds out that a digit classifier goes by colour. python examples/dive_audit.py MNIST.npz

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
    digits, high = file["x_train"][:4300] / 255, file["y_train"][:4300] >= 5
rng = np.random.default_rng(0)


def inked(blue):
    hue = (blue + rng.random(len(blue))) / 2
    ink = np.stack([1 - hue, np.full_like(hue, 0.3), hue], axis=1)
    return (digits[:, None] * ink[:, :, None, None]).astype("float32")


# In the classifier's training set, the high digits are the blue ones. In the world they are not.
biased, world = inked(high), inked(rng.random(len(high)) < 0.5)
torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(1152, 2)
)
optimiser = torch.optim.Adam(model.parameters(), 2e-3)
for batch in rng.integers(4000, size=(400, 64)):
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(torch.tensor(biased[batch])), torch.tensor(high[batch]).long()).backward()
    optimiser.step()

dive = registry.get("dive")(pellucid.adapt(model, returns="logits", classes=["0-4", "5-9"])).fit(world[:4000])
attributes = {
    "blueness": lambda images: images[:, 2].sum((1, 2)) / images[:, [0, 2]].sum((1, 2, 3)),
    "ink": lambda images: images.sum((1, 2, 3)),
}
found = dive.audit(biased, attributes, directions=3)
print(found)
Path("output").mkdir(exist_ok=True)
found.plot().savefig("output/dive-colour.png", dpi=90)
dive.walk(world[4000:4004]).plot().savefig("output/dive-walk.png", dpi=90)
