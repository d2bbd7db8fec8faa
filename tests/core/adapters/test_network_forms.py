"""Networks and data as they come: compound answers, plain functions, raw photos and loaders."""

import collections
import tracemalloc

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import pellucid
from pellucid import DataError, ModelError, OptionError
from support.helpers import method
from support.networks import Function, keras_twin, perceptron

rng = np.random.default_rng(0)
X = rng.normal(size=(20, 4)).astype("float32")
Y = np.arange(20) % 3
NETWORK = perceptron(4, 5, 3)
LOGITS = NETWORK(torch.tensor(X)).detach().numpy()
EXPECTED = method("integrated-gradients", pellucid.adapt(NETWORK, returns="logits")).explain(X).values
Answer = collections.namedtuple("Answer", "hidden scores")


@pytest.mark.parametrize(
    ("wrap", "output"),
    [
        (lambda y: {"hidden": 2 * y, "logits": y}, None),
        (lambda y: (None, y, 2 * y), None),
        (lambda y: {"a": 2 * y, "b": y}, "b"),
        (lambda y: [2 * y, y], -1),
        (lambda y: Answer(2 * y, y), "scores"),
        (lambda y: (y / 2, y / 2), sum),
    ],
)
def test_one_tensor_of_a_compound_answer(wrap, output):
    adapter = pellucid.adapt(nn.Sequential(NETWORK, Function(wrap)), returns="logits", output=output)
    assert_allclose(method("integrated-gradients", adapter).explain(X).values, EXPECTED, atol=1e-6)


@pytest.mark.parametrize("output", ["scores", 1])
def test_one_output_of_a_keras_model(output):
    given = keras.Input((4,))
    logits = keras_twin(NETWORK)(given)
    model = keras.Model(given, [keras.layers.Dense(2)(given), keras.layers.Identity(name="scores")(logits)])
    assert_allclose(pellucid.adapt(model, output=output).predict(X), LOGITS, atol=1e-6)
    assert pellucid.adapt(model).predict(X).shape == (20, 2)


def test_an_output_that_cannot_be_chosen():
    with pytest.raises(ModelError, match=r"no output 'c'. It has 'a', 'b'"):
        pellucid.adapt(Function(lambda x: {"a": x, "b": x}), output="c").predict(X)
    with pytest.raises(ModelError, match="returns one"):
        pellucid.adapt(NETWORK, output=1).predict(X)
    with pytest.raises(OptionError, match="a key, a position or a function"):
        pellucid.adapt(NETWORK, output=1.5)


def test_a_function_of_tensors_has_gradients_and_one_of_arrays_keeps_getting_arrays():
    dropping = nn.Sequential(NETWORK, nn.Dropout())
    adapter = pellucid.adapt(lambda x: dropping(x), returns="logits")
    assert_allclose(method("integrated-gradients", adapter).explain(X.astype(float)).values, EXPECTED, atol=1e-6)
    assert_allclose(adapter.predict(X), LOGITS, atol=1e-6)
    assert dropping.training

    of_arrays = pellucid.adapt(lambda x: NETWORK(torch.from_numpy(x)).detach().numpy())
    assert_allclose(of_arrays.predict(X), LOGITS)
    with pytest.raises(ModelError, match="gradient"):
        method("integrated-gradients", of_arrays)


@pytest.mark.parametrize("make", [lambda: NETWORK, lambda: keras_twin(NETWORK)])
def test_log_probabilities_are_explained(make):
    logs = pellucid.adapt(nn.Sequential(NETWORK, nn.LogSoftmax(1)), returns="log-probabilities")
    expected = method("integrated-gradients", logs).explain(X)
    result = method("integrated-gradients", pellucid.adapt(make(), returns="logits"), space="log-probability").explain(
        X
    )
    assert result.space == expected.space == "log-probability"
    assert_allclose(result.values, expected.values, atol=1e-5)
    assert_allclose(np.exp(result.predictions[:, 0]), logs.probabilities(X).max(axis=1), rtol=1e-5)


def shrunk(photo):
    return np.asarray(Image.fromarray(np.asarray(photo)).resize((8, 8)), "float32").transpose(2, 0, 1) / 255


