import itertools
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from scipy import sparse, stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import pellucid
from pellucid import DataError, ModelError, NotFittedError, OptionError
from pellucid_anchors.search import confidence_bounds
from support.helpers import Spy, drawn_texts, method

rng = np.random.default_rng(0)
UNIFORM = rng.random((3000, 4))
PEOPLE = pd.DataFrame(
    {
        "age": rng.integers(18, 80, 3000),
        "job": pd.Categorical(rng.choice(["cook", "nurse", "pilot"], 3000)),
        "town": rng.choice(["Ely", "York"], 3000),
        "debt": np.where(rng.random(3000) < 0.2, np.nan, rng.random(3000).round(2)),
        "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=3000), "D"),
        "owner": rng.random(3000) < 0.5,
    }
)


def anchors(function, data, **options):
    return method("anchor-tabular", pellucid.adapt(function, returns="labels"), **options).fit(data)


def diagonal(x):
    return x[:, 0] + x[:, 1] + 0.3 * x[:, 2] > 1.1


def test_a_and_b_takes_both_conditions_and_covers_a_quarter():
    bits = rng.integers(2, size=(4000, 3))
    (anchor,) = anchors(lambda x: x[:, 0] & x[:, 1], bits).explain(np.ones((1, 3), int))
    assert sorted(map(str, anchor.conditions)) == ["x0 > 0", "x1 > 0"]
    assert anchor.holds and anchor.precision == 1
    assert anchor.coverage == (bits[:, 0] & bits[:, 1]).mean()
    np.testing.assert_allclose(anchor.coverages, [1, 0.5, 0.25], atol=0.03)
    np.testing.assert_allclose(anchor.precisions, [0.25, 0.5, 1], atol=0.05)


def test_a_range_is_one_condition_that_the_row_and_all_its_samples_meet():
    def model(frame):
        return frame["age"].between(31, 45)

    explainer, row = anchors(model, PEOPLE), PEOPLE[:1].assign(age=38)
    (anchor,) = explainer.explain(row)
    ((low, high),) = [(condition.low, condition.high) for condition in anchor.conditions]
    assert str(anchor.conditions[0]) == f"{low} < age <= {high}" and 29 <= low <= 33 and 42 <= high <= 46
    inside = PEOPLE["age"].between(low + 1, high)
    assert (anchor.covers(PEOPLE[PEOPLE.columns[::-1]]) == inside).all() and anchor.covers(row).all()
    assert (anchor.support, anchor.coverage) == (inside.sum(), inside.mean())
    assert anchor.data_precision == model(PEOPLE[inside]).mean()
    samples = explainer.perturb(row, anchor, 2000)
    assert samples["age"].between(low + 1, high).all() and model(anchor.examples).all()
    assert abs(model(samples).mean() - anchor.precision) < 0.03


def test_samples_follow_the_stated_distribution_given_the_rule():
    data = np.c_[UNIFORM[:, :1], UNIFORM[:, :1] ** 2 + 0.1 * UNIFORM[:, 1:2]]
    explainer, row = anchors(lambda x: x[:, 0] > 0.7, data), np.array([[0.9, 0.85]])
    (anchor,) = explainer.explain(row)
    bases, others = rng.integers(3000, size=(40_000, 1)), rng.integers(3000, size=(40_000, 2))
    free = np.take_along_axis(data, np.where(rng.random((40_000, 2)) < 0.3, others, bases), 0)
    ours, theirs = explainer.perturb(row, anchor, 8000), free[anchor.covers(free)]
    assert min(stats.ks_2samp(ours @ w, theirs @ w).pvalue for w in ([1, 0], [0, 1], [1, -1])) > 1e-3


def test_rules_that_hold_are_precise_on_new_real_rows():
    result, fresh = anchors(diagonal, UNIFORM).explain(rng.random((40, 4))), rng.random((300_000, 4))
    true = np.array(
        [np.mean(diagonal(fresh[rule.covers(fresh)]) == rule.prediction) for rule in result if rule.coverage > 0.01]
    )
    assert result.holds.all() and len(true) > 30 and (true >= 0.95).mean() >= 0.9 and true.min() > 0.93
    assert not any(condition.position == 3 for rule in result for condition in rule.conditions)


def test_a_cut_need_not_be_a_quartile():
    (anchor,) = anchors(lambda x: x[:, 0] > 0.1, UNIFORM).explain(np.full((1, 4), 0.6))
    assert anchor.holds and anchor.coverage > 0.88


