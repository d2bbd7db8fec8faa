"""Integrated gradients for sequences, embeddings, layers over images, and several inputs."""

import keras
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import pellucid
from support.helpers import drawn_texts, method
from support.networks import Function

rng = np.random.default_rng(0)


def explained(model, X, *arguments, **options):
    return method("integrated-gradients", model, **options).explain(X, *arguments)


def test_sequences_have_names_sums_and_a_map(tmp_path):
    X = rng.normal(size=(30, 6, 3)).astype("float32")
    model = pellucid.adapt(Function(lambda x: 2 * x[:, -1, 1] + x[:, 2, 0]), feature_names=["rain", "heat", "wind"])
    explained(model, X).save(tmp_path / "sequences.pellucid")
    result = pellucid.load(tmp_path / "sequences.pellucid")
    assert_allclose(result.by_variable().values[..., 0], np.c_[X[:, 2, 0], 2 * X[:, -1, 1], np.zeros(30)], atol=1e-5)
    assert_allclose(result.by_lag().to_frame(wide=True)["t-3"], X[:, 2, 0], atol=1e-5)
    assert_allclose(result.to_frame().query("feature == 'heat[t]'")["value"], 2 * X[:, -1, 1], atol=1e-5)
    for figure in (result.plot(), result.plot([0])):
        assert {"rain", "heat", "wind"} <= set(drawn_texts(figure))
    assert "time step (0 is the last)" in drawn_texts(result.plot("lags"))
    with pytest.raises(pellucid.DataError, match="3 feature_names"):
        explained(model, X.swapaxes(1, 2))


class Tabular(nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.first = nn.Embedding(4, 2)
        self.second = self.first if shared else nn.Embedding(4, 3)

    def terms(self, codes, numbers):
        return torch.column_stack([self.first(codes[:, 0]).sum(1), self.second(codes[:, 1]).sum(1).tanh(), numbers**2])

    def forward(self, codes, numbers=None):
        if numbers is None:
            codes, numbers = codes[:, :2].long(), codes[:, 2:]
        return self.terms(codes, numbers).sum(1)


@pytest.mark.parametrize("shared", [False, True])
def test_each_category_column_gets_the_credit_of_its_embedding(shared):
    model = Tabular(shared)
    codes, numbers = rng.integers(4, size=(7, 2)), rng.normal(size=(7, 2)).astype("float32")
    ends = [model.terms(torch.tensor(codes * on), torch.tensor(numbers * on)).detach() for on in (0, 1)]
    apart = explained(model, (codes, numbers))
    assert_allclose(apart.values[..., 0], ends[1] - ends[0], atol=1e-4)
    assert apart.converged.all()
    table = pd.DataFrame(np.c_[codes, numbers], columns=["town", "job", "age", "pay"])
    together = explained(model, table)
    assert together.feature_names == tuple(table)
    assert_allclose(together.values, apart.values, atol=1e-4)


def test_a_keras_embedding_that_runs_twice():
    left, right = keras.Input((3,), dtype="int32"), keras.Input((3,), dtype="int32")
    embedding = keras.layers.Embedding(5, 2)
    model = keras.Model([left, right], keras.ops.sum(embedding(left) - 2 * embedding(right), axis=(1, 2)))
    X = rng.integers(5, size=(4, 3)), rng.integers(5, size=(4, 3))
    sums = embedding.get_weights()[0].sum(axis=1)
    for layer in (None, embedding):
        parts = explained(model, X, layer=layer).parts
        assert_allclose(parts[0][..., 0], sums[X[0]] - sums[0], atol=1e-6)
        assert_allclose(parts[1][..., 0], -2 * (sums[X[1]] - sums[0]), atol=1e-6)


def test_a_keras_model_of_bytes_gets_values_for_its_pixels():
    layers = keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(1)
    model = keras.Sequential([keras.Input((6, 6, 3), dtype="uint8"), *layers])
    X = rng.integers(256, size=(2, 6, 6, 3), dtype=np.uint8)
    result = explained(model, X)
    assert_allclose(result.values[..., 0], X / 255 * model.get_weights()[0].reshape(6, 6, 3), atol=1e-6)
    assert result.plot().axes[1].images


@pytest.mark.parametrize("length", [None, 6])
def test_a_keras_model_of_strings_gets_values_for_its_words(length):
    splitter = keras.layers.TextVectorization(output_sequence_length=length, vocabulary=["a", "warm", "film"])
    embedding = keras.layers.Embedding(5, 2)
    total = keras.layers.Lambda(lambda vectors: keras.ops.sum(vectors, axis=(1, 2)))
    model = keras.Sequential([keras.Input((), dtype="string"), splitter, embedding, total])
    result = explained(model, ["A warm - film!"])
    sums = embedding.get_weights()[0].sum(axis=1)
    changes = sums - sums[0 if length else 1]
    assert result.names(0) == ["A", "warm", "-", "film!"]
    assert_allclose(result.values[0, :, 0], [changes[2], changes[3], 0, changes[4]], atol=1e-6)


def test_a_spatial_layer_is_drawn_over_the_image():
    model = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.Tanh(), Function(lambda cells: cells[:, :, 0, -1].sum(1)))
    result = explained(model, rng.random((1, 3, 16, 24)), layer=model[1])
    assert result.values.shape == (1, 4, 4, 6, 1)
    (heat,) = np.abs(result.pixel_values())
    assert heat[0, -1] == heat.max() and not heat[8:].any()
    assert len(result.plot().axes[1].images) == 2


