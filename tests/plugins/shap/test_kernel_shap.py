import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.ensemble import ExtraTreesRegressor

import pellucid
from pellucid import DataError, NotFittedError, OptionError, adapt
from pellucid_shap.sampling.of_coalitions import coalitions
from support.helpers import Spy, method
from support.shapley import brute_force, interventional

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 14))
FOREST = ExtraTreesRegressor(8, max_depth=7, random_state=0).fit(X, X[:, :3].prod(axis=1) + np.abs(X.sum(axis=1)))


def explain(model, background, rows, weights=None, **options):
    background, rows = (np.array(part, float) if isinstance(part, list) else part for part in (background, rows))
    return method("kernel-shap", model, **options).fit(background, sample_weight=weights).explain(rows)


@pytest.mark.parametrize(
    ("model", "background", "row", "values"),
    [
        (lambda x: x @ [1e9, 1, 1], [0, 0, 0], [2e-9, 1, 1], [2, 1, 1]),
        (lambda x: (x[:, 0] - 1e9) + x[:, 1] + x[:, 2], [1e9, 0, 0], [1e9 + 5, 1, 1], [5, 1, 1]),
        (lambda x: np.nansum(x, axis=1), [np.nan, np.nan], [1, 2], [1, 2]),
        (lambda x: x.sum(axis=1), [1, 2], [1, 2], [0, 0]),
    ],
)
def test_only_exact_equality_makes_a_feature_unchanged(model, background, row, values):
    assert_allclose(explain(model, [background], [row]).values.ravel(), values)


def test_enumeration_equals_brute_force_over_a_whole_weighted_background():
    def model(x):
        return np.c_[np.sin(x).prod(axis=1), x.max(axis=1)]

    weights = rng.random(250)
    result = explain(model, X[:250, :6], X[-1:, :6], weights)
    assert_allclose(result.values[0], interventional(model, X[-1:, :6], X[:250, :6], weights)[0], atol=1e-12)
    assert_allclose(result.base_values[0], np.average(model(X[:250, :6]), axis=0, weights=weights))
    assert not result.stderr.any() and result.info["coalitions"] == 64


@given(players=st.integers(9, 60), extra=st.integers(0, 100), estimator=st.sampled_from(["fixed", "adaptive"]))
def test_a_sample_is_exact_up_to_pairwise_interactions(players, extra, estimator):
    slopes = np.arange(players) / 7
    result = explain(
        lambda x: x @ slopes + x[:, 0] * x[:, 1],
        [[0] * players],
        [[1] * players],
        budget=2 * players + 34 + extra,
        estimator=estimator,
    )
    assert_allclose(result.values.ravel(), slopes + 0.5 * (np.arange(players) < 2), atol=1e-7)
    assert result.stderr.max() < 1e-6


@given(players=st.integers(6, 40), pairs=st.integers(1, 31))
def test_designs_repeat_no_coalition_and_hold_the_smaller_ones(players, pairs):
    small, large = (
        coalitions.design(players, pairs, 0),
        coalitions.design(players, min(9 * pairs, 2 ** (players - 1)), 0),
    )
    assert len(np.unique(np.vstack([large.members, ~large.members]), axis=0)) == 2 * len(large.members)
    assert_array_equal(large.members[large.places_of(small)], small.members)


@pytest.fixture(scope="module")
def truth():
    return method("tree-shap", FOREST).fit(X[:5]).explain(X[-24:]).values


@pytest.mark.parametrize("estimator", ["fixed", "adaptive"])
def test_intervals_hold_the_truth_about_as_often_as_they_claim(truth, estimator):
    held = []
    for seed in range(3):
        part = slice(8 * seed, 8 * seed + 8)
        result = explain(FOREST, X[:5], X[-24:][part], budget=400, seed=seed, estimator=estimator)
        assert_allclose(result.residual, 0, atol=1e-12)
        held.append(np.abs(result.values - truth[part]) <= 1.96 * result.stderr)
    assert 0.88 <= np.mean(held) <= 0.995


