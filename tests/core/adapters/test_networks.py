import pickle
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import torch
from numpy.testing import assert_allclose
from torch import nn

from pellucid import DataError, ModelError, adapt

rng = np.random.default_rng(0)
W, V = rng.normal(size=(3, 5)), rng.normal(size=(5, 2))
X, COTANGENT = rng.normal(size=(9, 3)), rng.normal(size=(9, 2))
OUTPUT = np.tanh(X @ W) @ V
GRADIENT = (COTANGENT @ V.T * (1 - np.tanh(X @ W) ** 2)) @ W.T


def torch_network(dtype="float32"):
    model = nn.Sequential(nn.Linear(3, 5, bias=False), nn.Tanh(), nn.Dropout(0.5), nn.Linear(5, 2, bias=False))
    model[0].weight.data, model[3].weight.data = torch.tensor(W.T), torch.tensor(V.T)
    return model.to(getattr(torch, dtype))


def keras_network(dtype="float32"):
    layers = [
        keras.layers.Dense(5, "tanh", use_bias=False, dtype=dtype),
        keras.layers.Dropout(0.5, dtype=dtype),
        keras.layers.Dense(2, use_bias=False, dtype=dtype),
    ]
    model = keras.Sequential([keras.Input((3,), dtype=dtype), *layers])
    model.set_weights([W, V])
    return model


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float64", 1e-7), ("float32", 1e-5), ("float16", 0.03), ("bfloat16", 0.2)]
)
@pytest.mark.parametrize("build", [torch_network, keras_network])
def test_predictions_and_gradients_match_the_closed_form(build, dtype, tolerance):
    adapter = adapt(build(dtype), batch_size=4)
    assert_allclose(adapter.predict(X), OUTPUT, atol=tolerance)
    assert_allclose(adapter.vjp(X, COTANGENT), GRADIENT, atol=tolerance)
    x = torch.tensor(X, requires_grad=True)
    (adapter.forward(x) * torch.tensor(COTANGENT)).sum().backward()
    assert_allclose(x.grad, GRADIENT, atol=tolerance)


@pytest.mark.parametrize("build", [torch_network, keras_network])
def test_integers_frames_and_pickling(build):
    adapter = adapt(build(), feature_names=["a", "b", "c"])
    whole = np.array([[1, 2, 3]])
    assert_allclose(adapter.predict(whole), np.tanh(whole @ W) @ V, atol=1e-5)
    frame = pd.DataFrame(X[:, ::-1], columns=["c", "b", "a"])
    assert_allclose(pickle.loads(pickle.dumps(adapter)).vjp(frame, COTANGENT), GRADIENT[:, ::-1], atol=1e-5)
    with pytest.raises(DataError, match="only numbers"):
        adapter.predict(frame.assign(a="1"))


def test_token_ids_stay_integers():
    model = nn.Sequential(nn.Embedding(5, 1), nn.Flatten())
    assert_allclose(adapt(model).predict(np.array([[4, 0]])), model[0].weight[[4, 0]].T.detach())


def test_a_torch_model_is_left_as_it_was_even_by_threads_and_errors():
    model = torch_network()
    model[0].eval()
    modes = [module.training for module in model.modules()]
    adapter = adapt(model)
    with ThreadPoolExecutor(4) as pool:
        for answer in pool.map(lambda _: adapter.vjp(X, COTANGENT), range(200)):
            assert_allclose(answer, GRADIENT, atol=1e-5)
    with pytest.raises(ModelError, match="shapes cannot be multiplied"):
        adapter.predict(np.ones((2, 4)))
    assert [module.training for module in model.modules()] == modes
    assert all(parameter.grad is None and parameter.requires_grad for parameter in model.parameters())


def test_a_model_that_overwrites_its_input_cannot_reach_the_users():
    for x in (np.array([[-1.0]], np.float32), torch.tensor([[-1.0]])):
        assert adapt(nn.ReLU(inplace=True)).predict(x) == 0
        assert x == -1


def test_input_moves_to_the_models_device():
    class Reporter(nn.Linear):
        def forward(self, x):
            return torch.full((len(x),), float(x.device.type == "meta"))

    assert adapt(Reporter(3, 1, device="meta")).predict(X).all()


def test_an_exported_program():
    batch = torch.export.Dim("batch")
    program = torch.export.export(torch_network().eval(), (torch.zeros(2, 3),), dynamic_shapes=({0: batch},))
    assert_allclose(adapt(program.module()).predict(X), OUTPUT, atol=1e-5)


def test_a_tensorflow_function():
    adapter = adapt(tf.function(lambda x: tf.tanh(x @ W.astype("f")) @ V.astype("f")))
    assert_allclose(adapter.vjp(X, COTANGENT), GRADIENT, atol=1e-5)


def test_a_keras_model_with_an_input_for_each_column():
    inputs = {"a": keras.Input((1,), name="a"), "town": keras.Input((1,), name="town", dtype="string")}
    is_x = keras.layers.StringLookup(vocabulary=["x"])(inputs["town"])
    model = keras.Model(inputs, inputs["a"] + 10 * keras.ops.cast(is_x, "float32"))
    assert adapt(model).predict(pd.DataFrame({"town": ["x", "y"], "a": [1, 2]})).ravel().tolist() == [11, 2]


def test_second_derivatives_through_the_bridge_are_refused():
    x = torch.tensor(X, requires_grad=True)
    with pytest.raises(ModelError, match="Second derivatives"):
        torch.autograd.grad(adapt(keras_network()).forward(x).sum(), x, create_graph=True)


def test_unfitted_and_detached_networks_are_refused():
    for model in (nn.LazyLinear(2), keras.Sequential([keras.layers.Dense(2)])):
        with pytest.raises(ModelError, match="not fitted"):
            adapt(model)

    class Detached(nn.Module):
        def forward(self, x):
            return x.detach()[:, :2]

    with pytest.raises(ModelError, match="no gradient"):
        adapt(Detached()).vjp(X, COTANGENT)


def test_a_keras_model_is_traced_again_once_its_activation_is_taken_off():
    import keras

    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "softmax")])
    adapter, rows = adapt(model), np.eye(3)
    adapter.predict(rows)
    model.layers[-1].activation = keras.activations.linear
    assert_allclose(adapter.predict(rows), model.get_weights()[0], atol=1e-6)
