import copy
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn import functional

import pellucid
from pellucid import DataError, ModelError, NotFittedError, OptionError, adapt
from support.helpers import drawn_texts, method
from support.networks import Function, keras_twin, perceptron, text_classifier

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(150, 4)).astype(np.float32), rng.integers(0, 3, 150)
IMAGES = rng.normal(size=(150, 1, 9, 8)).astype(np.float32)
NETWORK = perceptron(4, 6, 3)
LOGITS = adapt(NETWORK, returns="logits")


def similarity(model, **options):
    return method("similarity", model, **options)


def brute_force(model, data, y, loss=functional.cross_entropy, part=None):
    """(rows, parameters), one example at a time."""
    model = copy.deepcopy(model).double().eval().requires_grad_()
    parameters = list((model if part is None else model[part]).parameters())
    losses = (
        loss(model(torch.tensor(x[None]).double()), torch.tensor(label[None])) for x, label in zip(data, y, strict=True)
    )
    return np.array([nn.utils.parameters_to_vector(torch.autograd.grad(one, parameters)) for one in losses])


@pytest.mark.parametrize("measure", ["dot", "cosine", "asymmetric"])
@pytest.mark.parametrize("build", [lambda model: model, keras_twin], ids=["torch", "keras"])
def test_each_measure_equals_brute_force(build, measure):
    adapter = adapt(build(NETWORK), returns="logits", classes=["a", "b", "c"])
    labels, predicted = np.array(adapter.classes)[Y], LOGITS.labels(X)
    fitted, queries = brute_force(NETWORK, X, Y), brute_force(NETWORK, X[:4], predicted[:4])
    query_norms, other = np.linalg.norm(queries, axis=1, keepdims=True), np.linalg.norm(fitted, axis=1)
    expected = queries @ fitted.T / {"dot": 1, "cosine": query_norms * other, "asymmetric": other**2}[measure]
    explainer = similarity(adapter, measure=measure, count=3).fit(X, labels)
    result, order = explainer.explain(X[:4]), np.argsort(-expected)
    assert_allclose(explainer.scores(X[:4]), expected, atol=1e-5)
    assert_array_equal(result.indices, order[:, :3])
    assert_array_equal(result.least_indices, order[:, :-4:-1])
    assert_allclose(result.least_scores, np.sort(expected)[:, :3], atol=1e-5)
    assert_array_equal(result.labels, labels[result.indices])
    assert_array_equal(result.predictions, adapter.labels(X)[result.indices])


class Awkward(nn.Module):
    """`tied` uses a weight outside its own layer; `branch` depends on a value, which vmap cannot follow."""

    def __init__(self, tied=False, branch=False):
        super().__init__()
        self.linear, self.norm, self.tied, self.branch = (
            nn.Linear(8, 3),
            nn.LayerNorm(3) if branch else nn.Identity(),
            tied,
            branch,
        )

    def forward(self, x):
        logits = self.norm(self.linear(x).tanh().sum((1, 2))) + self.tied * x[:, 0, 0] @ self.linear.weight.T
        return -logits if self.branch and x.sum() > 1e9 else logits


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.lines = nn.Conv2d(1, 2, 3), nn.Linear(6, 3)

    def forward(self, x):
        return self.lines(self.convolution(x).view(len(x), 14, 6)).tanh().sum(1)


def convolutional():
    first, second = nn.Conv2d(1, 4, (3, 2), 2, (1, 0)), nn.Conv2d(4, 2, 2, padding="same", dilation=2, bias=False)
    return nn.Sequential(
        first, nn.BatchNorm2d(4), nn.ReLU(inplace=True), second, nn.Flatten(), nn.Dropout(), nn.Linear(40, 3)
    )


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("build", "strategy"),
    [
        (convolutional, "_channels_last"),
        (Viewing, "_from_layers"),
        (lambda: Awkward(tied=True), "_vectorised"),
        (lambda: Awkward(branch=True), "_one_by_one"),
    ],
)
def test_every_way_to_the_gradients_is_right_and_leaves_the_model_alone(build, strategy, frozen):
    torch.manual_seed(0)
    model = build().requires_grad_(not frozen)
    adapter = adapt(model, returns="logits")
    explainer, gradients = similarity(adapter, measure="dot").fit(IMAGES, Y), brute_force(model, IMAGES, Y)
    with ThreadPoolExecutor(3) as pool:
        for scores in pool.map(lambda _: explainer.scores(IMAGES[:3], Y[:3]), range(6)):
            assert_allclose(scores, gradients[:3] @ gradients.T, rtol=1e-3, atol=1e-3)
    assert [found.__name__ for found in adapter.strategies.values()] == [strategy]
    assert all(p.grad is None and p.requires_grad != frozen and type(p) is nn.Parameter for p in model.parameters())
    assert all(m.training and not m._forward_hooks and not m._forward_pre_hooks for m in model.modules())


@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_regression_a_custom_loss_and_chosen_layers(framework):
    model, values = NETWORK if framework == "torch" else keras_twin(NETWORK), rng.normal(size=(150, 3))

    def absolute(outputs, y):
        return abs(outputs - y)

    for options, loss, part in [
        ({}, functional.mse_loss, None),
        ({"loss": absolute, "layers": "2"}, nn.L1Loss(reduction="sum"), 2),
    ]:
        gradients = brute_force(NETWORK, X, values, loss, part)
        explainer = similarity(model, measure="dot", **options).fit(X, values)
        assert_allclose(explainer.scores(X[:2], values[:2]), gradients[:2] @ gradients.T, atol=1e-4)
    with pytest.raises(DataError, match="true values"):
        explainer.explain(X[:2])