def test_the_bound_is_rarely_wrong_over_many_attempts():
    """Rules just under the threshold are tried ten times each, with every look taken."""
    wrong = np.zeros(3000, bool)
    for attempt in range(1, 11):
        sizes, risk = confidence_bounds.looks(0.95, 0.1, attempt)
        hits = rng.binomial(np.diff([0, *sizes]), 0.9499, (len(wrong), len(sizes))).cumsum(axis=1)
        wrong |= (np.vectorize(confidence_bounds.lower_bound)(hits, sizes, risk) >= 0.95).any(axis=1)
    assert 0.01 < wrong.mean() <= 0.1


@given(st.integers(1, 200), st.integers(0, 50), st.floats(1e-4, 0.3))
def test_the_bound_is_the_exact_binomial_one(hits, misses, risk):
    assert stats.binom.sf(
        hits - 1, hits + misses, confidence_bounds.lower_bound(hits, hits + misses, risk)
    ) == pytest.approx(risk)


def test_a_nearly_constant_model_needs_no_condition():
    (anchor,) = anchors(lambda x: x[:, 0] > 0.999, UNIFORM).explain(UNIFORM[:1])
    assert anchor.holds and anchor.conditions == () and anchor.coverage == 1
    assert "With no condition at all, the model predicts False" in str(anchor)


def test_a_rule_that_falls_short_is_marked():
    (anchor,) = anchors(lambda x: (x > 0.5).all(axis=1), UNIFORM, max_conditions=2).explain(np.full((1, 4), 0.9))
    assert not anchor.holds and len(anchor.conditions) <= 2 and anchor.precision_lower < anchor.precision < 0.6
    assert "does not hold" in str(anchor)


def test_a_rule_must_be_right_on_the_real_rows_too():
    """The model is wrong only on real rows, where two columns agree. Independent samples never show that."""
    data = np.c_[UNIFORM[:, :1], UNIFORM[:, :2]]
    explainer = anchors(lambda x: (x[:, 0] == x[:, 1]) & (x[:, 2] > 0.7), data, noise=1)
    (anchor,) = explainer.explain(np.array([[0.5, 0.5, 0.2]]))
    covered = data[anchor.covers(data)]
    assert anchor.holds and len(covered) == anchor.support > 0
    assert anchor.data_precision == pytest.approx(np.mean(covered[:, 2] <= 0.7)) and anchor.data_precision >= 0.95


@pytest.mark.parametrize(
    ("change", "model", "text"),
    [
        ({"debt": np.nan}, lambda f: f["debt"].isna(), "debt is missing"),
        ({"town": "Bath"}, lambda f: f["town"] == "Bath", "town = Bath"),
        ({"job": pd.Categorical(["judge"])}, lambda f: f["job"] == "judge", "job = judge"),
        ({"owner": True}, lambda f: f["owner"], "owner = True"),
        ({"since": pd.Timestamp("2022-06-01")}, lambda f: f["since"].dt.year == 2022, "since > 202"),
    ],
)
def test_gaps_unseen_categories_booleans_and_dates(change, model, text, tmp_path):
    spy, row = Spy(model), PEOPLE[:1].assign(**change)
    anchors(spy, PEOPLE).explain(row).save(tmp_path / "a")
    (anchor,) = pellucid.load(tmp_path / "a")
    assert anchor.holds and anchor.rule.startswith(text) and len(anchor.conditions) == 1 and anchor.covers(row).all()
    assert anchor.support == anchor.covers(PEOPLE).sum()
    assert all(
        [dtype.kind for dtype in batch.dtypes] == [dtype.kind for dtype in PEOPLE.dtypes] for batch in spy.batches
    )
    assert list(anchor.examples.dtypes.astype(str)) == list(spy.batches[-1].dtypes.astype(str))


@pytest.mark.parametrize("form", [np.float32, sparse.csr_array, pl.DataFrame, np.ndarray.tolist])
def test_every_container(form):
    data = (UNIFORM * 10).round(1)
    explainer = anchors(lambda x: pellucid.data.as_array(x)[:, 1] > 6.05, form(data))
    (anchor,) = explainer.explain(form(np.array([[1, 8.3, 1, 1]])))
    assert (
        anchor.holds
        and anchor.support == anchor.covers(form(data)).sum() == (data[:, 1] > anchor.conditions[0].low).sum()
    )


def test_coded_categories_take_their_names():
    data = rng.integers(3, size=(500, 2))
    result = anchors(lambda x: x[:, 0] == 1, data).explain(
        np.array([[1, 0]]), categorical={0: ["red", "amber", "green"]}
    )
    assert result[0].rule == "x0 = amber" and result[0].covers(data).sum() == (data[:, 0] == 1).sum()


def test_regression_stays_within_a_range():
    explainer = method("anchor-tabular", lambda x: 10 * x[:, 0], within=1).fit(UNIFORM)
    (anchor,) = explainer.explain(np.full((1, 4), 0.5))
    assert anchor.holds and anchor.within == (4, 6) and 0.14 < anchor.coverage < 0.22
    (wide,) = (
        method("anchor-tabular", lambda x: 10 * x, within=(3, np.inf), output=2)
        .fit(UNIFORM)
        .explain(np.full((1, 4), 0.5))
    )
    assert wide.rule.startswith("x2 > 0.")


