import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from pellucid import DataError, adapt
from support.helpers import Spy, method

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3))
CORRELATED = np.c_[X[:, 0], X[:, 0] + 0.2 * X[:, 1], X[:, 2]]


def explain(model, data, features=None, grid=None, **options):
    return method("ale", model, **options).explain(data, features, grid=grid)


def tangled(x):
    return np.sin(x[:, 0]) * x[:, 1] + x[:, 2] ** 2


def test_it_equals_the_definition():
    result = explain(tangled, CORRELATED)
    edges, values = result[0].grid, result[0].values[:, 0]
    bins = np.searchsorted(edges, CORRELATED[:, 0]).clip(min=1)
    for k in range(1, len(edges)):
        low, high = CORRELATED[bins == k], CORRELATED[bins == k]
        low[:, 0], high[:, 0] = edges[k - 1], edges[k]
        assert_allclose(values[k] - values[k - 1], (tangled(high) - tangled(low)).mean())
    assert_allclose(np.interp(CORRELATED[:, 0], edges, values).mean(), 0, atol=1e-12)
    assert_allclose(result.offset, tangled(CORRELATED).mean())
    assert_allclose(result[0].deciles, np.quantile(X[:, 0], np.arange(1, 10) / 10), atol=0.03)


@given(arrays(np.float64, st.tuples(st.integers(1, 40), st.just(2)), elements=st.integers(-20, 20)))
def test_a_linear_model_has_its_own_slopes_and_no_interaction(data):
    result = explain(lambda x: x @ [2, -3], data, [0, 1, (0, 1)])
    for column, slope in enumerate([2, -3]):
        assert_allclose(result[column].values[:, 0], slope * (result[column].grid - data[:, column].mean()), atol=1e-9)
    assert_allclose(result[0, 1].values, 0, atol=1e-9)


def test_ties_a_constant_column_and_a_narrow_integer_type():
    frame = pd.DataFrame({"a": np.r_[np.zeros(960), rng.exponential(size=40)], "same": 5})
    frame["narrow"] = rng.choice([-128, 127], 1000).astype(np.int8)
    result = explain(lambda f: 2 * f["a"] + f["same"] + f["narrow"].astype(float), frame)
    assert len(result["a"].grid) > 5
    assert_allclose(np.diff(result["a"].values[:, 0]) / np.diff(result["a"].grid), 2)
    assert_array_equal(result["same"].values, [[0]])
    assert_allclose(result["narrow"].values[:, 0], np.array([-128, 127]) - frame["narrow"].mean())


def test_bins_hold_the_least_number_of_rows():
    edges = explain(tangled, X, [0], min_rows=50)[0].grid
    assert np.bincount(np.searchsorted(edges, X[:, 0]).clip(min=1))[1:].min() >= 50


def test_a_users_grid_with_empty_bins_still_follows_the_model():
    data = np.c_[np.r_[rng.random(50), 5 + rng.random(50)], X[:100, 0]]
    effect = explain(lambda x: x[:, 0] ** 2 + x[:, 1], data, [0], {0: np.arange(-1, 9)})[0]
    assert_allclose(np.diff(effect.values[:, 0]), np.diff(np.arange(-1, 9) ** 2))
    with pytest.raises(DataError, match="No row of the data lies on the grid"):
        explain(lambda x: x[:, 0], data, [0], {0: [20, 30]})


def test_categories_and_missing_values_get_their_own_effects():
    worth = {"a": 1, "b": 7, "c": -2, "d": 3}
    frame = pd.DataFrame({"town": rng.choice([*worth, None], 600), "size": np.where(X[:, 1] > 1, np.nan, X[:, 0])})
    town, size = frame["town"].map(worth).fillna(20), frame["size"].fillna(9)
    result = explain(
        lambda f: f["town"].map(worth).fillna(20) + f["size"].fillna(9), frame, ["town", "size", ("town", "size")]
    )
    assert result["town"].grid.tolist() == [*worth, None]
    assert_allclose(result["town"].values[:, 0], np.array([*worth.values(), 20]) - town.mean())
    assert_allclose(result["size"].values[:, 0], np.nan_to_num(result["size"].grid, nan=9) - size.mean())
    assert_allclose(result["town", "size"].values, 0, atol=1e-9)


