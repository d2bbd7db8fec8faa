"""`shap` on wrappers, ensembles and pipelines, against brute force on each model's own output."""

import json
import tempfile
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy import special
from sklearn import calibration, ensemble, linear_model, preprocessing
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

import pellucid
from pellucid import ModelError, NotFittedError, OptionError, registry
from support.helpers import drawn_texts, method
from support.rescaled import rescaled_values
from support.shapley import brute_force, interventional

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(600, 4)).round(2), columns=[*"abcd"])
VALUE = (X["a"] * X["b"] + X["c"] + 0.5 * X["a"] + rng.normal(size=600) / 2).to_numpy()
TARGETS = {
    "value": VALUE,
    "count": np.exp(VALUE / 3),
    "two": VALUE > 0,
    "three": np.digitize(VALUE, [-0.6, 0.6]),
    "pair": np.c_[VALUE, X["d"]],
}
BACKGROUND, ROWS = X[:20], X[20:60]


def booster(task="Classifier"):
    return getattr(lightgbm, f"LGBM{task}")(n_estimators=15, num_leaves=8, verbose=-1, n_jobs=1)


def forest(task="Classifier"):
    return getattr(ensemble, f"RandomForest{task}")(10, max_depth=6, random_state=0)


def logistic():
    return linear_model.LogisticRegression()


def frozen(model, target):
    return FrozenEstimator(model.fit(X, TARGETS[target]))


def probability(model, batch):
    shares = model.predict_proba(batch)
    return shares[:, 1:] if shares.shape[1] == 2 else shares


def log_odds(model, batch):
    return special.logit(probability(model, batch))


def prediction(model, batch):
    return model.predict(batch)


def score(model, batch):
    return model.decision_function(batch)


def path_length(model, batch):
    rows = model.max_samples_
    usual = 2 * (np.log(rows - 1) + np.euler_gamma) - 2 * (rows - 1) / rows
    return -usual * np.log2(-model.score_samples(batch))


def regressors():
    return [("booster", booster("Regressor")), ("forest", forest("Regressor")), ("ridge", linear_model.Ridge())]


def classifiers():
    return [("booster", xgboost.XGBClassifier(n_estimators=8)), ("forest", forest()), ("linear", logistic())]


def logged():
    return TransformedTargetRegressor(booster("Regressor"), func=np.log, inverse_func=np.exp)


# Each model with its target, and its own output in the space "raw".
EXACT = {
    "isolation": (ensemble.IsolationForest(n_estimators=10, max_features=3, random_state=0), "value", path_length),
    "bagging": (ensemble.BaggingRegressor(n_estimators=5, max_features=3), "value", prediction),
    "bagged classes": (ensemble.BaggingClassifier(n_estimators=5, bootstrap_features=True), "three", probability),
    "bagged ridges": (ensemble.BaggingRegressor(linear_model.Ridge(), 3, max_features=2), "value", prediction),
    "adaboost": (ensemble.AdaBoostClassifier(n_estimators=10), "two", score),
    "frozen": (frozen(booster(), "two"), "two", log_odds),
    "fixed threshold": (FixedThresholdClassifier(frozen(booster(), "two"), threshold=0.3), "two", log_odds),
    "tuned threshold": (TunedThresholdClassifierCV(forest(), cv=2), "two", probability),
    "calibrated scores": (CalibratedClassifierCV(LinearSVC(), ensemble=False), "two", log_odds),
    "calibrated logistic": (CalibratedClassifierCV(frozen(logistic(), "two")), "two", log_odds),
    "log target": (logged(), "count", lambda model, batch: np.log(model.predict(batch))),
    "scaled target": (
        TransformedTargetRegressor(forest("Regressor"), transformer=StandardScaler()),
        "pair",
        prediction,
    ),
    "voting": (ensemble.VotingRegressor(regressors(), weights=[1, 2, 3]), "value", prediction),
    "stacking": (ensemble.StackingRegressor(regressors(), cv=2, passthrough=True), "value", prediction),
    "many outputs": (MultiOutputRegressor(booster("Regressor")), "pair", prediction),
    "logistic": (logistic(), "three", score),
    "poisson": (linear_model.PoissonRegressor(), "count", lambda model, batch: np.log(model.predict(batch))),
    "splines": (make_pipeline(preprocessing.SplineTransformer(), logistic()), "two", score),
    "projected": (make_pipeline(StandardScaler(), PCA(2, whiten=True), StandardScaler(), logistic()), "three", score),
    "own step": (make_pipeline(FunctionTransformer(lambda rows: rows.clip(-1, 1)), booster()), "two", log_odds),
}
ALGORITHMS = {  # The others are read as trees.
    **dict.fromkeys(["voting", "stacking"], "tree and linear"),
    **dict.fromkeys(["bagged ridges", "calibrated scores", "calibrated logistic", "logistic"], "linear"),
    **dict.fromkeys(["poisson", "splines", "projected"], "linear"),
}
LINKED = {
    "booster": (booster(), "three"),
    "logistic": (logistic(), "two"),
    "adaboost": (ensemble.AdaBoostClassifier(n_estimators=10), "three"),
    "sigmoid": (CalibratedClassifierCV(booster(), cv=2), "two"),
    "sigmoid of a forest": (CalibratedClassifierCV(forest(), cv=2), "three"),
    "isotonic": (CalibratedClassifierCV(booster(), method="isotonic", cv=2), "two"),
    "isotonic of a forest": (CalibratedClassifierCV(forest(), method="isotonic", cv=2), "three"),
    "isotonic of scores": (CalibratedClassifierCV(LinearSVC(), method="isotonic", cv=2), "two"),
    "soft voting": (ensemble.VotingClassifier(classifiers(), voting="soft"), "three"),
    "stacking": (ensemble.StackingClassifier(classifiers(), cv=2), "two"),
    "one against the rest": (OneVsRestClassifier(booster()), "three"),
    "log target": (logged(), "count"),
}
if hasattr(calibration, "_TemperatureScaling"):  # From scikit-learn 1.8 on.
    LINKED |= {
        f"tempered {name}, {target}": (CalibratedClassifierCV(make(), method="temperature", cv=2), target)
        for name, make in (("forest", forest), ("logistic", logistic))
        for target in ("two", "three")
    }


