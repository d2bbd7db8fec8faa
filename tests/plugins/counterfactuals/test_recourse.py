import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings, strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import adult_models
import pellucid
from benchmarks.peers.exhaustive_search import optimum
from loans import BANK, LOANS, REFUSED, score
from support.helpers import drawn_texts, method, python

rng = np.random.default_rng(0)
GRID = rng.integers(100, size=(1000, 4)).astype(float)


def nearest(model, **options):
    """These tests know the exact boundary. Those in test_lasting.py are about the margin beyond it."""
    return method("recourse", model, stability=0, **options)


def labelled(function, **options):
    return nearest(pellucid.adapt(function, returns="labels"), **options)


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_small_forests_are_within_five_percent_of_exhaustive_search(seed):
    random = np.random.default_rng(seed)
    y = GRID @ random.normal(size=4) + 20 * random.normal(size=1000)
    forest = RandomForestClassifier(4, max_depth=4, random_state=seed).fit(GRID, y > np.percentile(y, 70))
    for row in nearest(forest).fit(GRID).explain(GRID[:8]):
        count, least = optimum(forest, GRID, row.original[0])
        assert len(row.changes[0]) == count and row.distances[0] <= 1.05 * least


@pytest.mark.parametrize(
    "make", [DecisionTreeClassifier, xgboost.XGBClassifier, lambda: lightgbm.LGBMClassifier(verbose=-1, max_bin=2000)]
)
def test_a_narrow_band_is_found_from_the_splits_through_a_scaler(make):
    data = np.c_[np.repeat(np.arange(200), 20) / 10, rng.random(4000)]
    model = make_pipeline(StandardScaler(), make()).fit(data, np.isclose(data[:, 0], 7.3) | (data[:, 0] > 18))
    (row,) = nearest(model).fit(data).explain(np.array([[2.0, 0.5]]))
    assert row.instances.tolist() == [[7.3, 0.5]]


def test_a_model_with_no_sign_of_progress_is_solved_from_real_rows():
    (row,) = labelled(lambda x: (x > 60).all(axis=1)).fit(GRID).explain(np.zeros((1, 4)))
    assert row.instances.tolist() == [[61] * 4]


def test_few_columns_come_before_small_changes_unless_costs_say_otherwise():
    def model(x):
        return (x[:, 0] > 90) | ((x[:, 1] > 51) & (x[:, 2] > 51))

    row = np.full((1, 4), 50.0)
    assert labelled(model, count=5).fit(GRID).explain(row)[0].instances.tolist() == [[91, 50, 50, 50], [50, 52, 52, 50]]
    assert labelled(model, costs={0: 3}).fit(GRID).explain(row)[0].instances.tolist() == [[50, 52, 52, 50]]


def test_answers_differ_in_their_columns_and_keep_each_columns_precision():
    for row in nearest(BANK, count=3).fit(LOANS).explain(REFUSED):
        sets = [frozenset(change.feature for change in answer) for answer in row.changes]
        assert len(sets) == 3 and not any(a <= b for i, a in enumerate(sets) for b in sets[i + 1 :])
        assert (score(row.instances) > 0).all() and (row.instances["income"].round(2) == row.instances["income"]).all()


def test_of_two_similar_answers_the_more_plausible_comes_first():
    frame = pd.DataFrame({"job": ["none"] * 50 + ["pilot"] * 50 + ["tutor"] * 50, "age": np.r_[20:70, 50:100, 10:60]})
    explainer = labelled(lambda f: f["job"] != "none", frozen=["age"]).fit(frame)
    young, old, ancient = explainer.explain(pd.DataFrame({"job": "none", "age": [25, 80, 400]}))
    assert (young.instances["job"][0], old.instances["job"][0]) == ("tutor", "pilot")
    assert young.plausibility[0] > 50 and ancient.plausibility[0] == 0


def test_a_gap_is_left_or_filled_as_the_model_needs():
    rows = np.array([[np.nan, 90, 0, 0], [90, 10, np.nan, 0]])
    first, second = labelled(lambda x: (x[:, 0] > 50) & (x[:, 1] > 50)).fit(GRID).explain(rows)
    assert first.changes[0][0].old is None and first.instances[0, 0] > 50 and np.isnan(second.instances[0, 2])


def test_a_tuned_threshold_is_the_boundary():
    model = FixedThresholdClassifier(LogisticRegression(C=1e-3), threshold=0.9).fit(GRID, GRID[:, 0] > 50)
    result = method("recourse", model).fit(GRID).explain(GRID[:20])
    assert (
        result.found.all()
        and (model.predict(np.vstack([r.instances for r in result])) != model.predict(GRID[:20])).all()
    )


def test_a_target_that_the_model_never_gives_ends_within_the_budget():
    result = labelled(lambda x: np.where(x[:, 0] > 50, "a", "b"), budget=2000).fit(GRID).explain(GRID[:1], "c")
    assert not result.found[0] and "none of the fitted rows" in result[0].reason and result.info.rows < 2200


