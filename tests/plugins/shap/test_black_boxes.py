"""Sampling over the whole background, against the exact values of the trees behind a plain function."""

import re
import time

import lightgbm
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pellucid
from support.helpers import Spy, method
from support.shapley import interventional

rng = np.random.default_rng(0)
X = np.c_[rng.normal(size=(3000, 5)), rng.integers(3, size=(3000, 4)), rng.random(3000) < 0.06]
Y = X[:, 0] * X[:, 1] * X[:, 5] + np.abs(X[:, 2]) * X[:, 6] + X[:, 3] + X[:, 4] * X[:, 7] + X[:, 8] + 4 * X[:, 9]
BOOSTER = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, Y), 20)
TRUTH = method("tree-shap", BOOSTER).fit(X).explain(X[:60]).values


def predict(batch):
    return BOOSTER.predict(batch, num_threads=1)


def share_held(result, truth):
    return (np.abs(result.values - truth) <= 1.96 * result.stderr)[truth != 0].mean()


def test_values_are_those_of_the_whole_background_and_their_intervals_hold():
    result = method("shap", predict).fit(X).explain(X[:60])
    assert (result.info["algorithm"], result.info["exact"]) == ("permutation", False)
    assert "sampled" in str(result)
    assert_allclose(result.base_values, predict(X).mean())
    assert_allclose(result.residual, 0, atol=1e-9)
    assert np.linalg.norm(result.values - TRUTH) < 0.02 * np.linalg.norm(TRUTH)
    assert 0.9 <= share_held(result, TRUTH) <= 0.99
    assert result.converged.all()


@pytest.mark.parametrize("summary", ["kmeans", "sample"])
def test_kernel_shaps_intervals_cover_the_choice_of_background_rows(summary):
    held = []
    for row in range(40):
        explainer = method("kernel-shap", predict, background_size=50, summary=summary, budget=128, seed=row)
        held.append(share_held(explainer.fit(X).explain(X[[row]]), TRUTH[[row]]))
    assert 0.9 <= np.mean(held) < 1


def test_sampling_stops_at_the_tolerance_or_says_that_the_budget_ran_out():
    rough, fine = (method("shap", predict, tolerance=tolerance).fit(X).explain(X[:3]) for tolerance in (0.05, 0.005))
    assert (rough.info["samples"] < fine.info["samples"]).all()
    assert (fine.stderr.max(axis=1) <= 0.005 * np.abs(fine.values).max(axis=1)).all()
    cut_short = method("shap", predict, tolerance=1e-4, budget=2000).fit(X).explain(X[:3])
    assert not cut_short.converged.any()
    assert "3 did not converge" in str(cut_short)


def test_a_rows_values_do_not_depend_on_its_batch():
    explainer = method("shap", predict, budget=4000).fit(X)
    assert_array_equal(explainer.explain(X[:20]).values[7], explainer.explain(X[7:8]).values[0])


def test_weights_count_and_a_feature_without_effect_gets_nothing():
    def of_three(batch):
        return batch[:, 0] * batch[:, 1] * batch[:, 5]

    weights = np.exp(X[:300, 0])
    result = method("shap", of_three).fit(X[:300], sample_weight=weights).explain(X[400:401])
    truth, _ = interventional(of_three, X[400:401], X[:300], weights)
    assert (np.abs(result.values[0] - truth) <= 4 * result.stderr[0] + 1e-12).all()
    assert not result.values[0, [2, 3, 4, 6, 7, 8, 9]].any()


@given(st.integers(1, 5), st.integers(1, 12), st.integers(0, 99))
def test_a_small_game_is_solved_exactly(width, background_rows, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(3, size=(background_rows + 1, width)).astype(float)
    weights = rng.normal(size=(width, 2))

    def network(batch):
        return np.tanh(batch @ weights)

    result = method("shap", pellucid.adapt(network, returns="values")).fit(rows[1:]).explain(rows[:1])
    assert result.info["exact"]
    assert_allclose(result.values[0], interventional(network, rows[:1], rows[1:])[0], atol=1e-12)


def test_the_model_is_not_asked_about_equal_rows_in_one_call():
    spy = Spy(lambda batch: batch.prod(axis=1) + batch[:, 0])
    codes = X[:, 5:9]
    method("shap", spy).fit(codes).explain(codes[:1])
    assert len(spy.batches[-1]) == len(np.unique(spy.batches[-1], axis=0))


@pytest.mark.parametrize("name", ["shap", "kernel-shap"])
def test_a_long_call_says_so_before_it_starts(name, capsys, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def slow(batch):
        clock[0] += len(batch) / 100
        return batch.sum(axis=1)

    method(name, slow).fit(X[:50]).explain(X[:1])
    assert f"{name} will take about" in capsys.readouterr().err
    method(name, lambda batch: batch.sum(axis=1)).fit(X[:50]).explain(X[:1])
    assert "will take" not in capsys.readouterr().err


def test_intervals_allow_for_a_rule_that_few_background_rows_meet():
    def with_rule(batch):
        return (batch[:, 0] > 1.5) * batch[:, 9] + batch[:, 1] / 10

    truth = np.array(
        [
            interventional(lambda b: with_rule(b[:, [0, 1, *[2] * 8]]), X[[row]][:, [0, 1, 9]], X[:, [0, 1, 9]])[0]
            for row in range(40)
        ]
    )
    result = method("shap", with_rule).fit(X).explain(X[:40])
    assert (np.abs(result.values - truth[:, [0, 1, *[2] * 8]]) <= 1.96 * result.stderr)[:, [0, 1, 9]].mean() >= 0.9


def test_the_notice_of_a_long_call_counts_the_columns_of_a_wide_table(capsys, monkeypatch):
    monkeypatch.setattr("pellucid_shap.sampling.pace._LONG_SECONDS", 0)
    wide = np.random.default_rng(0).normal(size=(51, 128))
    result = method("shap", lambda rows: np.tanh(rows.sum(axis=1))).fit(wide[:50]).explain(wide[50:])
    announced = re.search(r"some ([\d,]+) predictions", capsys.readouterr().err)[1]
    assert int(announced.replace(",", "")) == pytest.approx(result.info.rows, rel=0.2)


def test_intervals_allow_for_a_few_far_out_background_rows():
    background = rng.lognormal(0, 2, (4000, 8))
    rows = rng.lognormal(size=(30, 8))
    result = method("shap", lambda batch: batch.sum(axis=1)).fit(background).explain(rows)
    assert share_held(result, (rows - background.mean(axis=0))[..., None]) >= 0.9
