import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

import pellucid
from support.helpers import method


@pytest.fixture(scope="session")
def digits():
    """(images, 1, 8, 8) from 0 to 16, and their labels."""
    data = load_digits()
    return data.images[:, None].astype(np.float32), data.target


@pytest.fixture(scope="session")
def classifier(digits):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 10))
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(150):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(torch.tensor(digits[0])), torch.tensor(digits[1])).backward()
        optimiser.step()
    optimiser.zero_grad()
    return pellucid.adapt(model, returns="logits", classes=[f"d{digit}" for digit in range(10)])


@pytest.fixture(scope="session")
def fitted(classifier, digits):
    return method("dive", classifier, epochs=5).fit(digits[0][:1500])


@pytest.fixture(scope="session")
def dive(fitted):
    """Makes an explainer with the trained generator."""
    return lambda model=fitted.adapter, **options: method("dive", model, generator=fitted.trained, **options)


@pytest.fixture(scope="session")
def images(digits):
    return digits[0][1500:1524]
