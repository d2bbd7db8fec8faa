"""Every method and adapter passes the public suite, and broken ones fail it."""

import itertools
import time
import types

import attrs
import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from torch import nn

import pellucid
from pellucid import registry
from pellucid.testing import check_adapter, check_explainer
from pellucid.testing.suite import fingerprint

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
Y = (TABLE["a"] + TABLE["b"] > 0).to_numpy().astype(int)
IMAGES = rng.random((40, 1, 8, 8), np.float32)
REDRAW = "dive", "progressive-exaggeration"
OPTIONS = {
    "anchor-image": {"segmenter_options": {"n_segments": 4}, "background": 0},
    "counterfactual-rl": {"max_steps": 40, "autoencoder": (nn.Identity(), nn.Identity())},
    "dive": {"epochs": 1, "count": 2},
    "progressive-exaggeration": {"epochs": 15, "filters": 2, "learning_rate": 0.01},
}


def network(inputs):
    torch.manual_seed(0)
    return pellucid.adapt(
        nn.Sequential(nn.Flatten(), nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, 2)), returns="logits"
    )


def left_or_right():
    """Says which half of an image is brighter, so that every image has a counterfactual nearby."""
    layer = nn.Linear(64, 2)
    sides = torch.ones(8, 8).index_fill(1, torch.arange(4), -1).flatten()
    layer.weight.data, layer.bias.data = torch.stack([-sides, sides]) / 2, torch.zeros(2)
    return pellucid.adapt(nn.Sequential(nn.Flatten(), layer), returns="logits")


def case(entry):
    """A model, rows to explain, and the arguments of `fit`."""
    if entry.name == "anchor-text":
        return (
            pellucid.adapt(lambda texts: ["good" in t for t in texts], returns="labels"),
            ["a good film", "so so", "bad"],
            None,
        )
    if entry.name in REDRAW:
        return left_or_right(), IMAGES[:3], (IMAGES,)
    if entry.name in ("grad-cam", "concepts"):
        module = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(72, 2))
        return pellucid.adapt(module, returns="logits"), IMAGES if entry.name == "concepts" else IMAGES[:3], None
    if "table" not in entry.data:
        return network(64), IMAGES[:3], (IMAGES,)
    model = RandomForestClassifier(5, random_state=0).fit(TABLE, Y) if entry.name == "tree-shap" else network(3)
    return model, TABLE[:6], (TABLE, Y)


def test_there_are_twenty_two_methods():
    assert len(registry.list()) == 22


@pytest.mark.parametrize("entry", registry.list(), ids=str)
def test_every_method_conforms(entry):
    model, X, fit = case(entry)
    arguments = {"y": Y[:6]} if entry.name == "permutation-importance" else {}
    options = OPTIONS.get(entry.name, {})
    check_explainer(entry.name, model, X, fit=fit, options=options, arguments=arguments, tolerance=2e-3)
    if entry.name in REDRAW:  # Without answers, the checks would compare nothing.
        assert registry.get(entry.name)(model, **options).fit(*fit).explain(X).found.all()


@pytest.mark.parametrize(
    "make", [LogisticRegression, RandomForestClassifier, xgboost.XGBClassifier, lightgbm.LGBMRegressor]
)
def test_the_adapters_of_estimators_conform(make):
    check_adapter(make().fit(TABLE, Y), TABLE[:10])


def test_a_keras_models_fingerprint_follows_its_weights_and_not_the_clock():
    import keras

    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    first = fingerprint(model)
    time.sleep(1.1)
    assert first is not None and fingerprint(model) == first
    model.set_weights([weights + 1 for weights in model.get_weights()])
    assert fingerprint(model) != first


def test_the_adapters_of_networks_conform():
    import keras

    check_adapter(network(64), IMAGES)
    check_adapter(keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "tanh")]), TABLE[:10])


@attrs.frozen(eq=False, kw_only=True)
class Faulty(pellucid.Explainer):
    """Credits each value with itself, but for one fault."""

    fault: str = ""

    def fit(self, X, y=None):
        self.state["shift"] = 1.0
        return self

    def restore(self, saved):
        self.state["shift"] = 0.0 if self.fault == "files" else saved["shift"]

    def explain(self, X):
        if self.fault != "errors":
            pellucid.data.batches.length(X)
        values = X + self.state["shift"] + (self.fault == "workers") * (self.n_jobs or 0)
        values = values - X.mean() * (self.fault == "batch")
        if self.fault == "seed":
            np.random.random()  # noqa: NPY002
        elif self.fault == "untouched":
            X[:] = 0
        elif self.fault == "model":
            self.adapter.model.calls.append(1)
        elif self.fault == "retrained":
            values = values * self.cache.setdefault("scale", self.adapter.predict(np.ones((1, 3))))
        elif self.fault == "threads":
            self.cache["scratch"] = values
            time.sleep(0.1)
            values = self.cache["scratch"]
        with self.running() as run:
            ends = {"base_values": 0 * values[:, :1], "predictions": values[:, :1]}
            return pellucid.Attribution(
                info=run.info(), values=values[..., None], output_names=("y",), space="y", **ends
            )


class Summing:
    def __init__(self):
        self.calls = []

    def __call__(self, batch):
        return batch.sum(axis=1)


@pytest.mark.parametrize(
    "fault", ["seed", "untouched", "batch", "workers", "threads", "files", "errors", "retrained", "model"]
)
def test_a_broken_method_fails_the_check_for_its_fault_and_no_other(fault):
    check = fault.replace("model", "untouched")
    with pytest.raises(AssertionError, match=f"- {check}: "):
        check_explainer(Faulty, Summing(), TABLE[:6].to_numpy().copy(), options={"fault": fault})
    check_explainer(Faulty, Summing(), TABLE[:6].to_numpy().copy(), options={"fault": fault}, skip=[check])


class WrongSlope(pellucid.NetworkAdapter):
    def call(self, batch):
        return (batch**2).sum(axis=1)

    def pull_back(self, batch, cotangent):
        return batch * cotangent


def overwriting(batch):
    batch[:] = 1
    return batch[:, 0]


@pytest.mark.parametrize(
    ("model", "check"),
    [
        (lambda x, calls=itertools.count(): x[:, 0] + next(calls), "answers"),  # noqa: B008
        (overwriting, "untouched"),
        (lambda x: x[:, 0] - x.mean(), "batch"),
        (lambda x, unpicklable=(item for item in ()): x[:, 0], "workers"),
        (WrongSlope(types.SimpleNamespace()), "gradient"),
    ],
)
def test_a_broken_adapter_fails(model, check):
    with pytest.raises(AssertionError, match=f"- {check}: "):
        check_adapter(model, TABLE[:6].to_numpy().copy())
