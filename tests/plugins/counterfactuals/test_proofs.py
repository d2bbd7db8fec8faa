"""What cannot be done: the constraint that is in the way, and proofs against exhaustive search."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings, strategies as st
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import pellucid
from loans import BANK
from pellucid import ModelError
from support.helpers import method

VALUES = {"a": range(6), "b": range(6), "c": range(6), "d": range(4), "kind": list("uvw")}
EVERY_ROW = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
MODELS = {
    "forest": lambda: RandomForestClassifier(6, max_depth=5, random_state=0),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=12, num_leaves=8, n_jobs=1, verbose=-1),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1),
    "regression": lambda: GradientBoostingRegressor(n_estimators=15, learning_rate=0.3, random_state=0),
}


def fewest_columns(rows, is_answer, row):
    return int((rows[is_answer] != row).sum(axis=1).min()) if is_answer.any() else None


@pytest.mark.parametrize("kind", MODELS)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), classes=st.sampled_from([2, 3]))
def test_proofs_agree_with_exhaustive_search(kind, seed, classes):
    rng = np.random.default_rng(seed)
    X = EVERY_ROW.sample(500, random_state=seed)
    merit = X[list("abcd")] @ rng.normal(size=4) + 2 * (X["kind"] == "v") + rng.normal(size=len(X))
    cuts = merit.quantile([0.8] if classes == 2 else [0.4, 0.8])
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    model = make_pipeline(encoder, MODELS[kind]()).fit(X, merit if kind == "regression" else np.digitize(merit, cuts))
    target = (cuts.max(), None) if kind == "regression" else classes - 1
    meets = model.predict(EVERY_ROW) >= (cuts.max() if kind == "regression" else target)
    # So small a budget leaves the proof something to correct.
    explainer = method("recourse", model, frozen="a", increase="b", stability=0, prove=60, budget=100, max_columns=2)
    queries = X[~meets[X.index]][:6]
    for (_, query), row in zip(queries.iterrows(), explainer.fit(X).explain(queries, target), strict=True):
        is_allowed = (EVERY_ROW["a"] == query["a"]) & (EVERY_ROW["b"] >= query["b"])
        is_allowed &= (query != EVERY_ROW).sum(axis=1) <= 2
        count = len(row.changes[0]) if row.found else None
        assert row.proven and count == fewest_columns(EVERY_ROW, meets & is_allowed, query)
        assert "It is proven" in row.sentence()


def test_a_proof_keeps_to_the_relations():
    def table(rows):
        return pd.get_dummies(rows.assign(twin=10 * rows["d"] ** 3 % 7 + rows["d"], total=rows["a"] + rows["b"]))

    possible = EVERY_ROW[(EVERY_ROW["kind"] != "u") | (EVERY_ROW["c"] == 0)]
    X = table(possible)
    merit = X["total"] + 4 * X["kind_u"] + X["c"] + X["d"]
    model = MODELS["lightgbm"]().fit(X, merit > 13)
    meets = model.predict(X)
    queries = np.flatnonzero(~meets)[::97]
    result = method("recourse", model, stability=0, prove=60, frozen="b").fit(X).explain(X.iloc[queries], True)
    assert sum(row.proven for row in result) >= 5  # The splits on a computed column cannot be bounded.
    for (_, query), row in zip(possible.iloc[queries].iterrows(), result, strict=True):
        count = sum(not change.follows for change in row.changes[0]) if row.found else None
        assert not row.proven or count == fewest_columns(possible, meets & (possible["b"] == query["b"]), query)


@pytest.mark.parametrize("first", [0, 20_240_000, 10**15])
def test_a_narrow_band_of_large_integers_is_found(first):
    X = pd.DataFrame(itertools.product(first + np.r_[0:8, 10**6], range(4), range(4)), columns=list("abc"))
    y = (X["a"] == first + 5) | (X[["b", "c"]] > 1).all(axis=1)
    model = lightgbm.LGBMClassifier(min_child_samples=1, min_data_in_bin=1, n_jobs=1, verbose=-1).fit(X, y)
    (row,) = method("recourse", model, stability=0, relations=False, prove=60).fit(X).explain(X[:1])
    assert row.proven and row.instances.to_numpy().tolist() == [[first + 5, 0, 0]]


def test_a_number_that_stands_for_missing_is_found_although_no_fitted_row_has_it():
    X = pd.DataFrame({"a": np.r_[np.arange(-100, 100) * 10**5, [-999] * 50]})
    model = xgboost.XGBClassifier(n_estimators=5, missing=-999, n_jobs=1).fit(X, X["a"] == -999)
    (row,) = method("recourse", model, stability=0, prove=60).fit(X[:200]).explain(X[:1], 1)
    assert row.proven and row.instances["a"].tolist() == [-999]


def test_raw_scores_turn_at_zero():
    def loss(y, raw):
        return expit(raw) - y, expit(raw) * expit(-raw)

    X = EVERY_ROW[list("abc")]
    y = (X["a"] == 5) & (X["b"] == 5) & (np.arange(len(X)) % 12 < 7)  # Log-odds of 0.34.
    model = lightgbm.LGBMClassifier(objective=loss, n_jobs=1, verbose=-1).fit(X, y)
    (row,) = method("recourse", model, stability=0, budget=100, prove=60).fit(X).explain(X[:1], True)
    assert row.proven and row.instances.to_numpy().tolist() == [[5, 5, 0]]


def test_a_proof_keeps_to_max_columns_and_names_costs():
    X = EVERY_ROW[list("abc")]
    model = DecisionTreeClassifier().fit(X, (X > 2).all(axis=1))
    (row,) = method("recourse", model, max_columns=2, prove=60).fit(X).explain(X[:1])
    assert row.proven and not row.found and "max_columns=2" in row.reason
    (row,) = method("recourse", model, costs={"a": 3}, prove=60).fit(X).explain(X[:1])
    assert len(row.changes[0]) == 3 and row.sentence().endswith("counted by their costs.")


class Lenient(DecisionTreeClassifier):
    def predict(self, X):
        return super().predict(X) | (X["a"] == 2.5).to_numpy()


class Doubled(pellucid.Adapter):
    def call(self, batch):
        return 2 * self.model.predict(batch)

    def trees(self, first=None):
        return pellucid.adapt(self.model).trees(first)


def test_no_proof_is_tried_for_a_model_that_departs_from_its_trees():
    X = EVERY_ROW[list("abc")]
    regression = GradientBoostingRegressor(n_estimators=15).fit(X, X["a"] + X["b"])
    for model, target in (Lenient().fit(X, X["b"] > 3), True), (Doubled(regression), (11, None)):
        (row,) = method("recourse", model, prove=60).fit(X).explain(X[:1], target)
        assert row.found and not row.proven and "No proof was tried" in row.sentence()


def test_a_proof_that_runs_out_of_time_claims_nothing():
    X = EVERY_ROW[list("abcd")]
    model = MODELS["lightgbm"]().fit(X, X.sum(axis=1) > 12)
    (row,) = method("recourse", model, prove=1e-9).fit(X).explain(X[:1])
    assert row.found and not row.proven and "proven" not in row.sentence()


def test_only_trees_have_proofs():
    with pytest.raises(ModelError, match="prove needs a tree ensemble"):
        method("recourse", BANK, prove=1)


@pytest.mark.parametrize("name", ["recourse", "counterfactual"])
def test_the_constraint_in_the_way_is_named(name):
    X = EVERY_ROW[list("abcd")]
    model = pellucid.adapt(lambda rows: 3 * np.minimum(rows["a"] - 3.5, rows["b"] - 3.6), returns="logits")
    explainer = method(name, model, frozen=["c", "a"], max_change={"d": 1}).fit(X)
    rows = pd.DataFrame({"a": [0, 5, 0], "b": [5, 0, 0], "c": 0, "d": 0})
    result = explainer.explain(rows, 1, ranges={"b": (None, 5)}, max_change={"b": 2})
    assert [row.obstacles for row in result] == [
        ("frozen on 'a'",),
        ("max_change on 'b'",),
        ("frozen on 'a'", "max_change on 'b'"),
    ]
    assert result[0].reason.endswith("There is an answer if you lift frozen on 'a'.")
    assert explainer.explain(rows[1:2], 1, rule=lambda new: new["b"] < 2)[0].obstacles == ("rule",)


def test_no_constraint_is_blamed_where_none_is_in_the_way():
    X = EVERY_ROW[list("abcd")]
    (row,) = method("recourse", lambda rows: rows["a"], frozen="b").fit(X).explain(X[:1], (9, None))
    assert not row.found and not row.obstacles and "lift" not in row.reason