def test_tiny_errors_are_not_lost_in_the_rounding_of_an_adaptive_kernel():
    held = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        weights = 3 * rng.normal(size=12) * 0.4 ** np.arange(12)
        game = lambda x, weights=weights: np.tanh(x @ weights) + x[:, :4].prod(axis=1), [[0] * 12], [[1] * 12]
        result = explain(*game, seed=seed, estimator="adaptive")
        held.append(np.abs(result.values - explain(*game, budget=2**12).values) <= 2 * result.stderr)
    assert np.mean(held) >= 0.85


def test_a_tolerance_stops_early_without_asking_twice_and_marks_a_failure(truth):
    result = explain(FOREST, X[:5], X[-3:], tolerance=0.01)
    largest = np.abs(result.values).max(axis=1, keepdims=True)
    assert (
        result.converged.all() and (result.info["coalitions"] < 2048).all() and (result.stderr <= 0.01 * largest).all()
    )
    assert (np.abs(result.values - truth[-3:]) < 0.04 * largest).all()
    steadiness_check = 5 + 2
    assert result.info.rows == 5 * (result.info["coalitions"] - 2).sum() + 5 + 3 + steadiness_check
    assert not explain(FOREST, X[:5], X[-3:], tolerance=1e-6, budget=100).converged.any()


def test_a_large_budget_is_more_than_the_smooth_game_passes_through(truth, monkeypatch):
    monkeypatch.setattr("pellucid_shap.sampling.of_coalitions.kriging._KNOTS", 150)
    result = explain(FOREST, X[:5], X[-3:], budget=1234)
    assert (np.abs(result.values - truth[-3:]) < 5 * result.stderr).all() and result.stderr.max() < 0.03


def test_converged_means_small_errors_also_without_a_tolerance():
    noisy = explain(lambda x: np.sin(x @ np.arange(40)), [[0] * 40], [[1] * 40])
    assert noisy.stderr.max() > 0.05 * np.abs(noisy.values).max() and not noisy.converged.any()
    assert explain(FOREST, X[:5], X[-3:]).converged.all()


@pytest.mark.parametrize("link", ["identity", "logit"])
def test_a_large_background_needs_no_option(link):
    rows = rng.normal(size=(5000, 14))
    model = adapt(lambda x: special.expit(x[:, 0] * x[:, 1] + x[:, 2]), returns="probabilities")

    def value(members):
        means = [model.predict(np.where(np.append(flags, [False] * 11), X[0], rows)).mean() for flags in members]
        return special.logit(means) if link == "logit" else means

    result = explain(model, rows, X[:1], link=link)
    assert result.info.rows < 600_000 and not result.info["exact"]
    assert (np.abs(result.values[0, :3] - brute_force(value, 3)[0]) <= 4 * result.stderr[0, :3]).all()
    assert explain(model, rows[:300], X[:1], link=link, background_size=300).info["algorithm"] == "kernel"


def test_a_group_is_one_player():
    result = explain(lambda x: x.prod(axis=1), [[0, 0, 0]], [[1, 1, 1]], groups={"ab": [0, 1]})
    assert result.feature_names == ("ab", "x2")
    assert_allclose(result.values.ravel(), [0.5, 0.5])


