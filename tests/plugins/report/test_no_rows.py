"""A page without rows stays true and useful. That it holds no secrets is for `claims/judges/no_rows.py`."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from pellucid.data import Column
from pellucid_report import report
from pellucid_report.analysis.disclosure import Disclosure

rng = np.random.default_rng(0)


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.html, re.DOTALL)[1])


def curves_of(page):
    titled = {chart["layout"]["title"]["text"]: chart["data"][-1] for chart in data_of(page)["charts"]}
    return {title.split()[-1]: trace for title, trace in titled.items() if title.startswith("The effect of")}


def test_curves_are_true_at_round_points_and_ids_get_none():
    X = pd.DataFrame(
        {"pay": rng.lognormal(10, 0.5, 600), "customer": np.arange(600) // 6, "bonus": 0.0, "none": np.nan}
    )
    X.loc[:2, "bonus"] = 123.45
    y = 2 * X["pay"] + X["customer"] + X["bonus"]
    page = report(
        lambda rows: 2 * rows["pay"] + rows["customer"], X, y, ids=X["customer"].to_numpy(), include_rows=False
    )
    ((name, curve),) = curves_of(page).items()
    assert name == "pay" and len(curve["x"]) > 20 and not np.any(np.array(curve["x"]) % 10)
    assert_allclose(np.diff(curve["y"]) / np.diff(curve["x"]), 2)
    assert page.html.count("Too few rows share its values") == 3 and not page.problems


def test_a_column_is_no_id_just_for_having_a_value_in_each_row():
    X = pd.DataFrame({"pay": rng.normal(size=200)}, index=[f"customer {row}" for row in range(200)])
    assert list(curves_of(report(lambda rows: rows["pay"], X, include_rows=False))) == ["pay"]


def test_the_counts_at_each_threshold_are_true():
    X = rng.normal(size=(200, 2))
    y = X[:, 0] + rng.normal(size=200) > 0
    model = LogisticRegression().fit(X, y)
    (counts,) = data_of(report(model, X, y, include_rows=False))["thresholds"]
    picked = model.predict_proba(X)[:, 1] >= np.array(counts["thresholds"])[:, None]
    assert len(set(counts["thresholds"])) > 20 and counts["true_positives"] == (picked & y).sum(axis=1).tolist()


def test_a_rare_class_keeps_its_scores_and_loses_its_name():
    X = pd.DataFrame({"a": rng.normal(size=100), "sex": rng.integers(2, size=100)})
    y = np.where(X["a"] > X["a"].nlargest(4).iloc[-1], "Huntington's", "well")
    model = LogisticRegression(C=100).fit(X, y)
    page = report(model, X, y, by="sex", against=model, baseline=(X, y), include_rows=False)
    assert "Huntington" not in page.html and f"right on {model.score(X, y):.1%}" in page.summary[0]
    flipped = np.mean(model.predict(X.assign(sex=1 - X["sex"])) != model.predict(X))
    assert f"flips the decision for {flipped:.1%}" in page.html and not page.problems


@pytest.mark.parametrize("min_rows", [1, 5])
@given(st.lists(st.integers(-300, 300) | st.none(), min_size=1, max_size=80), st.integers(1, 10))
def test_a_range_holds_just_the_rows_that_its_name_says(min_rows, cells, count):
    values = np.array(cells, float)
    places, names = Disclosure(min_rows).ranges(Column.of_values(values), count)
    for place in set(places):
        name = names[place]
        ends = list(map(float, re.findall(r"-?[\d.]+", name)))
        inside = np.isnan(values) if name in ("missing", "rare values") else ~np.isnan(values)
        if ends and not name.startswith("up to"):
            inside &= values > ends[0] if name.startswith("above") else values >= ends[0]
        if ends and ("to" in name or name[-1].isdigit() > name.startswith("above")):
            inside &= values <= ends[-1]
        assert (inside == (places == place)).all(), name
        assert not any(0 < (values == end).sum() < min_rows for end in ends)


def test_ages_that_few_rows_have_are_cut_between_them():
    places, names = Disclosure(5).ranges(Column.of_values(np.arange(20, 60).repeat(2)), 4)
    assert all(name.endswith(".5") for name in names[:4]) and np.abs(np.bincount(places) - 20).max() <= 4


def test_a_value_that_the_model_has_learnt_by_heart_is_rounded():
    X = pd.DataFrame({"a": np.arange(100.0)})
    y = np.where(X["a"] < 50, 48_213.57, 91_777.25)
    model = DecisionTreeRegressor().fit(X[49:51], y[49:51])
    page = report(model, X, y + rng.normal(0, 999, 100), by="a", baseline=X[:55], include_rows=False)
    assert not re.search(r"48,?21|91,?77", page.html.partition("<script>")[0]) and "48,200" in page.html


def cohort_page(small, **options):
    X = pd.DataFrame({"x": np.linspace(-2, 2, 200)})
    y = X["x"] + np.resize([-1, 0, 1], 200) > 0
    teams = np.repeat(["board", "sales", "staff"], [small, 50, 150 - small])
    return report(LogisticRegression().fit(X, y), X, y, by=teams, **options).html.partition("<script")[0]


@pytest.mark.parametrize("include_rows", [True, False])
def test_the_rows_of_a_cohort_that_is_left_out_are_counted(include_rows):
    assert "They hold 8 of the rows." in cohort_page(8, include_rows=include_rows)


def test_too_few_rows_to_leave_out_join_the_smallest_cohort():
    lines = re.findall(r">(sales|staff|all others)</t.><td[^>]*>(\d+)<", cohort_page(3, include_rows=False))
    assert lines == [("staff", "147"), ("all others", "53")]


@pytest.mark.parametrize(("others", "drawn"), [(["no"], set()), (["low", "top"], {"low", "top"})])
def test_a_rare_class_has_no_curve(others, drawn):
    X = pd.DataFrame({"x": np.linspace(-2, 2, 200).round(1)})
    y = np.repeat([*others, "zoster"], [196 // len(others)] * len(others) + [4])
    page = report(LogisticRegression().fit(X, y), X, y, include_rows=False)
    effects = [chart for chart in data_of(page)["charts"] if "The effect" in chart["layout"]["title"]["text"]]
    assert set(re.findall(r"'(no|low|top|rare class 1)'", str([chart["data"] for chart in effects]))) >= drawn
    assert bool(effects) == bool(drawn) and "rare class" not in str(effects)
