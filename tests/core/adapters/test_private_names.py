"""Each private name of another library still means what its `private` module says. A failure names the one to mend."""

import ast
import re

import numba
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import compose, ensemble, linear_model, preprocessing
from torch import nn
from torch.nn import functional

from pellucid.adapters.sklearn import private as of_sklearn
from pellucid.adapters.torch import private as of_torch
from pellucid.adapters.transformers import private as of_transformers
from pellucid.data import tf_private
from pellucid.toolkit import numba_private
from support.helpers import ROOT, python
from support.networks import text_classifier

X = np.column_stack([np.arange(60.0), np.arange(60) % 3])
y = 1 + X[:, 0] + 20 * X[:, 1]


def test_sklearn_takes_columns_in_their_container():
    frame = pd.DataFrame(X, columns=["a", "b"])
    pd.testing.assert_frame_equal(of_sklearn.take_columns(frame, [1]), frame[["b"]])


def test_sklearn_branch_inputs():
    step = compose.ColumnTransformer([("scaled", preprocessing.StandardScaler(), ["b"])])
    assert of_sklearn.branch_inputs(step.fit(pd.DataFrame(X, columns=["a", "b"])), "scaled") == [1]


def test_sklearn_one_hot_widths():
    assert of_sklearn.one_hot_widths(preprocessing.OneHotEncoder(drop="first").fit(X)) == [59, 2]


def test_sklearn_voting_weights():
    members = [("a", linear_model.Ridge()), ("b", "drop"), ("c", linear_model.Ridge())]
    assert of_sklearn.voting_weights(ensemble.VotingRegressor(members, weights=[1, 2, 3]).fit(X, y)) == [1, 3]


def test_sklearn_log_prediction():
    poisson = linear_model.PoissonRegressor().fit(X, y)
    assert_allclose(of_sklearn.log_prediction(poisson)(X), np.log(poisson.predict(X)))
    assert of_sklearn.log_prediction(linear_model.TweedieRegressor(link="identity").fit(X, y)) is None


def test_sklearn_average_path_lengths():
    assert_allclose(of_sklearn.average_path_lengths([1, 2, 10]), [0, 1, 2 * (np.log(9) + np.euler_gamma) - 1.8])


def test_sklearn_boosting_base():
    assert_allclose(of_sklearn.boosting_base(ensemble.GradientBoostingRegressor(n_estimators=1).fit(X, y)), [y.mean()])


def test_sklearn_histogram_boosting():
    model = ensemble.HistGradientBoostingRegressor(max_iter=2, categorical_features=[1], min_samples_leaf=5).fit(X, y)
    assert_allclose(of_sklearn.histogram_base(model), [y.mean()])
    assert_array_equal(of_sklearn.histogram_encoder(model).transform(X), X[:, ::-1])
    (first,), _ = of_sklearn.histogram_rounds(model)
    assert first.nodes["count"][0] == len(X) and first.raw_left_cat_bitsets.ndim == 2
    assert of_sklearn.histogram_encoder(ensemble.HistGradientBoostingRegressor(max_iter=1).fit(X, y)) is None


def test_torch_compiler_names():
    code = """
        import torch
        from pellucid.adapters.torch import private
        before = private.may_have_compiled()
        compiled = torch.compile(torch.nn.Sequential(torch.nn.ReLU()), backend="eager")
        print(before, private.may_have_compiled(), private.COMPILED_LEVEL + "0" in dict(compiled.named_modules()))
    """
    assert python(code).split() == ["False", "True", "True"]


def test_torch_padding():
    layer = nn.Conv2d(1, 1, (3, 5), padding="same")
    x = torch.randn(1, 1, 6, 6)
    padded = functional.pad(x, of_torch.padding_of(layer))
    torch.testing.assert_close(functional.conv2d(padded, layer.weight, layer.bias), layer(x))


def test_torch_attaches_under_any_name():
    owner, inner, tensor = nn.Module(), nn.ReLU(), torch.ones(1)
    of_torch.attach(owner, "train", inner)
    of_torch.attach(owner, "eval", tensor)
    assert dict(owner.named_children()) == {"train": inner} and dict(owner.named_buffers()) == {"eval": tensor}


def test_torch_schemas():
    model, x = nn.Dropout(), torch.ones(2)
    graph = torch.jit.trace(model, x, check_trace=False).inlined_graph
    exported = filter(None, map(of_torch.schema_of_exported, torch.export.export(model, (x,)).graph.nodes))
    for schema in (of_torch.schema_of_traced(graph.findNode("aten::dropout")), next(exported)):
        assert "train" in [argument.name for argument in schema.arguments]


def test_transformers_keeps_the_settings_of_a_pipeline():
    import transformers

    model, tokenizer = text_classifier()
    settings = {"max_length": 5, "function_to_apply": "sigmoid"}
    pipeline = transformers.pipeline("text-classification", model, tokenizer=tokenizer, **settings)
    assert of_transformers.preprocess_settings(pipeline) == {"max_length": 5}
    assert "sigmoid" in str(of_transformers.postprocess_settings(pipeline)["function_to_apply"]).lower()
    assert of_transformers.forward_settings(pipeline) == {}
    assert "logits" in getattr(pipeline, of_transformers.FORWARD_STEP)(pipeline.preprocess("good"))


def test_transformers_keeps_the_length_of_a_continuation():
    import transformers

    tokenizer = text_classifier()[1]
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=4, n_layer=1, n_head=1)
    )
    pipeline = transformers.pipeline("text-generation", model, tokenizer=tokenizer, max_new_tokens=3)
    assert of_transformers.generation_settings(pipeline)["max_new_tokens"] == 3


def test_tensorflow_datasets():
    import tensorflow as tf

    rows = tf.data.Dataset.range(4)
    batched = rows.batch(2, drop_remainder=True).prefetch(1)
    assert tf_private.is_dataset(rows) and not tf_private.is_dataset([1])
    assert [tf_private.makes_batches(dataset) for dataset in (rows, batched, batched.unbatch())] == [False, True, False]


def doubled(x):
    return 2 * x


def test_numba_loads_from_our_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    for expected_hits in (0, 1):
        function = numba.njit(doubled)
        numba_private.cache_on_disk(function)
        assert function(2) == 4 and function.stats.cache_hits.total() == expected_hits


SOURCES = [*ROOT.glob("core/src/**/*.py"), *ROOT.glob("plugins/*/src/**/*.py")]
OF_PYTHON = {"_asdict", "_replace", "_make", "_fields"}  # Public on a named tuple.


def is_private(name):
    return bool(re.match("_[^_]", name)) and name not in OF_PYTHON


@pytest.fixture(scope="module")
def trees():
    return {path: ast.parse(path.read_text()) for path in SOURCES if not path.stem.endswith("private")}


def test_no_other_module_uses_a_private_name_that_pellucid_does_not_define(trees):
    nodes = [(path, node) for path, tree in trees.items() for node in ast.walk(tree)]
    ours = {node.name for _, node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    for _, node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            ours.add(getattr(node, "id", getattr(node, "attr", None)))
    used = {(path.name, node.attr) for path, node in nodes if isinstance(node, ast.Attribute)}
    for path, node in nodes:
        if isinstance(node, ast.ImportFrom):
            used |= {(path.name, name) for name in (*node.module.split("."), *(alias.name for alias in node.names))}
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("getattr", "hasattr"):
            used.add((path.name, str(getattr(node.args[1], "value", ""))))
    assert not {(file, name) for file, name in used if is_private(name) and name not in ours}
