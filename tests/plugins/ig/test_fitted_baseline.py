"""After `fit`, paths start at a typical row."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import pellucid
from pellucid import DataError
from pellucid_ig import faithfulness
from support.helpers import method
from support.networks import Function

rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.normal(40, 5, 50), "town": rng.choice([1.0, 2, 2, 2, 4], 50), "pay": rng.normal(9, 1, 50)})
WEIGHTS = np.array([1.0, 2, -3])


def fitted(model, data, **arguments):
    return method("integrated-gradients", model).fit(data, **arguments)


def linear():
    return Function(lambda x: x @ torch.tensor(WEIGHTS))


@pytest.mark.parametrize("form", [lambda frame: frame, pd.DataFrame.to_numpy])
def test_a_table_starts_at_its_mean_also_after_loading(form, tmp_path):
    fitted(linear(), form(X)).save(tmp_path / "fitted.pellucid")
    result = pellucid.load(tmp_path / "fitted.pellucid", linear()).explain(form(X[:3]))
    assert_allclose(result.values[..., 0], (X[:3] - X.mean()) * WEIGHTS, atol=1e-6)
    assert_allclose(result.info["baseline"][0], X.mean())
    assert_allclose(faithfulness(result, linear()).deletion[:, -1], X.mean() @ WEIGHTS, rtol=1e-6)


def test_other_orders_gaps_categories_and_a_baseline_of_ones_own():
    gappy = X.assign(pay=X["pay"].where(X["pay"] > 8))
    explainer = fitted(linear(), gappy, categorical=["town"])
    expected = (X[:3] - [X["age"].mean(), 2, gappy["pay"].mean()]) * WEIGHTS
    assert_allclose(explainer.explain(X[:3].iloc[:, ::-1]).values[..., 0], expected.iloc[:, ::-1], atol=1e-6)
    assert_allclose(explainer.explain(X[:3], baseline=0).values[..., 0], X[:3] * WEIGHTS, atol=1e-6)
    with pytest.raises(DataError, match="Fit on rows like these"):
        fitted(Function(lambda x: x.sum(1)), X.to_numpy()).explain(np.ones((1, 4)))


def test_a_column_that_is_embedded_starts_at_its_commonest_code():
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.towns = nn.Embedding.from_pretrained(torch.arange(5.0)[:, None] ** 2, freeze=False)

        def forward(self, x):
            return x[:, 0] + self.towns(x[:, 1].long())[:, 0]

    data = X.assign(age=X["age"].round())
    values = fitted(Mixed(), data).explain(data[:9]).values[..., 0]
    assert_allclose(values[:, :2], np.c_[data["age"] - data["age"].mean(), data["town"] ** 2 - 4][:9], atol=1e-4)


def test_sequences_start_at_their_mean_and_images_at_zero():
    windows = rng.normal(5, 1, (20, 6, 2))
    total = Function(lambda x: x.flatten(1).sum(1))
    explainer = fitted(total, windows)
    assert_allclose(explainer.explain(windows[:2]).values[..., 0], windows[:2] - windows.mean(0), atol=1e-6)
    shorter = windows[:2, :4]
    assert_allclose(explainer.explain(shorter).values[..., 0], shorter - windows.mean((0, 1)), atol=1e-6)
    for images in (rng.random((5, 3, 8, 8)), rng.random((5, 28, 28))):
        assert_allclose(fitted(total, images).explain(images).values[..., 0], images, atol=1e-6)
