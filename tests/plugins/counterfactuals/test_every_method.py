"""What holds for all the counterfactual methods on tables."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import pellucid
from loans import BANK, LOANS, REFUSED, score
from pellucid import OptionError
from support.helpers import Spy, drawn_texts, method

SEARCHES = ["counterfactual", "cem", "counterfactual-proto", "recourse"]
every = pytest.mark.parametrize("name", [*SEARCHES, "counterfactual-rl"])
searches = pytest.mark.parametrize("name", SEARCHES)
rng = np.random.default_rng(1)


@functools.cache
def fitted(name):
    return method(name, BANK, **{"max_steps": 600} if name.endswith("rl") else {}).fit(LOANS)


def pairs(result):
    """The originals that have an answer, and the best answer of each."""
    return (
        pd.concat([getattr(row, field)[:1] for row in result if row.found], ignore_index=True)
        for field in ("original", "instances")
    )


@every
def test_answers_are_valid_real_rows_with_no_needless_change(name):
    result = fitted(name).explain(REFUSED, target="grant", stability=0)
    before, after = pairs(result)
    assert result.found.all() and (score(after) > 0).all() and (after.dtypes == LOANS.dtypes).all()
    pd.testing.assert_frame_equal(before, REFUSED.reset_index(drop=True))
    assert_allclose([row.probabilities[0] for row in result], 1 / (1 + np.exp(-score(after))))
    for column in LOANS:
        changed = before[column] != after[column]
        assert (score(after.assign(**{column: before[column]}))[changed] < 1e-4).all()
        assert changed.tolist() == [column in [change.feature for change in row.changes[0]] for row in result]
    for column in ("age", "income", "debt"):
        assert after[column].between(LOANS[column].min(), LOANS[column].max()).all()


@every
def test_constraints_are_kept(name):
    wishes = {"frozen": ["income", "owner"], "increase": ["age", "grade"], "decrease": "debt", "max_change": {"age": 5}}
    result = fitted(name).explain(REFUSED, "grant", ranges={"town": ["Ely", "Bath"], "debt": (0.1, 0.7)}, **wishes)
    before, after = pairs(result)
    assert result.found.sum() >= 3 and (score(after) > 0).all()
    assert (after[["income", "owner"]] == before[["income", "owner"]]).all(axis=None)
    assert (after["age"] - before["age"]).between(0, 5).all() and (after["grade"] >= before["grade"]).all()
    assert (after["debt"] <= before["debt"]).all() and after["debt"].between(0.1, 0.7).all()
    assert "York" not in set(after["town"])


@every
def test_a_rule_binds_and_one_that_rejects_everything_says_so(name):
    def modest(new, old):
        return new["income"] <= 1.1 * old["income"]

    before, after = pairs(result := fitted(name).explain(REFUSED, rule=modest))
    assert result.found.mean() > 0.6 and modest(after, before).all()
    result = fitted(name).explain(REFUSED[:2], rule=lambda rows: np.zeros(len(rows), bool))
    assert not result.found.any() and "rule rejected" in result[0].reason and result[0].instances.shape == (0, 6)


@every
def test_rows_that_need_nothing_or_can_do_nothing_say_so(name):
    granted = LOANS[score(LOANS) > 0][:1]
    rows = pd.concat([granted, REFUSED[:1].assign(age=69, income=9000.0), REFUSED[:1].assign(age=20)])
    result = fitted(name).explain(rows, "grant", increase="age", ranges={"age": (18, 68)})
    assert result.found.tolist() == [True, False, True] and "already has the target" in result[0].reason
    pd.testing.assert_frame_equal(result[0].instances, granted.reset_index(drop=True))
    assert "No value of 'age'" in result[1].reason
    assert "nothing that may change" in fitted(name).explain(REFUSED[:1], frozen=list(LOANS))[0].reason


@every
def test_a_gap_and_an_unseen_category_in_the_query(name):
    row = REFUSED[:1].assign(debt=np.float32("nan"), town="Hull")
    before, after = pairs(fitted(name).explain(row, "grant"))
    assert score(after) > 0 and before["debt"].isna().all() and before["town"][0] == "Hull"


@every
def test_a_wanted_probability(name):
    result = fitted(name).explain(REFUSED, "grant", probability=0.6)
    assert result.found.mean() > 0.8 and (score(list(pairs(result))[1]) >= np.log(1.5)).all()


@every
def test_the_result_prints_plots_and_is_saved_whole(name, tmp_path):
    (result := fitted(name).explain(REFUSED[:3])).save(tmp_path / "r")
    loaded, change = pellucid.load(tmp_path / "r"), result[0].changes[0][0]
    pd.testing.assert_frame_equal(loaded[0].instances, result[0].instances)
    assert str(loaded) == str(result) and f"{change.feature} were" in str(loaded[0])
    frame = loaded.to_frame()
    assert len(frame) == sum(len(row.changes[0]) for row in result) and (frame["from"] != frame["to"]).all()
    assert str(change) in drawn_texts(loaded.plot())


@every
def test_a_saved_explainer_answers_alike_in_any_column_order(name, tmp_path):
    fitted(name).save(tmp_path / "e")
    _, expected = pairs(fitted(name).explain(REFUSED))
    _, after = pairs(pellucid.load(tmp_path / "e", BANK).explain(REFUSED[LOANS.columns[::-1]]))
    pd.testing.assert_frame_equal(after, expected[LOANS.columns[::-1]])


@every
@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ({"target": "Grant"}, "Did you mean 'grant'"),
        ({"target": 1}, "not a class"),
        ({"frozen": ["agee"]}, "no feature 'agee'"),
        ({"increase": ["age"], "decrease": [0]}, "contradict"),
        ({"frozen": ["age"], "ranges": {"age": (1, 2)}}, "contradict"),
        ({"ranges": {"age": (5, 2)}}, "contradicts"),
        ({"ranges": {"town": ["Hul"]}}, "no category 'Hul'"),
        ({"increase": ["town"]}, "no order"),
        ({"rule": lambda rows: True}, "one boolean for each"),
    ],
)
def test_bad_requests(name, wishes, message):
    with pytest.raises(OptionError, match=message):
        fitted(name).explain(REFUSED, **wishes)


@searches
def test_a_range_binds_even_a_row_that_has_its_target(name):
    result = fitted(name).explain(LOANS[score(LOANS) > 2][:2].assign(age=60), "grant", ranges={"age": (20, 55.5)})
    assert [row.instances["age"][0] for row in result] == [55, 55]


@searches
def test_rounding_never_crosses_back_over_the_boundary(name):
    data = rng.random((500, 2)).round(2)
    model = pellucid.adapt(lambda x: 30 * (x[:, 0] - 0.5004), returns="logits")
    result = (
        method(name, model, **{"uninformative": 0.45} if name == "cem" else {})
        .fit(data)
        .explain(np.array([[0.45, 0.3]]), stability=0)
    )
    ((a, b),) = result[0].instances
    assert 0.5004 < a <= 0.51 and b == 0.3


@searches
def test_regression_keeps_the_query_and_the_predictions_exact(name):
    data, rows = rng.normal(100, 2, (300, 4)), np.array([[101.337, 101, 101, 101]])

    def model(x):
        return 3e-5 * x[:, 1]

    (row,) = method(name, model, frozen=[0, 2, 3], stability=0).fit(data).explain(rows, (0.00306, 0.00307))
    assert (row.original == rows).all() and (row.instances[0, [0, 2, 3]] == rows[0, [0, 2, 3]]).all()
    assert row.predictions == model(row.instances) and 0.00306 <= row.predictions[0] < 0.003061
    assert row.original_prediction == model(rows)[0]


@searches
def test_an_unreachable_range_costs_the_other_rows_nothing(name):
    data = rng.normal(size=(300, 2))
    explainer = method(name, lambda x: 5 * np.tanh(x.sum(axis=1))).fit(data)
    result = explainer.explain(np.full((2, 2), 0.2), [(10, 20), (3, 4)])
    assert result.found.tolist() == [False, True] and result[0].reason and result.info.rows < 30_000
    assert_allclose(result[1].instances, explainer.explain(np.full((1, 2), 0.2), (3, 4))[0].instances)


@searches
def test_coded_and_boolean_categories_keep_their_dtypes(name):
    data = pd.DataFrame(
        {
            "code": rng.choice([10, 20, 70, 70], 300).astype("int16"),
            "flag": rng.random(300) < 0.5,
            "n": rng.integers(9, size=300),
        }
    )
    spy = Spy(lambda f: 3.0 * (f["code"] == 70) + f["flag"] + 0.2 * f["n"] - 4.5)
    explainer = method(name, pellucid.adapt(spy, returns="logits")).fit(data, categorical=["code"])
    (row,) = explainer.explain(data[:1].assign(code=np.int16(10), flag=False, n=8), 1, frozen=["flag"])
    assert row.found and (row.instances.dtypes == data.dtypes).all() and row.instances["code"][0] == 70
    assert all(
        b["code"].dtype == "int16" and b["flag"].dtype == bool and set(b["code"]) <= {10, 20, 70} for b in spy.batches
    )


@searches
def test_polars_with_dates(name, tmp_path):
    data = pl.DataFrame(
        {"day": np.datetime64("2024-01-01") + rng.integers(300, size=200), "kind": rng.choice(["a", "b"], 200)}
    )
    data = data.cast({"kind": pl.Enum(["a", "b"])})
    model = pellucid.adapt(lambda f: (f["day"].dt.ordinal_day().to_numpy() - 250.5) / 20, returns="logits")
    query = data.filter(pl.col("day").dt.ordinal_day().is_between(200, 240))[:1]
    method(name, model, stability=0).fit(data).explain(query).save(tmp_path / "r")
    (row,) = pellucid.load(tmp_path / "r")
    assert row.instances.schema == data.schema and str(row.changes[0][0].new) == "2024-09-07"


@searches
def test_many_classes_a_set_of_them_and_one_for_each_row(name):
    data = rng.normal(size=(400, 4))
    model = pellucid.adapt(lambda x: 3 * x, returns="logits", classes=[3, 2, 1, 0])
    explainer, rows = method(name, model).fit(data), np.array([[1, 0.9, 0.5, 0.3]] * 2)
    assert [row.predictions[0] for row in explainer.explain(rows, [0, 1])] == [0, 1]
    assert explainer.explain(rows, {0, 1})[0].predictions == [1] and explainer.explain(rows)[0].instances.argmax() == 1


def test_a_request_never_loosens_the_explainers_constraints():
    explainer = method(
        "recourse", BANK, ranges={"age": (18, 50), "town": ["Ely", "York"]}, max_change={"income": 10}
    ).fit(LOANS)
    wider = {"ranges": {"age": (30, np.inf), "town": ["Ely", "Bath"]}, "max_change": {"income": 10**6}}
    before, after = pairs(explainer.explain(REFUSED, **wider))
    assert after["age"].between(30, 50).all() and set(after["town"]) == {"Ely"}
    assert (after["income"] - before["income"]).abs().max() <= 10
    assert not explainer.explain(REFUSED[:1].assign(age=60), frozen=["age"]).found[0]


@searches
def test_a_rule_that_the_row_itself_breaks(name):
    _, after = pairs(
        result := fitted(name).explain(REFUSED[:4].assign(age=50), rule=lambda new: (new["age"] >= 60) * 1.0)
    )
    assert result.found.all() and (after["age"] >= 60).all() and (score(after) > 0).all()


@searches
def test_a_narrow_range(name):
    data = rng.normal(size=(300, 3))
    result = method(name, lambda x: 1e4 * x @ [3, 2, 1]).fit(data).explain(0.3 * data[:10], (30_000, 30_020))
    assert result.found.all() and all(30_000 <= 1e4 * row.instances[0] @ [3, 2, 1] <= 30_020 for row in result)


@searches
def test_count_gives_answers_in_different_columns(name):
    model = pellucid.adapt(lambda x: x @ [3, 2, 1.5] - 2, returns="logits")
    (row,) = method(name, model, count=3).fit(rng.normal(size=(300, 3))).explain(np.full((1, 3), 0.2))
    assert len({frozenset(change.feature for change in answer) for answer in row.changes}) == 3


@every
def test_a_missing_column_is_refused(name):
    with pytest.raises(pellucid.DataError, match="income"):
        fitted(name).explain(REFUSED.drop(columns="income"))


def test_a_dict_becomes_a_row_of_polars_after_a_fit_on_polars(tmp_path):
    table = pl.DataFrame({"a": np.arange(40), "b": np.arange(40) % 3})
    model = pellucid.adapt(lambda rows: rows.select(pl.col("a") > 20).to_series().to_numpy(), returns="labels")
    method("recourse", model, stability=0).fit(table).save(tmp_path / "explainer")
    (row,) = pellucid.load(tmp_path / "explainer", model).explain(table.row(5, named=True))
    assert row.instances.rows() == [(21, 2)]


@pytest.mark.parametrize("name", ["counterfactual", "cem"])
def test_a_method_that_takes_no_trees_has_no_option_to_prove(name, tmp_path):
    with pytest.raises(OptionError, match="no option 'prove'"):
        method(name, BANK, prove=1)
    with pytest.raises(OptionError, match="not 'prove'"):
        fitted(name).explain(REFUSED, prove=1)
    fitted(name).save(tmp_path / "explainer")
    kind, content = pellucid.toolkit.read_file(tmp_path / "explainer")
    content["options"]["prove"] = 0  # As in the files of version 0.1.
    pellucid.toolkit.write_file(tmp_path / "explainer", kind, content)
    assert pellucid.load(tmp_path / "explainer", BANK).explain(REFUSED[:1]).found.all()


@pytest.mark.parametrize("option", ["probability", "count", "stability", "models", "prove"])
def test_pertinent_positives_take_no_request_about_another_outcome(option):
    with pytest.raises(OptionError, match=f"'margin', not '{option}'"):
        fitted("pertinent-positive").explain(REFUSED, **{option: 1})


def test_images_have_no_categories():
    model = pellucid.adapt(lambda images: images.sum(axis=2), returns="logits")
    with pytest.raises(OptionError, match="no columns for categorical"):
        method("counterfactual", model).explain(rng.random((2, 4, 4)), categorical=[0])