def test_under_the_logit_link_a_certain_row_is_clipped_and_flagged():
    adapter = adapt(lambda x: special.expit(x.sum(axis=1)), returns="probabilities")
    result = explain(adapter, [[0, 0]], [[1, 2], [500, 0], [-1, 0]], link="logit")
    assert result.info["clipped"].tolist() == [False, True, False] and np.isfinite(result.values).all()
    assert_allclose(result.values[[0, 2], :, 0], [[1, 2], [-1, 0]], atol=1e-9)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_reach_the_model_in_their_own_form_also_after_loading(library, tmp_path):
    days = np.array(["2020-01-01", "2021-01-01", "NaT"], "M8[us]")
    frame = library.DataFrame({"town": ["x", None, "y"], "rooms": [1, 2, 6], "day": days, "new": [True, False, True]})
    spy = Spy(lambda f: np.array([town == "y" for town in f["town"]]) * 10 + np.asarray(f["rooms"]))
    explainer = method("kernel-shap", spy).fit(frame[:2])
    explainer.save(tmp_path / "explainer.pellucid")
    for fitted in (explainer, pellucid.load(tmp_path / "explainer.pellucid", spy)):
        result = fitted.explain(frame[["rooms", "town", "day", "new"]][2:])
        assert_allclose(result.values.ravel(), [4.5, 10, 0, 0], atol=1e-12)
    assert all(list(batch.dtypes) == list(frame.dtypes) for batch in spy.batches)
    result.save(tmp_path / "result.pellucid")
    assert pellucid.load(tmp_path / "result.pellucid").data.tolist() == [[6, "y", None, True]]


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_missing_object_stays_what_it_was(gap, tmp_path):
    def model(frame):
        return np.array([town is None for town in frame["town"]]) + frame["hot"].to_numpy(float)

    frame = pd.DataFrame({"town": pd.Series([gap, "x"], dtype=object), "hot": pd.arrays.SparseArray([False, True])})
    method("kernel-shap", model).fit(frame[:1]).save(tmp_path / "explainer.pellucid")
    explainer = pellucid.load(tmp_path / "explainer.pellucid", model)
    assert_allclose(explainer.explain(frame[1:]).values.ravel(), [-(gap is None), 1])
    with pytest.raises(DataError, match="pandas and polars"):
        explainer.explain(pl.DataFrame({"town": ["x"], "hot": [True]}))


def test_wide_sparse_rows_cost_only_their_entries(tmp_path):
    rows, slopes = sparse.random_array((3, 3000), density=0.002, format="csr", rng=0), rng.normal(size=3000)
    spy = Spy(lambda batch: batch @ slopes)
    method("kernel-shap", spy).fit(sparse.csr_array((1, 3000))).save(tmp_path / "explainer.pellucid")
    result = pellucid.load(tmp_path / "explainer.pellucid", spy).explain(rows)
    assert_allclose(result.values[..., 0], rows.toarray() * slopes, atol=1e-10)
    assert all(map(sparse.issparse, spy.batches)) and not result.stderr.any()


def test_integer_rows_do_not_truncate_the_background():
    assert_allclose(
        explain(lambda x: x.sum(axis=1), np.array([[0.25, 0.5]]), np.array([[3, 4]])).values.ravel(), [2.75, 3.5]
    )


def test_a_row_depends_on_the_seed_but_not_on_its_batch_or_workers():
    together = explain(FOREST, X[:3], X[-6:], budget=100).values
    assert_allclose(explain(FOREST, X[:3], X[-1:], budget=100).values, together[-1:], atol=1e-12)
    assert_allclose(explain(FOREST, X[:3], X[-6:], budget=100, n_jobs=2).values, together, atol=1e-10)
    assert not np.allclose(explain(FOREST, X[:3], X[-6:], budget=100, seed=1).values, together)


def test_bad_input_is_refused():
    with pytest.raises(NotFittedError, match="background"):
        method("kernel-shap", FOREST).explain(X)
    with pytest.raises(DataError, match="empty"):
        explain(FOREST, X[:0], X)
    with pytest.raises(OptionError, match="budget of at least 58"):
        explain(FOREST, X[:3], X[-1:], budget=20)
    with pytest.raises(OptionError, match="share a column"):
        explain(FOREST, X[:3], X[-1:], groups=[[0, 1], [1, 2]])
    with pytest.raises(pellucid.ModelError, match="probabilities"):
        explain(FOREST, X[:3], X[-1:], link="logit")


def test_too_many_columns_are_refused_before_the_model_is_asked():
    def model(rows):
        raise AssertionError

    wide = rng.normal(size=(3, 2001))
    with pytest.raises(OptionError, match="2,001 features differ from the background"):
        explain(model, wide[:2], wide[2:])