def test_a_recurrent_keras_model():
    model = keras.Sequential([keras.Input((9, 8)), keras.layers.LSTM(3), keras.layers.Dense(3, "softmax")])
    result = similarity(adapt(model, returns="probabilities")).fit(IMAGES[:20, 0], Y[:20]).explain(IMAGES[:3, 0], Y[:3])
    assert result.indices[:, 0].tolist() == [0, 1, 2]
    assert_allclose(result.scores[:, 0], 1, rtol=1e-5)


def test_a_confident_model_still_has_directions():
    model = nn.Sequential(nn.Linear(2, 1, bias=False), nn.Sigmoid())
    model[0].weight.data = torch.tensor([[100.0, 0]])
    data = np.array([[1, 0], [1, 1], [2, 0]], np.float32)
    explainer = similarity(adapt(model, returns="probabilities")).fit(data, [1, 1, 1])
    assert_allclose(explainer.scores(data[:1]), [[1, 0.5**0.5, 1]], rtol=1e-6)


@pytest.mark.parametrize("options", [{"max_bytes": 10_000}, {"n_jobs": 2}, {"projection": 256}])
def test_streaming_workers_and_a_projection_find_the_same(options, monkeypatch):
    expected = similarity(LOGITS).fit(X, Y).explain(X[:9])
    monkeypatch.setattr("pellucid_similarity.methods.similarity._QUERY_BYTES", 500)
    result = similarity(adapt(LOGITS, batch_size=7), **options).fit(X, Y).explain(X[:9])
    assert result.info["streamed"] == ("max_bytes" in options)
    assert_array_equal(result.indices, expected.indices)
    assert_allclose(result.least_scores, expected.least_scores, atol=1e-5)


def test_a_projection_is_right_on_average():
    exact = similarity(LOGITS).fit(X[:20], Y[:20]).scores(X[:2])
    estimates = [similarity(LOGITS, projection=16, seed=seed).fit(X[:20], Y[:20]).scores(X[:2]) for seed in range(100)]
    assert np.abs(estimates[0] - exact).max() > 0.1
    assert_allclose(np.mean(estimates, axis=0), exact, atol=0.12)


def test_frames_are_matched_by_name_and_everything_is_saved(tmp_path):
    frame = pd.DataFrame(X, columns=[*"abcd"])
    explainer = similarity(LOGITS, layers=[NETWORK[0]]).fit(frame, Y)
    expected = explainer.explain(frame[:2])
    explainer.save(tmp_path / "explainer.pellucid")
    pellucid.load(tmp_path / "explainer.pellucid", LOGITS).explain(frame[[*"dcba"]][:2]).save(
        tmp_path / "result.pellucid"
    )
    result = pellucid.load(tmp_path / "result.pellucid")
    assert_array_equal(result.scores, expected.scores)
    assert_array_equal(result.example(result.least_indices[1, 2]), X[result.least_indices[1, 2]])
    assert {"a", f"{X[0, 0]:.4g}"} <= set(drawn_texts(result.plot())) and len(result.to_frame()) == 20


def test_texts_and_images_are_drawn_beside_their_neighbours():
    model, tokenizer = text_classifier()
    texts = ["a good film", "bad", "an unlikely film !"]
    result = similarity(adapt(model, returns="logits", tokenizer=tokenizer)).fit(texts, [1, 0, 1]).explain(["bad"], [0])
    assert result.indices[0, 0] == 1 and result.scores[0, 0] == pytest.approx(1, abs=1e-4)
    assert set(texts) <= set(drawn_texts(result.plot()))
    result = similarity(adapt(convolutional(), returns="logits")).fit(IMAGES, Y).explain(IMAGES[:2])
    assert sum(len(ax.images) for ax in result.plot(least=True).axes) == 12


def test_bad_input_is_refused():
    model = copy.deepcopy(NETWORK)
    explainer = similarity(adapt(model, returns="logits"))
    with pytest.raises(NotFittedError):
        explainer.explain(X)
    with pytest.raises(DataError, match="each of the 150 rows"):
        explainer.fit(X, Y[:5])
    with pytest.raises(OptionError, match="3 is not a class"):
        explainer.fit(X, Y + 1)
    with pytest.raises(OptionError, match="no layer 'head'"):
        similarity(model, layers=["head"])
    with pytest.raises(ModelError, match="no parameters"):
        similarity(Function(torch.tanh))
    explainer.fit(X, Y)
    model[0].weight.data *= 2
    with pytest.raises(ModelError, match="changed since fit"):
        explainer.explain(X)


@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_each_frameworks_own_loss_gives_the_default(framework):
    model = perceptron(4, 3, 1)
    custom = nn.BCEWithLogitsLoss() if framework == "torch" else keras.losses.BinaryCrossentropy(from_logits=True)
    adapter = adapt(model if framework == "torch" else keras_twin(model), returns="logits")
    scores = [
        similarity(adapter, measure="dot", loss=loss).fit(X[:20], Y[:20] > 0).scores(X[:2]) for loss in (custom, None)
    ]
    assert_allclose(*scores, atol=1e-5)
