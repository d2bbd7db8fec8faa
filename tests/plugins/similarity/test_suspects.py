import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from torch import nn

import pellucid
from support.helpers import drawn_texts, method

DIGITS = load_digits()
X = DIGITS.images.astype("float32") / 16


def suspects_of(y, steps):
    network = nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(steps):
        optimiser.zero_grad()
        losses = nn.functional.cross_entropy(network(torch.tensor(X)), torch.tensor(y), reduction="none")
        losses.mean().backward()
        optimiser.step()
    losses = nn.functional.cross_entropy(network(torch.tensor(X)), torch.tensor(y), reduction="none").detach().numpy()
    return method("similarity", pellucid.adapt(network, returns="logits")).fit(X, y).suspects(), losses


@pytest.mark.parametrize("steps", [40, 400])
def test_planted_labels_are_found_at_least_as_well_as_by_the_loss(steps, tmp_path):
    rng = np.random.default_rng(0)
    is_wrong = rng.random(len(X)) < 0.05
    y = np.where(is_wrong, (DIGITS.target + rng.integers(1, 10, len(X))) % 10, DIGITS.target)
    suspects, losses = suspects_of(y, steps)
    count = is_wrong.sum()
    assert is_wrong[suspects.indices[:count]].mean() >= max(0.5, is_wrong[np.argsort(-losses)[:count]].mean() - 0.02)
    assert_allclose(suspects.losses, losses[suspects.indices], atol=1e-4)
    assert (suspects.suggestions[:10] == DIGITS.target[suspects.indices[:10]]).mean() >= 0.8
    suspects.save(tmp_path / "suspects.pellucid")
    assert any("or" in text for text in drawn_texts(pellucid.load(tmp_path / "suspects.pellucid").plot()))


def test_clean_labels_are_seldom_doubted():
    suspects, _ = suspects_of(DIGITS.target, 100)
    assert (suspects.scores > 0).mean() < 0.005
