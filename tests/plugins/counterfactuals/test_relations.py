"""Answers keep to how the columns hang together."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given, settings, strategies as st
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import pellucid
from customers import CUSTOMERS, LEAVING, SHOP, answers, is_possible, score
from pellucid import OptionError
from support.helpers import method

METHODS = {"recourse": {}, "counterfactual": {}, "cem": {}, "counterfactual-proto": {}}
METHODS["counterfactual-rl"] = {"max_steps": 400}


def relations_of(X, **options):
    return list(method("recourse", lambda rows: np.zeros(len(rows)), **options).fit(X).relations)


def numbers(seed=0, count=500):
    rng = np.random.default_rng(seed)
    columns = {"a": rng.integers(1, 900, count), "b": rng.integers(5, 90, count), "n": rng.poisson(2, count)}
    return pd.DataFrame(columns | {"c": rng.uniform(1.5, 2, count).round(2), "z": rng.normal(size=count)})


@pytest.mark.parametrize("name", METHODS)
def test_every_method_gives_possible_rows(name):
    explainer = method(name, SHOP, frozen="sex", count=2, **METHODS[name]).fit(CUSTOMERS)
    result = explainer.explain(LEAVING)
    after = answers(result)
    assert result.found.all()
    assert is_possible(after).all() and (score(after) > 0).all()
    assert (after.dtypes == CUSTOMERS.dtypes).all()


def test_without_relations_the_same_model_gets_impossible_rows():
    explainer = method("recourse", SHOP, frozen="sex", relations=False).fit(CUSTOMERS)
    result = explainer.explain(LEAVING)
    possible = is_possible(answers(result))
    assert not possible.all() and not list(explainer.relations)
    assert not np.array([row.plausibility[0] for row in result])[~possible].any()


def test_the_relations_in_words():
    assert set(relations_of(CUSTOMERS)) == {
        "Contract is one category, in 3 one-hot columns: 'monthly', 'one year', 'two years'",
        "degree and years determine each other",
        "burden = debt / income",
        "role = wife implies sex = female",
        "role = husband implies sex = male",
        "streaming = True implies internet = True",
    }
    assert not any(
        "Contract" in line or "burden" in line for line in relations_of(CUSTOMERS, unlinked=["Contract", "debt"])
    )


@pytest.mark.parametrize("dtype", [bool, "uint8", "float32", "category", "boolean", object])
@pytest.mark.parametrize("drop_first", [False, True])
def test_a_one_hot_group_acts_and_reads_as_one_category(dtype, drop_first):
    plans = np.random.default_rng(0).choice(["a", "b", "c", "d"], 200)
    X = pd.get_dummies(plans, prefix="plan", drop_first=drop_first, dtype=int).astype(dtype)
    model = pellucid.adapt(lambda rows: 4.0 * rows["plan_d"].astype(float) - 2, returns="logits")
    (row,) = method("recourse", model, count=3).fit(X).explain(X[plans == "b"][:1])
    assert str(row.changes) == "((plan: b → d,),)" and row.distances.tolist() == [1]
    assert row.instances.astype(int).sum(axis=1).tolist() == [1] and (row.instances.dtypes == X.dtypes).all()


def test_standardised_dummies_without_names_through_a_network():
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(3)[rng.integers(3, size=300)], rng.normal(size=300), np.eye(2)[rng.integers(2, size=300)]]
    X = ((X - X.mean(axis=0)) / X.std(axis=0)).astype("float32")
    layer = torch.nn.Linear(6, 1)
    layer.weight.data, layer.bias.data = torch.tensor([[-2.0, 0, 1, 0.3, 0, 0.5]]), torch.zeros(1)
    for name in ("counterfactual", "recourse"):
        result = method(name, pellucid.adapt(layer, returns="logits")).fit(X).explain(X[:10])
        after = np.vstack([row.instances for row in result])
        assert result.found.all() and {*map(tuple, after[:, [0, 1, 2, 4, 5]])} <= {*map(tuple, X[:, [0, 1, 2, 4, 5]])}


def test_constraints_name_a_group_or_one_of_its_columns():
    explainer = method("recourse", SHOP, count=3).fit(CUSTOMERS)
    monthly = LEAVING[LEAVING["Contract_monthly"]]
    assert answers(explainer.explain(monthly, frozen=["Contract"]))["Contract_monthly"].all()
    assert not answers(explainer.explain(monthly, frozen=["Contract_two years"]))["Contract_two years"].any()
    assert answers(explainer.explain(monthly, ranges={"Contract": ["one year"]}))["Contract_one year"].all()
    for row in explainer.explain(LEAVING, decrease=["years"], max_change={"burden": 0.1}):
        assert (row.instances["years"] <= row.original["years"][0]).all() and is_possible(row.instances).all()
        assert ((row.instances["burden"] - row.original["burden"][0]).abs() <= 0.1).all()


def test_what_follows_costs_nothing_and_is_told_apart():
    free = ["debt", "burden"]
    explainer = method("recourse", SHOP, frozen=[name for name in CUSTOMERS if name not in free]).fit(CUSTOMERS)
    row = next(row for row in explainer.explain(LEAVING) if row.found)
    debt, burden = row.changes[0]
    assert (debt.follows, burden.follows, burden.size) == (False, True, 0) and "which makes burden" in row.sentence()
    assert row.distances[0] == pytest.approx((debt.old - debt.new) / CUSTOMERS["debt"].std(ddof=0))


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        (lambda t: t.a + t.b + 1, "a + b + 1"),
        (lambda t: t.a - 12 * t.b, "a - 12 * b"),
        (lambda t: t.b * t.c, "b * c"),
        (lambda t: (100 * t.b / t.a).round(1), "100 * b / a"),
        (lambda t: (t.b / t.c**2).round(1), "b / c ** 2"),
        (lambda t: t.a / (t.n + 1), "a / (n + 1)"),
        (lambda t: (t.a + t.n) / t.b, "(a + n) / b"),
        (lambda t: t.a / (t.a + t.b), "a / (a + b)"),
        (lambda t: t.a + t.b / 12, "a + 0.0833333 * b"),
        (lambda t: np.log1p(t.a), "log(a + 1)"),
        (lambda t: (1.8 * t.z + 32).astype("float32"), "1.8 * z + 32"),
    ],
)
def test_simple_arithmetic_is_found_and_computed_again(formula, text):
    X = numbers().assign(made=formula)
    assert relations_of(X) == [f"made = {text}"]
    middle = X["made"].median()
    model = pellucid.adapt(lambda rows: (rows["made"] - middle) / X["made"].std(), returns="logits")
    after = answers(method("recourse", model).fit(X).explain(X[:6]))
    assert len(after) == 6
    np.testing.assert_allclose(
        after["made"], formula(after), rtol=1e-6, atol=0.1 * ("round" in formula.__code__.co_names)
    )


def test_a_formula_survives_gaps_and_a_few_typing_errors():
    X = numbers().assign(made=lambda t: t.a / t.b).astype({"a": float})
    X.loc[:2, "made"] *= 10
    X.loc[10:60, ["a", "made"]] = np.nan
    assert "made = a / b" in relations_of(X)


def test_bands_follow_their_number():
    X = numbers().assign(band=lambda t: pd.cut(t.b, [0, 30, 60, 99], labels=["low", "mid", "top"]))
    for table, is_top in ((X, lambda t: t["band"] == "top"), (pd.get_dummies(X), lambda t: t["band_top"])):
        model = pellucid.adapt(lambda rows, is_top=is_top: is_top(rows).to_numpy(), returns="labels")
        (row,) = method("recourse", model, stability=0).fit(table).explain(table[table["b"] < 30][:1])
        assert [(change.feature, change.new) for change in row.changes[0]] == [("b", 61), ("band", "top")]


def test_a_town_brings_its_country_even_if_it_is_small():
    towns = np.random.default_rng(0).integers(100, size=400)
    X = pd.DataFrame({"town": [f"t{town}" for town in towns], "country": np.array(list("ABCD"))[towns % 4]})
    model = pellucid.adapt(lambda rows: rows["country"].to_numpy() == "A", returns="labels")
    after = answers(method("recourse", model).fit(X).explain(X[X["country"] != "A"][:5]))
    assert len(after) == 5 and (after["town"].str[1:].astype(int) % 4 == 0).all()


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([25, 100, 2000]), st.booleans())
def test_independent_columns_have_no_relation(seed, count, oversampled):
    rng = np.random.default_rng(seed)
    flags = {f"is_{i}": rng.random(count) < share for i, share in enumerate([0.01, 0.02, 0.05, 0.5, 0.9])}
    kinds = {f"kind{levels}": rng.zipf(2, count).clip(max=levels).astype(str) for levels in (3, 10, 50)}
    X = numbers(seed + 1, count).assign(**flags, **kinds, gain=rng.exponential(size=count) * (rng.random(count) < 0.2))
    assert relations_of(X.sample(10 * count, replace=True, random_state=0) if oversampled and count > 100 else X) == []


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_closely_correlated_measurements_are_no_formula(load):
    assert relations_of(load(as_frame=True).data) == []


def test_a_row_that_breaks_a_relation_is_not_forced_to_mend_it():
    broken = LEAVING[:1].assign(years=7, burden=0.77, sex="male", role="wife", Contract_monthly=True, streaming=False)
    broken["Contract_one year"] = True
    model = pellucid.adapt(lambda rows: 4.0 * rows["streaming"] - 2, returns="logits")
    for name in ("recourse", "counterfactual"):
        (row,) = method(name, model).fit(CUSTOMERS).explain(broken.assign(internet=False))
        pd.testing.assert_frame_equal(
            row.instances, broken.assign(internet=True, streaming=True).reset_index(drop=True)
        )


def test_declared_relations_hold_without_any_that_are_learnt(tmp_path):
    def load(rows):
        return np.minimum(rows["debt"] / rows["income"], 1)

    X = CUSTOMERS.assign(burden=load)
    declared = {"derived": {"burden": load}, "linked": [["degree", "years"], ["sex", "role"]]}
    method("recourse", SHOP, relations=False, count=3, **declared).fit(X).save(tmp_path / "explainer")
    explainer = pellucid.load(tmp_path / "explainer", SHOP, derived=declared["derived"])
    after = answers(
        explainer.explain(X.loc[LEAVING.index], frozen=["sex", "internet", "streaming", *X.filter(like="Contract")])
    )
    assert np.allclose(after["burden"], load(after)) and len(list(explainer.relations)) == 3
    assert is_possible(after.assign(burden=after["debt"] / after["income"])).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derived": {"burden": lambda t: t["income"] / t["debt"]}}, r"'burden' disagrees with \d+% of the fitted"),
        ({"derived": {"burden": lambda t: t["nothing"]}}, "function of 'burden' failed"),
        ({"derived": {"burden": lambda t: 1.0}}, "one value for each"),
        ({"derived": {"burden": lambda t: t["debt"] / t["income"]}, "frozen": "burden"}, "both frozen and derived"),
        ({"linked": ["degree", "years"], "frozen": "degree", "increase": "years"}, "contradict the link"),
        ({"ranges": {"degree": ["doctor"], "years": (0, 12)}}, "contradict the link between 'degree', 'years'"),
        ({"linked": [["degree"]]}, "at least two columns"),
        ({"linked": [["degree", "yeras"]]}, "Did you mean 'years'"),
        ({"ranges": {"Contract": ["yearly"]}}, "no category 'yearly'"),
        ({"increase": "Contract"}, "no order"),
    ],
)
def test_bad_relations(options, message):
    with pytest.raises(OptionError, match=message):
        method("recourse", SHOP, **options).fit(CUSTOMERS)


def test_polars_and_another_column_order():
    model = pellucid.adapt(lambda rows: score(pd.DataFrame(rows.to_dict(as_series=False))), returns="logits")
    X = pl.DataFrame(CUSTOMERS.to_dict("list"))
    result = method("recourse", model).fit(X).explain(X[:8].select(X.columns[::-1]))
    after = pd.DataFrame(pl.concat([row.instances for row in result]).to_dict(as_series=False))
    assert result.found.all() and is_possible(after).all()


@pytest.mark.parametrize("name", ["counterfactual", "cem"])
def test_the_many_pairs_of_flattened_pictures_do_not_stop_a_gradient_method(name):
    X, y = load_digits(return_X_y=True)
    model = LogisticRegression(max_iter=300).fit(X / 16, y)
    assert method(name, model).fit(X / 16).explain(X[:8] / 16).found.all()


def test_a_value_that_calls_for_a_gap_brings_it():
    X = numbers().assign(has_loan=lambda t: t.index % 2, rate=lambda t: t.z.where(t.has_loan == 1)).drop(columns="z")
    explainer = method("recourse", DecisionTreeClassifier().fit(X, X["has_loan"]), prove=5).fit(X)
    paid_off, borrowing = explainer.explain(X[1:3])
    assert (
        "has_loan = 0 implies rate = missing" in str(explainer.relations) and "rate were missing" in paid_off.sentence()
    )
    assert np.isnan(paid_off.instances["rate"][0]) and not np.isnan(borrowing.instances["rate"][0])


@pytest.mark.parametrize("fallback", [0.0, np.nan])
def test_a_division_by_zero_gives_what_the_data_has_there(fallback):
    X = numbers().assign(each=lambda t: (t.a / t.n).where(t.n > 0, fallback))
    model = pellucid.adapt(lambda rows: rows["n"].to_numpy() == 0, returns="labels")
    (row,) = method("recourse", model).fit(X).explain(X[X["n"] == 3][:1])
    np.testing.assert_array_equal(row.instances[["n", "each"]], [[0, fallback]])


@pytest.mark.parametrize("name", ["recourse", "counterfactual"])
def test_a_number_with_set_levels_keeps_to_them(name):
    X = numbers().assign(term=lambda t: 12 * (1 + t.index % 5))
    model = pellucid.adapt(lambda rows: rows["term"] - 37.0, returns="logits")
    assert method(name, model).fit(X).explain(X[:1])[0].instances["term"][0] == 48


def test_many_months_of_a_few_people_show_no_pairs():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.choice(list("abcde"), (80, 6)), columns=list("uvwxyz"))
    assert relations_of(people.loc[people.index.repeat(36)].assign(balance=rng.normal(size=2880))) == []


def test_a_learnt_pair_is_named_if_it_is_in_the_way():
    model = pellucid.adapt(lambda rows: (rows["streaming"] & ~rows["internet"]).to_numpy(), returns="labels")
    (row,) = method("recourse", model, budget=2000).fit(CUSTOMERS).explain(CUSTOMERS[:1], True)
    assert row.obstacles == ("relations",)


def test_among_many_rare_flags_only_the_band_is_one(capsys):
    rng = np.random.default_rng(0)
    X = pd.DataFrame((rng.random((3000, 100)) < 0.005) * 1).add_prefix("code")
    X["amount"] = rng.normal(size=len(X))
    X["extreme"] = X["amount"] > 2.5
    assert relations_of(X, progress=True) == ["extreme says in which of 2 ranges amount lies"]
    assert "recourse looks for sums" in capsys.readouterr().err
