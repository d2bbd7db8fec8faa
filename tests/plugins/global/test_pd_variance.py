import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pellucid import OptionError
from support.helpers import Spy, method

rng = np.random.default_rng(0)


def test_numbers_take_the_deviation_and_categories_a_quarter_of_the_range():
    frame = pd.DataFrame({"a": rng.integers(0, 5, 200), "town": rng.choice([*"xyz"], 200), "unused": rng.random(200)})
    result = method("pd-variance", lambda f: 3 * f["a"] + 8 * (f["town"] == "y"), weighted=False).explain(frame)
    assert result.feature_names == ("a", "town", "unused")
    assert_allclose(result.values[:, 0], [3 * np.std(range(5), ddof=1), 2, 0])
    assert result.interactions is None
    assert_allclose(np.diff(result.effects["a"].values[:, 0]), 3)


def test_weighted_importance_is_the_deviation_over_the_data():
    data = rng.choice([0, 1, 50], (500, 1), p=[0.9, 0.09, 0.01])
    assert_allclose(method("pd-variance", lambda x: 2 * x).explain(data).values, 2 * data.std())


def test_interaction_and_its_two_conditional_parts():
    data = rng.integers(0, 4, (300, 3)).astype(float)
    result = method(
        "pd-variance", lambda x: x[:, 0] * (x[:, 1] - 1) + x[:, 2], interactions=True, weighted=False
    ).explain(data)
    a, b = np.arange(4), np.arange(4) - 1
    parts = a.std(ddof=1) * np.abs(b).std(ddof=1), b.std(ddof=1) * a.std(ddof=1)
    assert_allclose([result.conditional[0, 1, 0], result.conditional[1, 0, 0]], parts)
    assert_allclose(result.interactions[[0, 1], [1, 0], 0], np.mean(parts))
    assert_allclose(result.interactions[2, :2], 0, atol=1e-12)


def test_only_the_pairs_asked_for_are_measured():
    result = method("pd-variance", lambda x: x.prod(axis=1)).explain(rng.random((20, 4)), [3, (0, 1)])
    assert result.feature_names == ("x3", "x0", "x1")
    assert [name for name, _ in result.pairs()] == ["x0 × x1"]
    assert result["x1", "x0"] == result.interactions[1, 2] > 0


def test_the_standard_error_of_a_product():
    data = np.c_[rng.integers(0, 3, 2000), rng.normal(5, 2, 2000)]
    result = method("pd-variance", lambda x: x.prod(axis=1), weighted=False).explain(data, [0])
    assert_allclose(result.stderr, 2 / np.sqrt(2000), rtol=0.15)


def test_a_long_tail_does_not_inflate_a_feature():
    data = np.c_[rng.lognormal(size=3000), rng.random(3000)]
    result = method("pd-variance", lambda x: x / data.std(axis=0) @ [1, 2]).explain(data)
    assert_allclose(result.values[:, 0], [1, 2], rtol=0.2)


def test_all_pairs_of_a_very_wide_table_are_refused_before_any_prediction():
    spy = Spy(lambda rows: rows[:, 0])
    with pytest.raises(OptionError, match="499,500 pairs"):
        method("pd-variance", spy, interactions=True).explain(rng.random((5, 1000)))
    assert not spy.batches
