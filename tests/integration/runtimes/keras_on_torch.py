"""Keras with KERAS_BACKEND=torch. `test_devices.py` runs this file."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers
from numpy.testing import assert_allclose

from pellucid import adapt
from pellucid.testing import check_adapter
from support.helpers import method
from support.networks import keras_twin, perceptron

rng = np.random.default_rng(0)
X, TOKENS = rng.normal(size=(12, 3)), rng.integers(1, 20, (4, 5))


def test_this_is_the_torch_back_end():
    assert keras.backend.backend() == "torch"


def test_it_runs_for_inference():
    model = keras.Sequential([keras.Input((3,)), layers.BatchNormalization(), layers.Dropout(0.5), layers.Dense(2)])
    assert_allclose(adapt(model).predict(X), model.predict(X, verbose=0), atol=1e-6)
    check_adapter(model, X, skip=["workers"])


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8"])
def test_tokens_are_explained_at_their_embedding(dtype):
    words = layers.Embedding(20, 4, name="words")
    model = keras.Sequential(
        [keras.Input((5,), dtype="int32"), words, layers.GlobalAveragePooling1D(), layers.Dense(1)]
    )
    table, head, _ = model.get_weights()
    result = method("integrated-gradients", model, layer="words").explain(TOKENS.astype(dtype))
    assert_allclose(result.values[..., 0], (table[TOKENS] - table[0]) * head[:, 0] / 5, atol=1e-6)
    by_token = method("integrated-gradients", model).explain(TOKENS.astype(dtype))
    assert_allclose(by_token.values, result.values.sum(axis=2), atol=1e-6)


def test_several_inputs_by_position_and_by_column():
    u, v = keras.Input((3,)), keras.Input((3,))
    model = keras.Model([u, v], layers.Dense(1)(layers.Concatenate()([u, v])))
    for given in ((X, 2 * X), [X, 2 * X]):
        assert_allclose(adapt(model).predict(given), model.predict([X, 2 * X], verbose=0), atol=1e-5)
    values = method("integrated-gradients", model).explain((X, 2 * X)).values[..., 0]
    assert_allclose(values, np.c_[X, 2 * X] * model.get_weights()[0][:, 0], atol=1e-5)
    columns = {name: keras.Input((1,), name=name) for name in "ba"}
    model = keras.Model(columns, layers.Subtract()([columns["a"], columns["b"]]))
    assert_allclose(adapt(model).predict(pd.DataFrame(X, columns=list("abc")))[:, 0], X[:, 0] - X[:, 1], atol=1e-6)


@pytest.mark.parametrize("chosen", [None, ["2"]])
def test_similarity_equals_that_of_the_same_torch_module(chosen):
    module, y = perceptron(3, 4, 2), np.arange(12) % 2
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    ours = method("similarity", adapt(keras_twin(module), returns="logits"), layers=chosen, loss=loss).fit(X, y)
    theirs = method("similarity", adapt(module, returns="logits"), layers=chosen).fit(X, y)
    assert_allclose(ours.scores(X[:2]), theirs.scores(X[:2]), atol=1e-5)