def test_a_row_is_moved_only_to_similar_categories():
    centres = {"a": 0, "b": 30, "c": 10, "d": 40, "e": 20}
    towns = pd.Series(rng.choice(list(centres), 600))
    spy = Spy(lambda f: f["size"])
    explain(spy, pd.DataFrame({"town": towns, "size": towns.map(centres) + X[:, 0]}), ["town"])
    (batch,) = spy.batches
    assert (batch["town"].map(centres) - batch["size"]).abs().max() < 15


def test_the_pair_of_a_product_is_the_centred_product():
    a, b = (axis.ravel() for axis in np.meshgrid(np.arange(5.0), np.arange(4.0) ** 2))
    effect = explain(lambda x: x[:, 0] * x[:, 1] + np.exp(x[:, 0]), np.c_[a, b], [(0, 1)])[0, 1]
    assert_allclose(effect.values[..., 0], np.outer(effect.grid[0] - a.mean(), effect.grid[1] - b.mean()), atol=1e-9)


def test_a_category_paired_with_a_number():
    frame = pd.DataFrame([(town, size) for town in "xyz" for size in range(4)], columns=["town", "size"])
    effect = explain(lambda f: (f["town"] == "y") * f["size"], frame, [("town", "size")])["town", "size"]
    assert_allclose(effect.values[..., 0], np.outer(np.array([0, 1, 0]) - 1 / 3, np.arange(4) - 1.5), atol=1e-9)


def test_a_pair_with_empty_cells_has_the_right_second_differences():
    effect = explain(lambda x: x[:, 0] * x[:, 1], CORRELATED, [(0, 1)])[0, 1]
    assert (effect.support == 0).any()
    assert_allclose(np.diff(np.diff(effect.values[..., 0], axis=0)), np.outer(*map(np.diff, effect.grid)))


def test_standard_errors_match_the_scatter_between_samples():
    grid = {0: np.linspace(0, 1, 6)}
    samples = [np.c_[rng.random(400), rng.normal(size=400)] for _ in range(150)]
    effects = [explain(lambda x: x[:, 0] * x[:, 1], data, [0], grid)[0] for data in samples]
    scatter = np.std([effect.values for effect in effects], axis=0)
    assert_allclose(np.mean([effect.stderr for effect in effects], axis=0), scatter, rtol=0.2)


def test_all_features_share_one_call():
    spy = Spy(tangled)
    explain(spy, X)
    assert len(spy.batches) == 1


@pytest.mark.parametrize("rows", [600, 2000, 20_000])
def test_steps_up_and_down_of_a_spiky_column_do_not_pile_up(rows):
    """Round amounts go with being rich, and rich rows respond more. No row's probability rises by more than 0.9."""

    def probability(x):
        return expit(3 * x[:, 1] - 4 + np.select([x[:, 0] == 0, x[:, 0] % 2 == 0], [0, 3], -3))

    amounts = rng.integers(1, 31, rows) * (rng.random(rows) < 0.1)
    rich = rng.random(rows) < np.where(amounts % 2 == 0, 0.8, 0.2)
    effect = explain(adapt(probability, returns="probabilities"), np.c_[amounts, rich], [0])[0]
    assert np.abs(effect.values).max() <= (1 if rows < 20_000 else 0.7)


def test_a_default_curve_stays_on_the_scale_of_a_probability():
    steep = adapt(lambda x: expit(5 * (x[:, 0] - x[:, 1])), returns="probabilities")
    effect = explain(steep, CORRELATED, [0])[0]
    assert 0.4 < np.abs(effect.values).max() <= 1 and (np.diff(effect.values[:, 0]) > 0).all()


def test_no_curve_of_adult_leaves_that_scale(real_data):
    frame = pd.read_csv(real_data("adult.csv.gz"), nrows=5000)
    data = frame.drop(columns=["income", "split"])
    data = data.astype(dict.fromkeys(data.select_dtypes(exclude="number"), "category"))
    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(data, frame["income"])
    for rows in (data, *(data.sample(400, random_state=seed) for seed in range(10))):
        result = explain(model, rows)
        assert all(np.abs(result.offset + effect.values - 0.5).max() <= 0.6 for effect in result)
