"""Results that fit into work: IDs, selections, records, rankings, reasons and comparisons."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pellucid
from pellucid import OptionError
from support.helpers import drawn_texts, method

rng = np.random.default_rng(0)
LONG_NAME = "months since the applicant's most recent late payment on any account"
X = pd.DataFrame(
    {
        "income": rng.integers(10, 90, 300) * 1000,
        LONG_NAME: rng.normal(size=300).round(2),
        "debt": rng.normal(size=300).round(2),
        "housing": rng.choice(["owns", "rents", "lives with parents or other family"], 300),
    },
    index=pd.Index(rng.permutation(300) + 100, name="customer"),
)
SCORE = X["income"] / 30_000 + 2 * X["debt"] * (X["housing"] == "rents") + X[LONG_NAME] / 4


def forest(y):
    encoder = make_column_transformer((OneHotEncoder(), ["housing"]), remainder="passthrough")
    return make_pipeline(encoder, RandomForestClassifier(15, max_depth=6, random_state=0)).fit(X, y)


MODEL = forest(np.where(SCORE > 1.6, "good", "bad"))
THREE_CLASSES = forest(pd.cut(SCORE, [-99, 1, 2, 99], labels=["low", "middle", "high"]).astype(str))
RESULT = method("shap", MODEL).fit(X).explain(X)
BY_ROW = ["shap", "tree-shap", "kernel-shap", "anchor-tabular", "recourse"]


@pytest.mark.parametrize("name", BY_ROW)
def test_ids_survive_selection_frames_records_and_files(name, tmp_path):
    result = method(name, MODEL).fit(X[:60]).explain(X[:4])
    result[[False, True, False, True]].save(tmp_path / "some.pellucid")
    some = pellucid.load(tmp_path / "some.pellucid")
    ids = X.index[[1, 3]].tolist()
    assert some.index.tolist() == ids
    assert [record["id"] for record in json.loads(json.dumps(some.to_records(), allow_nan=False))] == ids
    whole = result.to_frame()
    expected = whole[whole["customer"].isin(ids)].drop(columns="row").reset_index(drop=True)
    pd.testing.assert_frame_equal(some.to_frame().drop(columns="row"), expected, check_dtype=False)


@pytest.mark.parametrize("name", BY_ROW)
def test_one_row_may_be_a_dict_or_a_series(name):
    explainer = method(name, MODEL).fit(X[:60])
    (expected,) = explainer.explain(X[5:6]).to_records()
    assert explainer.explain(X.iloc[5]).to_records() == [expected]
    assert explainer.explain(X.iloc[5].to_dict()).to_records() == [expected | {"id": 0}]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["007", "b", "c"]),
        pd.date_range("2024-03-01", periods=3, tz="Europe/Paris", name="day"),
        pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")], names=["branch", "account"]),
        pd.Index([2**62 + 1, 5, 5], name="id"),
    ],
)
def test_the_frame_joins_back_on_any_index(index, tmp_path):
    rows = X[:3].set_axis(index)
    method("shap", MODEL).explain(rows).save(tmp_path / "rows.pellucid")
    frame = pellucid.load(tmp_path / "rows.pellucid").to_frame(wide=True)
    expected = rows.reset_index().iloc[:, : index.nlevels]
    assert frame[expected.columns].to_numpy().tolist() == expected.to_numpy().tolist()


def test_a_mask_that_is_a_series_is_matched_by_its_index():
    rents = X["housing"] == "rents"
    assert_array_equal(RESULT[rents.sort_index()].index, X.index[rents])
    with pytest.raises(OptionError, match="index of the mask"):
        RESULT[rents.reset_index(drop=True)]
    with pytest.raises(OptionError, match="each of the 300 rows"):
        RESULT[np.ones(5, bool)]


@given(st.slices(300))
def test_a_slice_selects_as_it_does_in_an_array(part):
    assert_array_equal(RESULT[part].values, RESULT.values[part])
    assert_array_equal(RESULT[part].index, X.index[part])


def test_frames_hold_each_features_value_and_its_credit():
    long = RESULT.to_frame().query("feature == 'housing'").set_index("customer")
    assert long["feature_value"].to_dict() == X["housing"].to_dict()
    wide = RESULT.to_frame(wide=True)
    assert_allclose(wide["housing"], long["value"])
    assert_allclose(wide["base_value"] + wide[X.columns].sum(axis=1), MODEL.predict_proba(X)[:, 1], atol=1e-9)


def test_importance_is_the_mean_size_overall_and_in_each_cohort():
    sizes = pd.DataFrame(np.abs(RESULT.values[..., 0]), X.index, X.columns)
    assert_allclose(RESULT.importance().values[:, 0], sizes.mean())
    expected = sizes.groupby(X["housing"]).mean()
    for by in ("housing", X["housing"].sort_index(), X["housing"].tolist()):
        by_housing = RESULT.importance(by)
        assert_allclose(by_housing.values.T, expected.loc[list(by_housing.output_names)])
    assert len(RESULT.importance("income").output_names) == 4
    assert str(RESULT).splitlines()[2].startswith(sizes.mean().idxmax())


def test_reasons_are_the_strongest_values_that_point_the_right_way():
    wording = {"income": "Income of {value:,}", "housing": str.upper}
    reasons = RESULT.reasons(2, "bad", wording=wording)
    towards_bad = pd.DataFrame(-RESULT.values[..., 0], X.index, X.columns)
    for customer, values in towards_bad.iterrows():
        assert reasons.loc[reasons["customer"] == customer, "feature"].tolist() == [
            *values[values > 0].nlargest(2).index
        ]
    by_feature = {name: lines.set_index("customer")["reason"] for name, lines in reasons.groupby("feature")}
    assert (by_feature["income"] == X["income"].map("Income of {:,}".format)[by_feature["income"].index]).all()
    assert (by_feature["housing"] == X["housing"].str.upper()[by_feature["housing"].index]).all()
    assert RESULT.reasons(2, "good", against=True)["feature"].equals(reasons["feature"])
    with pytest.raises(OptionError, match="Did you mean 'income'"):
        RESULT.reasons(wording={"incme": "low"})
    with pytest.raises(OptionError, match="no outcome 'ugly'"):
        RESULT.reasons(outcome="ugly")


def test_a_comparison_finds_a_drift_and_seldom_one_that_is_not_there():
    rows = rng.normal(size=(50, 3))
    explainer = method("shap", LinearRegression().fit(rows, rows @ [1, 2, 3])).fit(rows)
    held = []
    for _ in range(100):
        before, after = (explainer.explain(rng.normal(mean, size=(150, 3))) for mean in (0, [0.5, 0, 0]))
        comparison = before.compare(after)
        held.append(np.abs(comparison.shift[:, 0] - [0.5, 0, 0]) <= comparison.mean_margins[:, 0])
        held.append(np.abs(comparison.difference[[1, 2, 2], 0]) <= comparison.size_margins[[1, 2, 2], 0])
    assert not comparison.paired
    assert 0.92 < np.mean(held) < 0.98


def test_results_that_cannot_be_compared_say_why():
    assert RESULT.compare(RESULT).paired
    with pytest.raises(OptionError, match="different outputs"):
        RESULT.compare(method("shap", THREE_CLASSES).explain(X))
    with pytest.raises(OptionError, match="different features"):
        RESULT.compare(method("shap", MODEL, groups=[["income", "debt"]]).explain(X))
    with pytest.raises(OptionError, match="different scales"):
        RESULT.compare(method("shap", lambda rows: rows["debt"]).fit(X[:5]).explain(X[:5]))


def explained(name, rows, **arguments):
    return method(name, MODEL).fit(X).explain(rows, **arguments)


PLOTS = {
    "waterfall": lambda **where: RESULT.plot([0], **where),
    "bars": lambda **where: RESULT.plot([0, 1], kind="bars", **where),
    "beeswarm": lambda **where: RESULT.plot(**where),
    "cohorts": lambda **where: RESULT.plot(by="housing", **where),
    "dependence": lambda **where: RESULT.plot(feature=LONG_NAME, color="housing", **where),
    "dependence on a category": lambda **where: RESULT.plot(feature="housing", color=LONG_NAME, **where),
    "classes": lambda **where: method("shap", THREE_CLASSES).explain(X).plot(**where),
    "pairs": lambda **where: method("tree-shap", MODEL, interactions=True).explain(X).plot("interactions", **where),
    "comparison": lambda **where: RESULT[:150].compare(RESULT[150:]).plot(**where),
    "effects": lambda **where: explained("ale", X).plot(**where),
    "lines": lambda **where: explained("partial-dependence", X, features=[("debt", "housing")]).plot(**where),
    "importance": lambda **where: explained("pd-variance", X).plot(**where),
    "anchors": lambda **where: explained("anchor-tabular", X[:2]).plot(**where),
    "recourse": lambda **where: explained("recourse", X[:2]).plot(**where),
}


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_cuts_no_label_off_and_takes_the_users_axes(name):
    figure = PLOTS[name]()
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert (drawn.min > -0.02).all() and (drawn.max < figure.get_size_inches() + 0.02).all()

    own, (left, right) = plt.subplots(1, 2)
    figures = plt.get_fignums()
    assert PLOTS[name](ax=right) is own
    assert plt.get_fignums() == figures
    assert not left.has_data()
    assert any(ax.has_data() or ax.tables or ax.texts for ax in own.axes)


def test_dependence_is_coloured_by_the_feature_that_interacts():
    assert "owns" in drawn_texts(RESULT.plot(feature="debt"))
    assert "owns" not in drawn_texts(RESULT.plot(feature="debt", color=False))


def test_with_many_classes_a_row_shows_its_own_class_and_importance_all():
    result = method("shap", THREE_CLASSES).explain(X)
    for row, label in enumerate(THREE_CLASSES.predict(X[:6])):
        assert any(f"probability of {label}" in text for text in drawn_texts(result.plot([row])))
    assert {"low", "middle", "high"} <= set(drawn_texts(result.plot("importance")))


def test_a_number_against_a_category_is_a_line_for_each():
    (ax,) = PLOTS["lines"]().axes
    assert len(ax.get_legend().get_texts()) == 3


def test_rows_in_another_order_are_still_compared_in_pairs():
    comparison = RESULT.compare(RESULT[::-1])
    assert comparison.paired
    assert not comparison.mean_margins.any()


def test_periods_stay_periods(tmp_path):
    months = pd.period_range("2024-01", periods=3, freq="M", name="month")
    method("shap", MODEL).explain(X[:3].set_axis(months)).save(tmp_path / "months.pellucid")
    result = pellucid.load(tmp_path / "months.pellucid")
    assert len(result.reasons(1).merge(months.to_frame(index=False), on="month")) == len(result.reasons(1)) > 0
    assert result.to_records()[0]["id"] == "2024-01"


def test_dates_are_dates_in_reasons_cohorts_and_plots():
    dated = X[["debt"]].assign(opened=pd.date_range("2020-01-01", periods=300))
    result = method("shap", lambda rows: rows["opened"].dt.dayofyear * rows["debt"].abs()).fit(dated[:9]).explain(dated)
    assert "opened = 2020-10-26" in result.reasons(2)["reason"].tolist()
    assert "Oct 2020" in result.reasons(2, wording={"opened": "{value:%b %Y}"})["reason"].tolist()
    assert result.importance("opened").output_names[0] == "2020-01-01 to 2020-03-15"
    assert "early" in drawn_texts(result.plot(feature="debt", color="opened"))
    assert "Mar" in drawn_texts(result.plot(feature="opened"))


def test_a_group_has_no_value_to_show():
    result = method("shap", MODEL, groups={"money": ["income", "debt"]}).explain(X[:9])
    assert "money" in result.reasons()["reason"].tolist()
    with pytest.raises(OptionError, match="no one value"):
        result.reasons(wording={"money": "Money: {value}"})
    with pytest.raises(OptionError, match="group of columns"):
        result.plot(feature="money")


def test_a_dict_becomes_a_row_of_polars_after_a_fit_on_polars(tmp_path):
    table = pl.from_pandas(X).with_columns(pl.col("housing").cast(pl.Categorical))

    def score(rows):
        return rows.select(pl.col("income") * (pl.col("housing") == "rents")).to_numpy()

    method("shap", score).fit(table[:9]).save(tmp_path / "shap.pellucid")
    explainer = pellucid.load(tmp_path / "shap.pellucid", score)
    assert_allclose(explainer.explain(table.row(20, named=True)).values, explainer.explain(table[20:21]).values)