def test_rows_share_their_calls_of_the_model():
    spy = Spy(diagonal)
    anchors(spy, UNIFORM).explain(UNIFORM[:40])
    assert len(spy.batches) < 80


def test_max_seconds_returns_the_best_so_far():
    explainer = anchors(lambda x: time.sleep(0.05) or diagonal(x), UNIFORM, max_seconds=0.01)
    (anchor,) = explainer.explain(UNIFORM[:1])
    assert anchor.cut_short and not anchor.holds and "max_seconds" in str(anchor)


def test_a_model_that_changes_its_answer_is_refused():
    with pytest.raises(ModelError, match="changed between calls"):
        anchors(lambda x: rng.random(len(x)) < 0.5, UNIFORM).explain(UNIFORM[:1])


def test_a_model_that_is_all_noise_ends_within_the_budget():
    explainer = anchors(lambda x: (x.sum(axis=1) * 1e6).astype(int) % 2, rng.random((500, 40)), max_samples=5000)
    result = explainer.explain(np.full((1, 40), 0.5))
    assert not result[0].holds and "max_samples" in result[0].reason and result.info.rows < 7000


def test_bad_input():
    for threshold in (0, 1, 95):
        with pytest.raises(OptionError, match="threshold must be"):
            anchors(diagonal, UNIFORM, threshold=threshold)
    with pytest.raises(NotFittedError, match="call fit"):
        method("anchor-tabular", diagonal).explain(UNIFORM)
    with pytest.raises(DataError, match="lacks the column 'age'"):
        anchors(lambda f: f["owner"], PEOPLE).explain(PEOPLE.drop(columns="age"))
    with pytest.raises(ModelError, match="returns='logits'"):
        method("anchor-tabular", lambda x: x).fit(UNIFORM)


def test_the_plot_shows_each_condition():
    texts = drawn_texts(
        anchors(lambda f: f["owner"] & (f["town"] == "Ely"), PEOPLE)
        .explain(PEOPLE[:1].assign(owner=True, town="Ely"))
        .plot()
    )
    assert {"+ owner = True", "+ town = Ely", "precision", "coverage"} <= set(texts)


def test_rules_on_adult_hold_on_its_test_part(real_data):
    frame = pd.read_csv(real_data("adult.csv.gz"))
    X, train = frame.drop(columns=["income", "split"]), frame["split"] == "train"
    codes = (
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        make_column_selector(dtype_exclude="number"),
    )
    model = make_pipeline(
        make_column_transformer(codes, remainder="passthrough"),
        HistGradientBoostingClassifier(max_iter=30, random_state=0),
    )
    model.fit(X[train], frame["income"][train])
    result, labels = method("anchor-tabular", model).fit(X[train]).explain(X[~train][:20]), model.predict(X[~train])
    assert result.holds.mean() >= 0.9
    assert (
        np.mean(
            [
                np.mean(labels[rule.covers(X[~train])] == rule.prediction)
                for rule in itertools.compress(result, result.holds)
            ]
        )
        >= 0.95
    )


def test_an_array_is_covered_in_the_models_order_whatever_that_of_the_query():
    frame = pd.DataFrame(UNIFORM, columns=list("abcd"))
    explainer, row = anchors(lambda f: f["a"] > 0.5, frame), frame[list("dcba")][:1].assign(a=0.9)
    (anchor,) = explainer.explain(row)
    assert (anchor.covers(UNIFORM) == anchor.covers(frame)).all() and anchor.covers(
        explainer.perturb(row, anchor)
    ).all()


@pytest.mark.parametrize(
    ("levels", "text"),
    [
        ([2, 7], "2"),
        (np.float32([0.2, 0.7]), "0.2"),
        (np.array(["2020-01-01", "2021-01-01"], "M8[ns]"), "2020-01-01 00:00:00"),
    ],
)
def test_named_categories_print_as_they_are(levels, text):
    frame = pd.DataFrame({"c": np.resize(levels, 100), "x": UNIFORM[:100, 0]})
    (anchor,) = anchors(lambda f: f["c"] == levels[0], frame).explain(frame[:1], categorical=["c"])
    assert anchor.rule == f"c = {text}" and anchor.covers(frame).sum() == 50


def test_the_best_failed_rule_is_no_sliver():
    (anchor,) = anchors(lambda x: (x[:, :2] > 0.5).all(axis=1), UNIFORM, max_conditions=1).explain(np.full((1, 4), 0.8))
    assert not anchor.holds and anchor.coverage > 0.2