def true_values(output, rows, background=BACKGROUND):
    return np.array([interventional(output, rows[row : row + 1], background)[0] for row in range(len(rows))])


def suited(model):
    return {entry.name for entry in registry.list(model) if entry.reason is None}


@pytest.mark.parametrize("name", EXACT)
def test_what_is_called_exact_equals_brute_force(name):
    model, target, output = EXACT[name]
    model = clone(model).fit(X, TARGETS[target])
    result = method("shap", model).fit(BACKGROUND).explain(ROWS)
    assert result.info["exact"]
    assert result.info["algorithm"] == ALGORITHMS.get(name, "tree")
    assert f"{result.info['algorithm']} algorithm, interventional, exact" in str(result)
    assert_allclose(result.values[:3], true_values(lambda batch: output(model, batch), ROWS[:3]), atol=1e-6)
    assert_allclose(result.predictions, np.reshape(output(model, ROWS), (len(ROWS), -1)), atol=1e-6)

    assert ("tree-shap" in suited(model)) == ("tree" in result.info["algorithm"])
    if "tree" in result.info["algorithm"]:
        assert_allclose(method("tree-shap", model).fit(BACKGROUND).explain(ROWS).values, result.values)
    if result.info["algorithm"] == "tree":
        assert_allclose(method("shap", model).explain(ROWS).residual, 0, atol=1e-6)


