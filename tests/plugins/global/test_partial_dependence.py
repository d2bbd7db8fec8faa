import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.inspection import partial_dependence

from pellucid import DataError, ModelError, OptionError, adapt
from pellucid.data import as_array
from support.helpers import Spy, method

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3))


def explain(model, data, features=None, grid=None, categorical=None, **options):
    return method("partial-dependence", model, **options).explain(data, features, grid=grid, categorical=categorical)


def overwritten(data, changes):
    data = data.astype(float)
    for column, value in changes.items():
        data[:, column] = value
    return data


def test_a_tree_on_correlated_features_gives_the_mean_with_the_column_overwritten():
    data = np.c_[X[:, 0], X[:, 0] + 0.1 * X[:, 1]]
    model = GradientBoostingRegressor(n_estimators=10, random_state=0).fit(data, data.prod(axis=1))
    effect = explain(model, data)[0]
    curves = np.array([model.predict(overwritten(data, {0: point})) for point in effect.grid]).T
    assert_allclose(effect.individual[..., 0], curves)
    assert_allclose(effect.values[:, 0], curves.mean(axis=0))
    assert_allclose(effect.stderr[:, 0], curves.std(axis=0, ddof=1) / np.sqrt(150))


@pytest.mark.parametrize("features", [0, (0, 2)])
def test_it_agrees_with_scikit_learn_on_three_classes(features):
    model = RandomForestClassifier(5, random_state=0).fit(X, np.digitize(X[:, 0] * X[:, 2], [-0.2, 0.2]))
    theirs = partial_dependence(model, X, np.ravel(features), percentiles=(0, 1), grid_resolution=6)
    ours = explain(model, X, [features], spacing="even", grid_size=6, pair_grid_size=6)[features]
    assert_allclose(ours.grids, theirs["grid_values"])
    assert_allclose(ours.values, np.moveaxis(theirs["average"], 0, -1))


@given(data=arrays(np.float64, (7, 2), elements=st.integers(-3, 3)), room=st.integers(1, 60))
def test_any_batch_size_gives_the_brute_force_surface(data, room):
    spy = Spy(lambda x: x[:, 0] ** 2 * x[:, 1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pellucid_global.sweeps.by_model._MAX_ROWS", room)
        result = explain(spy, data, [0, (0, 1)])
    assert max(map(len, spy.batches)) <= room
    a, b = result[0, 1].grid
    assert_allclose(result[0, 1].values[..., 0], np.outer(a**2, b), atol=1e-12)
    assert_allclose(result[0].individual[..., 0], np.outer(data[:, 1], a**2))


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("dtype", ["int64", "uint8"])
def test_an_integer_column_is_widened_and_never_truncated(form, dtype):
    data = form(np.array([[1, 0], [2, 0], [3, 1]], dtype))
    effect = explain(lambda x: 2.0 * as_array(x)[:, 0], data, [0], {0: [1.5, -1, 300, 2]})[0]
    assert_array_equal(effect.grid, [-1, 1.5, 2, 300])
    assert_array_equal(effect.values[:, 0], [-2, 3, 4, 600])


@pytest.mark.parametrize("flags", [[True, False, True], [True, True, True]])
def test_a_boolean_column_has_both_values(flags):
    effect = explain(lambda f: 3 * f["flag"], pd.DataFrame({"flag": flags}))["flag"]
    assert effect.grid.dtype == bool and effect.grid.tolist() == [False, True]
    assert_array_equal(effect.values[:, 0], [0, 3])


@pytest.mark.parametrize(
    "options", [{}, {"percentiles": (0.05, 0.95)}, {"spacing": "even", "percentiles": (0.05, 0.95)}]
)
def test_a_column_that_is_mostly_zeros_gets_a_usable_grid(options):
    data = np.r_[np.zeros(4800), rng.exponential(size=200)][:, None]
    grid = explain(lambda x: x[:, 0], data, **options)[0].grid
    assert len(grid) >= 45 and grid[0] == 0 and grid[-1] == data.max()


def test_percentiles_trim_the_grid():
    grid = explain(lambda x: x[:, 0], np.arange(1.0, 1001)[:, None], percentiles=(0.1, 0.9))[0].grid
    assert (grid[0], grid[-1]) == (100, 900)


def test_missing_values_are_a_point_of_their_own():
    frame = pd.DataFrame({"a": [1, 2, np.nan, np.inf], "town": ["x", None, "y", "x"]})
    result = explain(lambda f: 10 * f["a"].isna() + f["town"].isna(), frame)
    assert_array_equal(result["a"].grid, [1, 2, np.nan])
    assert_allclose(result["a"].values[:, 0], [0.25, 0.25, 10.25])
    assert result["town"].grid.tolist() == ["x", "y", None]
    assert_array_equal(result["town"].support, [2, 1, 1])


def test_coded_categories_can_be_named():
    effect = explain(lambda x: x[:, 0], np.array([[0], [2]]), categorical={0: ["low", "mid", "high"]})[0]
    assert effect.grid.tolist() == ["low", "high"]
    assert_array_equal(effect.values[:, 0], [0, 2])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame])
def test_a_grid_may_hold_a_category_that_the_rows_lack(form):
    effect = explain(lambda x: as_array(x)[:, 0] == "Female", form(np.array([["Male"]])), grid={0: ["Male", "Female"]})[
        0
    ]
    assert (effect.values.ravel().tolist(), effect.support.tolist()) == ([0, 1], [1, 0])


def test_labels_give_the_share_of_each_class():
    def model(x):
        return np.where(x[:, 0] + x[:, 1] > 0, "up", "down")

    result = explain(adapt(model, returns="labels"), X, [0], {0: [0.5]})
    assert result.output_names == ("up",)
    assert_allclose(result[0].values, (X[:, 1] > -0.5).mean())
    with pytest.raises(ModelError, match="classes="):
        explain(adapt(model, returns="labels"), np.abs(X), [0], {0: [-9]})


def test_large_data_keeps_a_sample_of_curves_but_averages_all():
    data = rng.normal(size=(3000, 2))
    result = explain(lambda x: 1e9 + x.sum(axis=1), data, [0])
    assert len(result.individual_rows) == 1000
    assert_allclose(result[0].individual[:, 0, 0] - 1e9, result[0].grid[0] + data[result.individual_rows, 1], atol=1e-6)
    assert_allclose(result[0].values[:, 0] - 1e9, result[0].grid + data[:, 1].mean(), atol=1e-4)
    assert_allclose(result[0].stderr, data[:, 1].std(ddof=1) / np.sqrt(3000), rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"features": ["twon"]}, OptionError, "Did you mean 'town'"),
        ({"features": []}, OptionError, "empty"),
        ({"features": [("a", "a")]}, OptionError, "two different"),
        ({"features": ["id"]}, DataError, "past the limit of 2,000"),
        ({"features": ["town"], "grid": {"town": [1]}}, OptionError, "no category 1"),
        ({"features": ["a"], "grid": {"a": ["x"]}}, OptionError, "finite numbers"),
        ({"features": ["a"], "grid": [1, 2]}, OptionError, "must map"),
        ({"features": ["a"], "grid": {"a": np.arange(2000)}, "individual": True}, OptionError, "past the limit"),
    ],
)
def test_bad_requests_are_refused(arguments, error, cause):
    frame = pd.DataFrame({"a": np.arange(70_000), "town": "x", "id": np.arange(70_000).astype(str)})
    with pytest.raises(error, match=cause):
        explain(lambda f: f["a"], frame, **arguments)
