"""The model that is explained is the one that predicts, on a scale that no row changes."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import special
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import BayesianGaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from pellucid import DataError, ModelError
from support.helpers import method
from support.shapley import interventional

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(600, 3)), columns=[*"abc"])
VALUE = 2 * X["a"] + X["b"] * X["c"]
SMALL = {"n_estimators": 20, "num_leaves": 6, "learning_rate": 0.3, "verbose": -1, "n_jobs": 1}


def true_values(output, rows, background):
    return np.array([interventional(output, rows[row : row + 1], background)[0] for row in range(len(rows))])


class WithRule(lightgbm.LGBMClassifier):
    def predict_proba(self, X, **keywords):
        shares = super().predict_proba(X, **keywords)
        return shares if keywords else np.where(((X["a"] > 1) & (X["b"] > 1)).to_numpy()[:, None], self.ruled, shares)


class TreeWithRule(DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X) + (np.asarray(X)[:, :2] > 1).all(axis=1)


def test_an_override_in_a_tree_among_voters_is_found():
    model = VotingRegressor([("tree", TreeWithRule(max_depth=3)), ("ridge", Ridge())]).fit(X, VALUE)
    row, background = X[:1].assign(a=2.0, b=0.0), X[X["a"] < 1][:30]
    result = method("shap", model).fit(background).explain(row)
    assert_allclose(result.values, true_values(lambda rows: model.predict(rows)[:, None], row, background), atol=1e-9)


def test_an_override_that_only_mixed_rows_meet_is_found():
    model = WithRule(**SMALL).fit(X, VALUE > 0)
    model.ruled = [0.7, 0.3]
    row, background = X[:1].assign(a=2.0, b=0.0), X[X["a"] < 1][:30]
    result = method("shap", model).fit(background).explain(row)
    assert result.space == "log-odds" and result.info["exact"]
    truth = true_values(lambda batch: special.logit(model.predict_proba(batch)[:, 1]), row, background)
    assert_allclose(result.values, truth, atol=1e-9)
    with pytest.raises(ModelError, match="Use shap or kernel-shap"):
        method("tree-shap", model).fit(background).explain(row)

    model.ruled = [1, 0]
    with pytest.raises(ModelError, match=r"no log-odds\. Pass space='probability'"):
        method("shap", model).fit(background).explain(row)
    result = method("shap", model, space="probability").fit(background).explain(row)
    assert_allclose(result.values, true_values(lambda batch: model.predict_proba(batch)[:, 1], row, background))


def test_a_rule_that_one_pair_of_a_large_batch_meets_is_found():
    model = WithRule(**SMALL).fit(X, VALUE > 0)
    model.ruled = [0.7, 0.3]
    calm = X.clip(upper=1)
    rows, background = pd.concat([calm] * 3), calm[:400].copy()
    rows.iloc[0, 0] = background.iloc[0, 1] = 2
    with pytest.raises(ModelError, match="predict otherwise"):
        method("tree-shap", model).fit(background).explain(rows)


def test_a_threshold_that_was_edited_in_place_is_noticed():
    forest = RandomForestRegressor(40, max_depth=3, random_state=0).fit(X, VALUE)
    explainer = method("shap", forest).fit(X[:10])
    before = explainer.explain(X[10:12]).values
    forest.estimators_[3].tree_.threshold[1:] += 0.5
    result = explainer.explain(X[10:12])
    assert result.info["algorithm"] == "tree" and not np.allclose(result.values, before)
    assert_allclose(result.values, true_values(forest.predict, X[10:12], X[:10]), atol=1e-9)


def test_a_subclass_that_predicts_as_its_library_does_keeps_its_trees():
    model = WithRule(**SMALL).fit(X, VALUE > 0)
    calm = X[X["a"] < 1][:40]
    model.ruled = [1, 0]
    assert method("shap", model).fit(calm).explain(calm).info["algorithm"] == "tree"


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_an_option_that_leaves_out_trees_is_heeded(cuts):
    early = {"pred_early_stop": True, "pred_early_stop_freq": 2, "pred_early_stop_margin": 2}
    model = lightgbm.LGBMClassifier(**SMALL, **early).fit(X, np.digitize(VALUE, cuts))
    result = method("shap", model).fit(X[:10]).explain(X[10:13])
    truth = true_values(lambda batch: model.predict(batch, raw_score=True), X[10:13], X[:10])
    assert_allclose(result.values, truth, atol=1e-9)


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost"])
def test_a_pipeline_may_end_in_a_classifier_that_gives_raw_scores(library):
    def logistic(y, raw):
        return special.expit(raw) - y, special.expit(raw) * special.expit(-raw)

    booster = lightgbm.LGBMClassifier(objective=logistic, **SMALL)
    raw = {"raw_score": True}
    if library == "XGBoost":
        booster, raw = xgboost.XGBClassifier(n_estimators=5, objective="binary:logitraw"), {"output_margin": True}
    model = make_pipeline(StandardScaler(), booster).fit(X, 1 * (VALUE > 0))
    result = method("shap", model).fit(X[:10]).explain(X[:2])
    assert result.info["algorithm"] == "tree"
    assert_allclose(result.values, true_values(lambda batch: model.predict(batch, **raw), X[:2], X[:10]), atol=1e-5)


def test_a_subclass_of_a_known_transformer_is_tried_on_rows():
    class Crossing(StandardScaler):
        def transform(self, X):
            return np.c_[X["a"] * X["b"], X["b"], X["c"]]

    result = method("shap", make_pipeline(Crossing(), Ridge()).fit(X, VALUE)).fit(X[:20]).explain(X[:2])
    assert list(result.made_of.values()) == [("a", "b")]


def with_towns(towns):
    rows = X.assign(town=pd.Categorical(rng.choice(towns, len(X))))
    rows.loc[:60, "town"] = np.nan
    return rows, (VALUE + 3 * rows["town"].cat.codes % 4 > 1).astype(int)


BOOSTERS = {
    "XGBoost": lambda: xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1),
    "LightGBM": lambda: lightgbm.LGBMClassifier(**SMALL),
    "calibrated, behind a step": lambda: CalibratedClassifierCV(
        make_pipeline(FunctionTransformer(lambda rows: rows.assign(c=rows["c"].abs())), BOOSTERS["XGBoost"]()), cv=2
    ),
}


@pytest.mark.parametrize("booster", BOOSTERS)
@pytest.mark.parametrize("towns", [["Basel", "Bern", "Zug"], ["Basel", "Genève", "Zug", "Zürich"]])
def test_an_unseen_category_is_named_and_counts_as_missing(booster, towns):
    rows, y = with_towns(towns)
    model = BOOSTERS[booster]().fit(rows, y)
    explainer = method("shap", model).fit(rows[50:80])
    new = rows[100:102].assign(town=pd.Categorical(["Chur", towns[-1]]))
    with pytest.warns(UserWarning, match="never saw 'Chur' in the column 'town'"):
        result = explainer.explain(new)
    with warnings.catch_warnings(action="error"):
        cast = explainer.explain(new.assign(town=new["town"].cat.set_categories(towns)))
    assert (result.space, result.info["algorithm"], result.data[0, 3]) == (cast.space, "tree", "Chur")
    assert_allclose(result.values, cast.values, atol=1e-6)


def test_a_request_may_hold_a_name_that_xgboost_has_cut():
    rows, y = with_towns(["Basel", "Genève", "Zug", "Zürich"])
    model = BOOSTERS["XGBoost"]().fit(rows, y)
    row = rows[rows["town"] == "Zürich"][:1]
    with warnings.catch_warnings(action="error"):
        result = method("shap", model).explain(row.iloc[0].to_dict())
    assert_allclose(result.predictions[0], model.predict(row, output_margin=True), atol=1e-5)


def test_cut_names_that_cannot_be_told_apart_are_refused():
    rows, y = with_towns(["ÄÖÜÄÖÜ", "Üa", "Üb"])
    model = BOOSTERS["XGBoost"]().fit(rows, y)
    assert method("shap", model).explain(rows).info["exact"]
    with pytest.raises(DataError, match="categorical dtype of training"):
        method("shap", model).explain(rows[:1].assign(town=pd.Categorical(["Üb"])))


def test_an_unseen_category_in_polars_counts_as_missing():
    rows, y = with_towns(["Basel", "Bern", "Zug"])
    model = BOOSTERS["XGBoost"]().fit(rows, y)
    new = pl.from_pandas(X[:2]).with_columns(town=pl.Series(["Chur", "Zug"], dtype=pl.Enum(["Chur", "Zug"])))
    with pytest.warns(UserWarning, match="'Chur'"):
        result = method("shap", model).explain(new)
    cast = X[:2].assign(town=pd.Categorical([None, "Zug"], ["Basel", "Bern", "Zug"]))
    assert_allclose(result.predictions[:, 0], model.predict(cast, output_margin=True), atol=1e-5)


def test_a_category_that_an_encoder_ignores_is_named():
    rows = X.assign(town=rng.choice(["Basel", "Bern"], len(X)))
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough")
    explainer = method("shap", make_pipeline(encoder, Ridge()).fit(rows, VALUE)).fit(rows)
    with pytest.warns(UserWarning, match="never saw 'Chur'"):
        explainer.explain(rows[:1].assign(town="Chur"))


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_an_edit_of_a_large_lookup_table_is_noticed(container):
    rates = container({code: np.sin(code) for code in range(-50, 50)})
    step = FunctionTransformer(lambda rows: rows.assign(a=(10 * rows["a"]).round().map(rates)))
    model = make_pipeline(step, Ridge()).fit(X, VALUE)
    explainer = method("shap", model).fit(X[:40])
    explainer.explain(X[:1])
    rates[round(10 * X["a"][7])] += 5
    assert_allclose(explainer.explain(X[:1]).values, true_values(model.predict, X[:1], X[:40]), atol=1e-9)


@pytest.mark.parametrize(("name", "width"), [("shap", 3), ("kernel-shap", 3), ("kernel-shap", 14)])
def test_a_dropped_column_is_no_reason(name, width):
    rows = pd.DataFrame(rng.normal(size=(300, width))).add_prefix("x")
    model = make_pipeline(make_column_transformer(("drop", ["x0"]), remainder="passthrough"), GaussianNB())
    model.fit(rows, rows.sum(axis=1) > 0)
    reasons = method(name, model).fit(rows[:5]).explain(rows[:60]).reasons(width, True)
    assert set(reasons["feature"]) == set(rows.columns[1:])


def test_clusters_are_classes_whichever_the_rows_are_in():
    mixture = make_pipeline(StandardScaler(), BayesianGaussianMixture(n_components=3, random_state=0)).fit(X)
    result = method("shap", mixture).fit(X[:10]).explain(X[:2])
    assert (result.output_names, result.space) == ((0, 1, 2), "probability")
    assert_allclose(result.values, true_values(mixture.predict_proba, X[:2], X[:10]), atol=1e-12)
    assert method("shap", KMeans(5, random_state=0).fit(X)).fit(X[:1]).explain(X[1:2]).output_names == (0, 1, 2, 3, 4)


@pytest.mark.parametrize("loss", ["MultiClass", "MultiClassOneVsAll"])
def test_two_classes_have_one_output_also_with_a_sum_for_each(loss):
    booster = catboost.CatBoostClassifier(5, loss_function=loss, verbose=0, allow_writing_files=False)
    for model, scale in ((booster, special.logit), (CalibratedClassifierCV(booster, cv=2), np.asarray)):
        model.fit(X, VALUE > 0)
        result = method("shap", model).fit(X[:10]).explain(X[:2])
        truth = true_values(lambda batch: scale(model.predict_proba(batch)[:, 1]), X[:2], X[:10])  # noqa: B023
        assert result.info["algorithm"] == "tree"
        assert_allclose(result.values, truth, atol=1e-6)


@pytest.mark.parametrize("rows", [30, 50, 100, 500])
def test_a_constant_feature_gets_no_credit(rows):
    model = make_pipeline(PolynomialFeatures(), LogisticRegression()).fit(X, VALUE > 0)
    result = method("shap", model).fit(X[:rows]).explain(X[:2])
    assert result.feature_names == ("a", "b", "c", "a b", "a c", "b c")
    assert_allclose(result.base_values + result.values.sum(axis=1), model.decision_function(X[:2])[:, None])


def test_a_transformer_may_join():
    step = FunctionTransformer(lambda rows: rows.join(rows.abs().add_suffix("_size")))
    model = make_pipeline(step, Ridge()).fit(X, VALUE)
    assert_allclose(method("shap", model).fit(X[:10]).explain(X[:2]).values, true_values(model.predict, X[:2], X[:10]))


@pytest.mark.parametrize("model", [xgboost.XGBRegressor(n_estimators=5), Ridge()])
def test_columns_may_have_several_levels(model):
    rows = X.set_axis(pd.MultiIndex.from_tuples([("spend", "mean"), ("spend", "max"), ("visits", "sum")]), axis=1)
    model.fit(rows, VALUE)
    result = method("shap", model).fit(rows[:10]).explain(rows[:2].iloc[:, ::-1])
    assert result.feature_names == tuple(rows.columns[::-1])
    assert_allclose(result.values[:, ::-1], true_values(model.predict, rows[:2], rows[:10]), atol=1e-5)
    assert len(result.to_frame()) == 6 and len(result.to_frame(wide=True)) == 2 and len(result.reasons())


@pytest.mark.parametrize("place", ["before", "after"])
def test_sparse_features_stay_sparse_around_a_step_of_the_users(place):
    notes = [" ".join(f"w{word}" for word in rng.integers(10_000, size=30)) for _ in X.index]
    rows = X[["a"]].assign(note=notes)
    before = [FunctionTransformer(lambda texts: texts.str.lower())] * (place == "before")
    after = [FunctionTransformer(lambda features: 2 * features, accept_sparse=True)] * (place == "after")
    columns = make_column_transformer((make_pipeline(*before, TfidfVectorizer()), "note"), remainder="passthrough")
    model = make_pipeline(columns, *after, Ridge()).fit(rows, VALUE)
    explainer = method("shap", model).fit(rows)
    tracemalloc.start()
    result = explainer.explain(rows[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(rows) * model[-1].n_features_in_ / 2
    assert_allclose(result.values, true_values(model.predict, rows[:2], rows), atol=1e-9)


def test_threads_leave_the_warnings_as_they_were():
    model = make_pipeline(FunctionTransformer(lambda rows: rows.assign(q=rows["a"] * rows["b"])), Ridge()).fit(X, VALUE)
    explainer = method("shap", model, progress=False).fit(X[:50])
    with warnings.catch_warnings(record=True, action="always") as caught:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda row: explainer.explain(X[row : row + 1]), range(32)))
        warnings.warn("still heard", stacklevel=1)
    assert "still heard" in [str(warning.message) for warning in caught]