@pytest.mark.parametrize("name", LINKED)
def test_values_behind_a_link_are_the_true_ones_unless_rescaling_is_asked_for(name):
    model, target = LINKED[name]
    model = clone(model).fit(X, TARGETS[target])
    space, output = ("prediction", prediction) if target == "count" else ("probability", probability)
    truth = true_values(lambda batch: output(model, batch), ROWS[:8])

    exact = method("shap", model, space=space).fit(BACKGROUND).explain(ROWS)
    assert exact.info["exact"] and not exact.is_rescaled
    assert_allclose(exact.values[:8], truth, atol=1e-6)

    sampled = method("shap", model, space=space, budget=150).fit(BACKGROUND).explain(ROWS[:8])
    assert "sampled" in str(sampled) and not sampled.is_rescaled
    assert (np.abs(sampled.values - truth) <= 2 * sampled.stderr + 1e-6).mean() >= 0.8

    rescaled = method("shap", model, space=space, rescale=True).fit(BACKGROUND).explain(ROWS)
    assert not rescaled.info["exact"]
    assert "rescaled" in str(rescaled)
    assert_allclose(rescaled.values, rescaled_values(model, ROWS, BACKGROUND), atol=1e-6)

    for result in (exact, sampled, rescaled):
        answers = np.reshape(output(model, ROWS[: len(result)]), (len(result), -1))
        assert_allclose(result.base_values + result.values.sum(axis=1), answers, atol=1e-5)
        assert_allclose(result.base_values[0], output(model, BACKGROUND).mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("kind", ["isotonic", "sigmoid"])
def test_the_steps_of_a_calibration_do_not_blow_up_any_rescaled_row(kind):
    model = CalibratedClassifierCV(ensemble.RandomForestClassifier(10), method=kind, cv=2).fit(X, VALUE > 1)
    explainer = method("shap", model, rescale=True).fit(BACKGROUND)
    assert np.abs(explainer.explain(X).values).max() < 1
    assert np.abs(method("shap", model, rescale=True).explain(X).values).max() < 1
    with pytest.raises(NotFittedError, match=r"need a background.*rescale=True"):
        method("shap", model).explain(X)


@given(st.integers(1, 70), st.integers(16, 50), st.sampled_from(["two", "three"]), st.integers(2, 30))
def test_many_rows_are_rescaled_as_each_is_alone(background_rows, rows, target, leaves):
    model = lightgbm.LGBMClassifier(n_estimators=3, num_leaves=leaves, min_child_samples=3, verbose=-1, n_jobs=1)
    explainer = method("tree-shap", model.fit(X, TARGETS[target]), space="probability").fit(X[:background_rows])
    alone = [explainer.explain(X[row : row + 1]).values[0] for row in (0, rows // 2, rows - 1)]
    assert_allclose(explainer.explain(X[:rows]).values[[0, rows // 2, rows - 1]], alone, atol=1e-12)


def test_the_plots_and_tables_of_rescaled_values_say_so():
    explainer = method("tree-shap", booster().fit(X, TARGETS["two"]), space="probability").fit(BACKGROUND)
    result = explainer.explain(ROWS)
    figures = [result.plot(kind) for kind in ("waterfall", "bars", "beeswarm", "importance", "dependence")]
    for figure in [*figures, result.importance().plot(), result.compare(result).plot()]:
        assert any("rescaled" in text for text in drawn_texts(figure))
    for frame in (result.to_frame(), result.to_frame(wide=True), result.reasons(), result.importance().to_frame()):
        assert frame["rescaled"].all()
    assert result.to_records()[0]["rescaled"]
    assert "rescaled" in str(result.importance()) and "rescaled" in str(result.compare(result))


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(PCA(3), booster()),
        make_pipeline(FunctionTransformer(lambda rows: rows.to_numpy() @ np.tri(4)[::-1].clip(0.5)), booster()),
        ensemble.VotingClassifier([("booster", booster()), ("neighbours", KNeighborsClassifier())], voting="soft"),
    ],
)
def test_a_model_that_cannot_be_read_is_explained_in_the_users_columns(model):
    model.fit(X, TARGETS["two"])
    result = method("shap", model).fit(BACKGROUND).explain(ROWS[:2])
    assert result.feature_names == tuple(X)
    assert (result.info["algorithm"], result.space) == ("enumeration", "probability")
    assert_allclose(result.values, true_values(lambda batch: probability(model, batch), ROWS[:2]), atol=1e-9)
    with pytest.raises(NotFittedError, match="needs a background"):
        method("shap", model).explain(ROWS)


def test_the_list_leaves_out_tree_shap_where_it_would_refuse():
    model = make_pipeline(PCA(3), booster()).fit(X, TARGETS["two"])
    assert "shap" in suited(model)
    assert "tree-shap" not in suited(model)
    with pytest.raises(pellucid.PellucidError, match="PCA"):
        method("tree-shap", model).explain(ROWS)


def test_a_linear_model_needs_a_background():
    with pytest.raises(NotFittedError, match=r"linear model .* needs a background"):
        method("shap", logistic().fit(X, TARGETS["two"])).explain(ROWS)


def test_a_space_that_the_model_lacks_is_refused():
    with pytest.raises(OptionError, match="for regressors"):
        method("shap", logistic().fit(X, TARGETS["two"]), space="prediction")
    with pytest.raises(OptionError, match="no probability"):
        method("shap", linear_model.Ridge().fit(X, VALUE), space="probability")


@pytest.mark.parametrize("name", ["shap", "tree-shap", "kernel-shap"])
def test_a_group_is_one_player(name):
    model = forest("Regressor").fit(X, VALUE)
    result = method(name, model, groups={"ac": ["c", "a"]}).fit(BACKGROUND).explain(ROWS[:1])

    def value(members):
        mixed = (np.where(flags[[0, 1, 0, 2]], ROWS[:1], BACKGROUND) for flags in members)
        return [model.predict(pd.DataFrame(rows, columns=X.columns)).mean() for rows in mixed]

    assert result.feature_names == ("ac", "b", "d")
    assert_allclose(result.values[0], brute_force(value, 3)[0], atol=1e-9)
    with pytest.raises(OptionError, match="'one' and 'two' overlap in 'b'"):
        method(name, model, groups={"one": ["a", "b"], "two": ["b", "c"]}).fit(BACKGROUND).explain(ROWS)


class Ratios(TransformerMixin, BaseEstimator):
    def fit(self, rows, y=None):
        self.centre_ = rows["c"].mean()
        return self

    def transform(self, rows):
        return rows.assign(ratio=rows["a"] / (5 + rows["b"]), c=rows["c"] - self.centre_, c_squared=rows["c"] ** 2)


@pytest.mark.parametrize("last_step", [booster("Regressor"), linear_model.Ridge()])
def test_a_feature_made_of_several_columns_plays_under_its_own_name(last_step):
    model = make_pipeline(Ratios(), last_step).fit(X, VALUE)
    result = method("shap", model).fit(BACKGROUND).explain(ROWS[:1])
    row, others = model[0].transform(ROWS[:1]), model[0].transform(BACKGROUND)

    def value(members):
        mixed = (np.where(flags[[0, 1, 2, 3, 4, 2]], row, others) for flags in members)
        return [model[-1].predict(pd.DataFrame(rows, columns=row.columns)).mean() for rows in mixed]

    assert result.feature_names == (*"abcd", "ratio")
    assert result.made_of == {"ratio": ("a", "b")}
    assert result.data[0, 4] == row["ratio"].item()
    assert_allclose(result.values[0], brute_force(value, 5)[0], atol=1e-9)


def test_a_dependency_that_few_rows_show_is_found():
    def capped(rows):
        return rows.assign(c=rows["c"].where(rows["a"] < X["a"].max(), 9))

    model = make_pipeline(FunctionTransformer(capped), booster("Regressor")).fit(X, VALUE)
    assert ("a", "c") in method("shap", model).fit(BACKGROUND).explain(X).made_of.values()


@pytest.mark.parametrize("last_step", [booster(), KNeighborsClassifier()])
@pytest.mark.parametrize(
    ("step", "cause"),
    [(lambda rows: rows.rank(pct=True), "other rows"), (lambda rows: rows + rng.normal(size=rows.shape), "random")],
)
def test_a_transformer_that_is_no_function_of_the_row_is_refused(step, cause, last_step):
    model = make_pipeline(FunctionTransformer(step), last_step).fit(X, TARGETS["two"])
    with pytest.raises(ModelError, match=cause):
        method("shap", model).fit(BACKGROUND).explain(ROWS)


PEOPLE = X[["a"]].assign(town=rng.choice([*"pqrstu"], 600), job=rng.choice([*"klmno"], 600))
IS_MATCHED = PEOPLE["town"].isin([*"pqr"]) ^ PEOPLE["job"].isin([*"kl"]) ^ (PEOPLE["a"] > 1)


def test_one_hot_columns_are_credited_to_their_category():
    encoder = make_column_transformer((preprocessing.OneHotEncoder(), ["town", "job"]), remainder=StandardScaler())
    model = make_pipeline(encoder, logistic()).fit(PEOPLE, IS_MATCHED)
    result = method("shap", model).fit(PEOPLE[:30]).explain(PEOPLE[40:43])
    assert_allclose(result.values, true_values(model.decision_function, PEOPLE[40:43], PEOPLE[:30]), atol=1e-9)


def shared_among_categories(model):
    """The values of rows 40 to 47 against the first 30, in which each combination of categories plays by itself.

    A row's `town` and `job` make three players: each alone, and the pair. CatBoost says which leaf each tree reaches,
    a bit a split, so the bits of a coalition's splits can be taken from the row and the others from the background.
    """
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := Path(folder, "model.json"), "json")
        saved = json.loads(path.read_text())
    features = saved["features_info"]
    # The splits are numbered by their borders: first those of the numbers, and then those of the categories' counts.
    players = [0 for number in features["float_features"] for _ in number["borders"]]
    for counts in features["ctrs"]:
        parts = [part for part in counts["elements"] if part["combination_element"] == "cat_feature_value"]
        categories = {part["cat_feature_index"] for part in parts}
        players += [1 + categories.pop() if len(categories) == 1 else 3] * len(counts["borders"])
    own, others = (model.calc_leaf_indexes(rows) for rows in (PEOPLE[40:48], PEOPLE[:30]))

    def value(members):
        total = 0
        for number, tree in enumerate(saved["oblivious_trees"]):
            taken = members[:, [players[split["split_index"]] for split in tree["splits"] or ()]]
            bits = (taken @ 2 ** np.arange(taken.shape[1]))[:, None, None]
            total += np.take(tree["leaf_values"], own[:, number, None] & bits | others[:, number] & ~bits).mean(axis=2)
        return total

    a, town, job, pair = brute_force(value, 4)[0]
    return np.c_[a, town + pair / 2, job + pair / 2][..., None]


@pytest.mark.parametrize("combines", [True, False])
def test_catboost_with_categories(combines):
    options = {"iterations": 40, "verbose": 0, "allow_writing_files": False, "max_ctr_complexity": 1 + 3 * combines}
    model = catboost.CatBoostClassifier(cat_features=["town", "job"], **options).fit(PEOPLE, IS_MATCHED)
    result = method("shap", model).fit(PEOPLE[:30]).explain(PEOPLE[40:48])
    truth = true_values(lambda batch: log_odds(model, batch), PEOPLE[40:48], PEOPLE[:30])
    assert result.feature_names == tuple(PEOPLE)
    assert (result.info["algorithm"], result.space) == ("enumeration" if combines else "tree", "log-odds")
    assert result.info["exact"]
    assert_allclose(result.values, truth, atol=1e-9)

    shared = method("tree-shap", model).fit(PEOPLE[:30]).explain(PEOPLE[40:48])
    assert shared.is_rescaled == combines
    assert_allclose(shared.values.sum(axis=1), truth.sum(axis=1), atol=1e-9)
    assert_allclose(shared.values, shared_among_categories(model) if combines else truth, atol=1e-9)

    own = model.get_feature_importance(catboost.Pool(PEOPLE, cat_features=["town", "job"]), type="ShapValues")
    assert_allclose(method("shap", model).explain(PEOPLE).values[..., 0], own[:, :-1], atol=1e-9)


@pytest.mark.parametrize("name", ["shap", "kernel-shap", "ale"])
@pytest.mark.parametrize("index", [X.index, X.index + 7000])
def test_a_transformer_that_looks_up_by_id_is_refused(name, index):
    rows = X.set_axis(index)
    bureau = pd.Series(VALUE, index)
    model = make_pipeline(FunctionTransformer(lambda batch: batch.assign(bureau=bureau)), booster()).fit(
        rows, VALUE > 0
    )
    with pytest.raises(ModelError, match="depends on the frame's index"):
        method(name, model).fit(rows[:20]).explain(rows[:40])


def test_dummies_are_credited_to_their_column_even_if_no_row_shows_them():
    columns = pd.get_dummies(PEOPLE).columns
    dummies = FunctionTransformer(lambda rows: pd.get_dummies(rows).reindex(columns=columns, fill_value=False))
    explainer = method("shap", make_pipeline(dummies, booster()).fit(PEOPLE, IS_MATCHED))
    alone = explainer.explain(PEOPLE[:1])
    assert alone.feature_names == tuple(PEOPLE)
    assert_allclose(alone.values, explainer.explain(PEOPLE).values[:1])


def test_a_feature_that_no_row_has_moved_needs_a_background():
    def flagged(rows):
        return rows.assign(town=0, job=0, flag=rows["town"] == "q")

    explainer = method(
        "shap", make_pipeline(FunctionTransformer(flagged), booster()).fit(PEOPLE, PEOPLE["town"] == "q")
    )
    others = PEOPLE[PEOPLE["town"] == "p"]
    with pytest.raises(NotFittedError, match="'flag'"):
        explainer.explain(others[:1])
    assert explainer.fit(others).explain(others[:1]).feature_names == tuple(PEOPLE)


def test_an_isolation_forests_score_and_its_reasons_for_an_anomaly():
    model = ensemble.IsolationForest(n_estimators=30, random_state=0).fit(X)
    odd = X[:1].assign(a=0.0, b=0.0, c=9.0, d=0.0)
    result = method("shap", model, space="prediction").fit(BACKGROUND).explain(odd)
    assert_allclose(result.base_values + result.values.sum(axis=1), [model.decision_function(odd)])
    assert result.reasons(1, -1)["feature"].tolist() == ["c"]