@pytest.mark.parametrize("name", ["integrated-gradients", "grad-cam", "shap", "dive", "progressive-exaggeration"])
def test_raw_photos_are_preprocessed_once(name):
    network = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(72, 2))
    photos = rng.integers(256, size=(16, 12, 12, 3), dtype=np.uint8)
    inputs = np.stack(list(map(shrunk, photos)))
    network[-1].bias.data -= network(torch.tensor(inputs)).median(0).values  # Both classes occur.
    plain = pellucid.adapt(network, returns="logits")
    raw = pellucid.adapt(plain, preprocess=shrunk)
    assert_array_equal(raw.predict(photos), plain.predict(inputs))
    options = {"epochs": 1} if name in ("dive", "progressive-exaggeration") else {}
    expected = method(name, plain, **options).fit(inputs).explain(inputs[:2]).to_frame()
    for given in (photos, list(map(Image.fromarray, photos))):
        assert method(name, raw, **options).fit(given).explain(given[:2]).to_frame().equals(expected)


class Stream(IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


LOADERS = {
    "dataset": lambda: TensorDataset(torch.tensor(X), torch.tensor(Y)),
    "shuffled loader": lambda: DataLoader(TensorDataset(torch.tensor(X), torch.tensor(Y)), 6, shuffle=True),
    "stream": Stream,
    "tf.data": lambda: tf.data.Dataset.from_tensor_slices((X, Y)),
    "tf.data in batches": lambda: tf.data.Dataset.from_tensor_slices((X, Y)).batch(5, drop_remainder=True).prefetch(1),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_a_loader_gives_what_its_arrays_give(kind):
    adapter = pellucid.adapt(NETWORK, returns="logits")
    assert_allclose(method("integrated-gradients", adapter).explain(LOADERS[kind]()).values, EXPECTED, atol=1e-6)
    similarity = method("similarity", adapter)
    assert_array_equal(similarity.fit(LOADERS[kind]()).scores(X), similarity.fit(X, Y).scores(X))
    importance = method("permutation-importance", adapter)
    assert_array_equal(importance.explain(LOADERS[kind]()).values, importance.explain(X, Y).values)
    shap = method("shap", adapter)
    assert_array_equal(shap.fit(LOADERS[kind]()).explain(X[:2]).values, shap.fit(X).explain(X[:2]).values)


def test_a_datasets_examples_are_not_held_in_memory():
    class Large(Dataset):
        def __len__(self):
            return 400

        def __getitem__(self, number):
            return np.full(2**16, number, "float32"), number % 2

    network = nn.Sequential(Function(lambda x: x[:, :2]), nn.Linear(2, 2))
    explainer = method("similarity", pellucid.adapt(network, returns="logits"))
    explainer.fit(X[:, :2], Y % 2)
    tracemalloc.start()
    explainer.fit(Large())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 400 * 2**18 / 4


def test_examples_of_unclear_parts_are_refused():
    with pytest.raises(DataError, match="3 parts"):
        pellucid.adapt(NETWORK).predict(TensorDataset(*[torch.tensor(X)] * 3))


def test_a_sampler_does_not_change_the_numbers_of_examples():
    dataset = TensorDataset(torch.tensor(X), torch.tensor(Y))
    adapter = pellucid.adapt(NETWORK, returns="logits")
    weighted = DataLoader(dataset, 4, sampler=torch.utils.data.WeightedRandomSampler(np.ones(20), 50))
    subset = DataLoader(dataset, 4, sampler=torch.utils.data.SubsetRandomSampler(range(5, 15)))
    assert_array_equal(adapter.read(weighted), X)
    assert_array_equal(adapter.read(subset), X[5:15])


def test_a_named_class_may_be_given_by_its_position_or_one_of_its_names():
    adapter = pellucid.adapt(NETWORK, returns="logits", classes=["tabby, tabby cat", "tray", "pug"])
    assert adapter.class_positions(["tabby", 2, "tray"], 3, 3, may_be_position=True).tolist() == [0, 2, 1]
    neighbours = method("similarity", adapter, count=1).fit(TensorDataset(torch.tensor(X), torch.tensor(Y)))
    assert neighbours.explain(X[2:3], ["pug"]).labels.tolist() == [["pug"]]
    with pytest.raises(OptionError, match="not a class"):
        pellucid.adapt(NETWORK, returns="logits", classes=["1", "2", "3"]).class_positions(
            1, 3, 1, may_be_position=True
        )