def test_the_summary_shows_who_pays_more(tmp_path):
    frame = pd.DataFrame({"sex": ["F", "M"] * 100, "hours": np.repeat(np.arange(100), 2)})
    result = (
        labelled(lambda f: f["hours"] >= np.where(f["sex"] == "F", 80, 60), frozen="sex")
        .fit(frame)
        .explain(frame, True)
    )
    result.summary("sex").save(tmp_path / "s")
    summary = pellucid.load(tmp_path / "s")
    assert summary.groups["group"] == ["F", "M"] and summary.groups["rows"] == [80, 60]
    np.testing.assert_allclose(summary.groups["distance"], np.array([40.5, 30.5]) / np.arange(100).std())
    assert (summary.changes["change"], summary.changes["share"]) == (["rises"], [1])
    assert result.summary(frame["sex"]).groups == summary.groups and "hours rises" in drawn_texts(summary.plot())


def test_recourse_needs_no_torch():
    code = """
        import sys, numpy as np, pellucid
        X = np.arange(60.0).reshape(30, 2)
        result = pellucid.registry.get("recourse")(lambda x: x[:, 0]).fit(X).explain(X[:1], (9, 99))
        print(result.found[0], "torch" in sys.modules)
    """
    assert python(code).split() == ["True", "False"]


def test_adult_in_a_pipeline(real_data):
    train, test, y = adult_models.load(real_data("adult.csv.gz"))
    model = adult_models.pipeline(lightgbm.LGBMClassifier(n_estimators=40, verbose=-1)).fit(train, y)
    result = method("recourse", model, frozen=["sex", "race"], increase=["age"]).fit(train).explain(test[:30])
    after, before = pd.concat([row.instances for row in result], ignore_index=True), test[:30].reset_index(drop=True)
    assert (model.predict(after) != model.predict(before)).all() and (after["age"] >= before["age"]).all()
    assert after[["sex", "race"]].equals(before[["sex", "race"]]) and len(result.to_frame()) <= 1.5 * 30


def test_the_ends_of_a_target_count():
    X = np.arange(100)[:, None]
    for model in (DecisionTreeRegressor().fit(X, X[:, 0]), lambda x: x[:, 0]):
        result = nearest(model).fit(X).explain(X[:3], [(99, None), (50, 50.5), (50, None)])
        assert [row.instances.item() for row in result] == [99, 50, 50]
    tenths = pellucid.adapt(lambda x: x[:, 0] // 10 / 10, returns="probabilities")
    assert method("recourse", tenths, probability=0.8).fit(X).explain(X[:1])[0].instances.item() == 80


@pytest.mark.parametrize("columns", [["grade"], [1], [False, True], slice(1, None)])
def test_codes_that_a_pipeline_encodes_are_categories(columns):
    frame = pd.DataFrame({"x": GRID[:, 0], "grade": rng.choice([10, 20, 30], 1000)})
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), columns), remainder="passthrough"), LogisticRegression()
    )
    explainer = method("recourse", model.fit(frame, frame["grade"] == 30)).fit(frame)
    assert explainer.explain(frame[:1].assign(grade=20))[0].instances["grade"].tolist() == [30]


def test_a_sentence_names_the_class_whose_probability_it_gives():
    rows = pd.DataFrame({"a": np.linspace(-3, 3, 61).round(1)})
    model = LogisticRegression().fit(rows, np.select([rows["a"] < -1, rows["a"] < 1], ["low", "mid"], "top"))
    for target in ("mid", None, {"mid", "top"}):
        (unlikely,) = method("recourse", model, probability=0.2).fit(rows).explain(rows[:1], target)
        assert f"predict low (p of mid = {model.predict_proba(unlikely.instances)[0, 1]:.2f})" in unlikely.sentence()
        (likely,) = method("recourse", model).fit(rows).explain(rows[:1], target)
        assert f"predict mid (p = {model.predict_proba(likely.instances)[0, 1]:.2f})" in likely.sentence()


def test_it_has_no_option_for_images():
    with pytest.raises(pellucid.OptionError, match="channels"):
        method("recourse", BANK, channels="first")


@pytest.mark.parametrize(("limit", "value"), [("frozen", 0.1 + 0.2), ("increase", 0.1 + 0.2), ("decrease", 0.1 + 0.7)])
def test_a_number_just_off_its_grid_does_not_move_against_its_limit(limit, value):
    tenths = pd.DataFrame(GRID[:, :2] / 10, columns=["kept", "free"])
    explainer = labelled(lambda rows: rows["kept"] == round(value, 1), **{limit: ["kept"]}).fit(tenths)
    assert not explainer.explain(pd.DataFrame({"kept": [value], "free": [1.0]}), True).found.any()