def test_several_inputs_get_a_panel_each():
    model = Function(lambda image, table: image.mean((1, 2, 3)) + table.sum(1))
    result = explained(model, {"image": rng.random((1, 3, 8, 8)), "table": pd.DataFrame({"age": [1.0], "dose": [2.0]})})
    figure = result.plot()
    assert figure.axes[0].images
    assert {"age = 1", "dose = 2"} <= set(drawn_texts(figure))
    assert_allclose(result.part("table").values.ravel(), [1, 2], atol=1e-6)


@pytest.mark.parametrize("names", [None, ["rain", "heat", "wind"]])
def test_sequences_with_their_steps_last(names):
    convolution = nn.Conv1d(3, 1, 8, bias=False)
    convolution.weight.data[:] = 0
    convolution.weight.data[0, 1, -2] = 1  # The second variable, one step before the last.
    model = pellucid.adapt(nn.Sequential(convolution, nn.Flatten()), feature_names=names)
    X = np.random.default_rng(0).normal(size=(30, 3, 8)).astype("float32")
    heat = "heat" if names else "x1"
    result = explained(model, X[:2])
    assert result.values.shape == (2, 3, 8, 1) and result.names(0)[14] == f"{heat}[t-1]"
    assert_allclose(result.by_variable().values[..., 0], X[:2, :, -2] * [0, 1, 0], atol=1e-6)
    assert_allclose(result.by_lag().values[:, -2, 0], X[:2, 1, -2], atol=1e-6)
    assert heat in drawn_texts(result.plot())
    shapley = method("shap", model).fit(X).explain(X[:1])
    assert_allclose(shapley.values[0, :, 0], [0, X[0, 1, -2] - X[:, 1, -2].mean(), 0], atol=1e-6)
    importance = method("permutation-importance", model).explain(X, X[:, 1, -2])
    assert len(importance.feature_names) == 3 and importance[heat][0] > 1
    neighbours = method("similarity", model).fit(X, X[:, 0, 0]).explain(X[:1], X[:1, 0, 0])
    assert len(neighbours.plot().axes[0].lines) == 3
    with pytest.raises(pellucid.DataError, match="these are sequences"):
        method("grad-cam", model).explain(X[:1])


def test_every_method_takes_a_keras_model_that_masks_its_strings():
    texts = ["a warm film", "a dull and very long film", "fun", "long and dull"]
    splitter = keras.layers.TextVectorization(output_sequence_length=8)
    splitter.adapt(texts)
    layers = [
        splitter,
        keras.layers.Embedding(20, 4, mask_zero=True),
        keras.layers.GlobalAvgPool1D(),
        keras.layers.Dense(1),
    ]
    model = pellucid.adapt(keras.Sequential([keras.Input((), dtype="string"), *layers]), returns="logits")
    assert_allclose(method("shap", model).explain(texts[:1]).residual, 0, atol=1e-6)
    assert method("anchor-text", model).explain(texts[:1]).holds.all()
    assert method("similarity", model, count=1).fit(texts, [1, 0, 1, 0]).explain(texts[1:2], [0]).indices.item() == 1
