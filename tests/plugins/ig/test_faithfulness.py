import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import pellucid
from pellucid_ig import faithfulness
from support.helpers import Spy, drawn_texts, method
from support.networks import Function, text_classifier


def test_the_curves_of_a_sum_are_its_partial_sums(tmp_path):
    model, x = Function(lambda x: x.sum(1)), np.array([[1.0, 5, -2, 3]])
    result = method("integrated-gradients", model).explain(x)
    found = faithfulness(result, model, repeats=300)
    assert_allclose(found.deletion, [[7, 2, -1, -2, 0]])
    assert_allclose(found.insertion, [[0, 5, 8, 9, 7]])
    assert_allclose(found.random_insertion, [7 * found.shares], atol=0.4)
    backwards = faithfulness(attrs.evolve(result, values=-result.values), model)
    assert backwards.deletion_gain < 0 < found.deletion_gain and backwards.insertion_gain < 0 < found.insertion_gain
    found.save(tmp_path / "curves.pellucid")
    assert "random order" in drawn_texts(pellucid.load(tmp_path / "curves.pellucid").plot())


def test_a_pixel_goes_with_all_its_channels():
    model, images = Function(lambda x: x.sum((1, 2, 3))), np.arange(12.0).reshape(1, 3, 2, 2)
    found = faithfulness(method("integrated-gradients", model).explain(images, 1), model, baseline=1)
    assert_allclose(found.insertion, [12 + np.cumsum([0, 18, 15, 12, 9])])


def test_words_are_left_out():
    model, tokenizer = text_classifier()
    adapter = pellucid.adapt(model, returns="logits", tokenizer=tokenizer)
    result = method("integrated-gradients", adapter).explain(["good film"], target=1)
    rest = result.names(0)[result.values.argmin()]
    assert_allclose(
        faithfulness(result, adapter).deletion[0], adapter.predict(["good film", rest, ""])[:, 1], atol=1e-5
    )


@pytest.mark.parametrize("library", [pd, pl])
def test_any_attribution_of_any_model_with_categories(library):
    X, start = library.DataFrame({"town": ["x"], "rooms": [4]}), library.DataFrame({"rooms": [1], "town": ["y"]})
    spy = Spy(lambda f: 10 * np.asarray(f["town"] == "x") + np.asarray(f["rooms"]))
    numbers = {"values": np.array([[[10], [3]]]), "base_values": np.array([[1]]), "predictions": np.array([[14]])}
    info = pellucid.Info(method="mine", options={}, seed=0, versions={}, rows=0, seconds=0)
    result = pellucid.Attribution(
        info=info, feature_names=("town", "rooms"), output_names=("output",), space="prediction", **numbers
    )
    assert_allclose(faithfulness(result, spy, X, baseline=start).deletion, [[14, 4, 1]])
    assert list(spy.batches[0].dtypes) == list(X.dtypes)


def test_frames_are_matched_to_the_results_columns():
    model, frame = Function(lambda x: x[:, 0] + 10 * x[:, 1]), pd.DataFrame({"a": [3.0], "b": [2.0]})
    start = pd.Series({"b": 1.0, "a": 0.0})
    result = method("integrated-gradients", model).fit(frame).explain(frame[["b", "a"]], start)
    for X in (None, frame, frame[["b", "a"]]):
        for baseline in (start, start.to_frame().T, [1, 0]):
            assert_allclose(faithfulness(result, model, X, baseline=baseline).deletion, [[23, 13, 10]])


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("pass_rows", [False, True])
def test_features_are_deleted_towards_the_results_own_baseline(rows, pass_rows):
    adapter = pellucid.adapt(Function(lambda x: x[:, 0] * x[:, 1] + 3 * x[:, 2]), feature_names=list("abc"))
    X = pd.DataFrame(np.arange(9.0).reshape(3, 3), columns=list("cab"))
    result = method("integrated-gradients", adapter).explain(X, baseline=X[:rows] * [2, 3, 4] + 1)
    curves = faithfulness(result, adapter, X if pass_rows else None)
    assert_allclose(curves.deletion[:, [0, -1]], np.c_[result.predictions, result.base_values])
