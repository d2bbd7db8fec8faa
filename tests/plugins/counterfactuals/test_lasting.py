"""Answers keep a margin, say where they hold and how stable they are, and satisfy other models."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import pellucid
from customers import answers
from loans import BANK, LOANS, REFUSED, score
from pellucid import DataError, ModelError, NotFittedError, OptionError
from support.helpers import method

X, Y = make_classification(1500, 5, n_informative=4, n_redundant=0, flip_y=0.1, random_state=0)
X = pd.DataFrame(X, columns=list("abcde"))
LINE = pd.DataFrame({"gain": np.arange(0, 20_000, 10)})


def booster(seed):
    rows = np.random.default_rng(seed).integers(len(X), size=len(X)) if seed else np.arange(len(X))
    return lightgbm.LGBMClassifier(n_estimators=60, n_jobs=1, verbose=-1).fit(X.iloc[rows], Y[rows])


def working_between(*bands):
    def model(rows):
        return np.any([rows["gain"].between(*band) for band in bands], axis=0) * 6.0 - 3

    return pellucid.adapt(model, returns="logits")


@pytest.fixture(scope="module")
def study():
    model = booster(0)
    return method("recourse", model).fit(X, Y), X[model.predict(X) == 0][:30], [booster(seed) for seed in range(1, 31)]


def test_answers_survive_retrains_about_as_often_as_they_say(study):
    explainer, declined, retrained = study
    stated, survival = [], []
    for stability in (0, 0.75, None):
        result = explainer.explain(declined, stability=stability)
        survival.append(np.mean([model.predict(answers(result)) for model in retrained]))
        stated.append(np.mean([row.stability[0] for row in result]))
    assert stated == sorted(stated) and survival == sorted(survival) and survival[0] < 0.7 and survival[2] > 0.85
    np.testing.assert_allclose(stated[1:], survival[1:], atol=0.05)
    assert stated[0] == pytest.approx(survival[0], abs=0.1)  # Both shares are at their noisiest near a half.


@pytest.mark.parametrize("name", ["recourse", "counterfactual", "cem", "counterfactual-proto"])
def test_the_stability_of_a_regression_follows_from_its_standard_error(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 1))
    y = x[:, 0] + rng.normal(size=400)
    model = LinearRegression().fit(x, y)
    (row,) = method(name, model, retrains=250, stability=0.8).fit(x, y).explain(np.zeros((1, 1)), (1, None))
    stderr = np.std(y - model.predict(x)) * np.sqrt((1 + (row.instances[0, 0] - x.mean()) ** 2 / x.var()) / len(x))
    assert row.stability[0] == pytest.approx(stats.norm.cdf((row.predictions[0] - 1) / stderr), abs=0.07)
    assert row.stability[0] > 0.7


def test_a_file_and_a_call_with_categories_keep_the_stability(tmp_path):
    rows = X.assign(code=np.arange(len(X)) % 3)
    adapter = pellucid.adapt(LogisticRegression().fit(rows, Y), classes=["no", "yes"])
    explainer = method("recourse", adapter, frozen="code", retrains=20).fit(rows, np.array(["no", "yes"])[Y])
    explainer.save(tmp_path / "e")
    (expected,) = explainer.explain(rows[:1])
    assert 0.5 < expected.stability[0] < 1
    assert pellucid.load(tmp_path / "e", adapter).explain(rows[:1])[0].stability == expected.stability
    assert explainer.explain(rows[:1], categorical=["code"])[0].stability > 0.5


def test_labels_follow_the_rows_that_fit_keeps(monkeypatch):
    monkeypatch.setattr("pellucid.data.tables.reference.MAX_ROWS", 100)
    seen = []

    def train(rows, labels):
        seen.append(len(rows) == 100 and (pd.Series(Y, X["a"])[rows["a"]] == labels).all())
        return pellucid.adapt(LogisticRegression().fit(rows, labels).predict_proba, returns="probabilities")

    model = pellucid.adapt(LogisticRegression().fit(X, Y).predict_proba, returns="probabilities")
    (row,) = method("recourse", model, train=train, retrains=20).fit(X, Y).explain(X[:1])
    assert seen == [True] * 20 and 0.5 < row.stability[0] < 1


def test_a_class_and_a_category_of_one_row_are_in_every_retrain():
    rows = pd.DataFrame({"job": ["pilot", *["cook", "clerk"] * 30], "shift": ["day"] * 61})
    labels = ["rare", *["no", "yes"] * 30]
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(rows, labels)
    (row,) = method("recourse", model, retrains=20).fit(rows[::-1], labels[::-1]).explain(rows[1:2], "yes")
    assert row.instances["job"][0] == "clerk" and row.stability[0] == 15.5 / 16


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (pellucid.adapt(lambda rows: rows["a"], returns="logits"), "cannot be cloned"),
        (FrozenEstimator(LogisticRegression().fit(X, Y)), "cannot be cloned"),
        (LogisticRegression().fit(X, Y, sample_weight=1 + 5 * Y), "unlike all"),
        (LogisticRegression().fit(X, Y).set_params(solver="none"), "could not be trained"),
    ],
)
def test_no_chance_is_stated_where_retrains_cannot_stand_for_the_model(model, why):
    with pytest.warns(UserWarning, match=f"Stability will not be measured.*{why}"):
        explainer = method("recourse", model, retrains=20).fit(X, Y)
    result = explainer.explain(X[:1])
    assert np.isnan(result[0].stability[0]) and "not measured" in str(result)


def test_a_catboost_with_categories_is_retrained():
    model = catboost.CatBoostClassifier(5, cat_features=["town"], verbose=0, allow_writing_files=False, thread_count=1)
    rows, labels = LOANS[["age", "town"]], LOANS["age"] > 40
    (row,) = method("recourse", model.fit(rows, labels), retrains=20).fit(rows, labels).explain(rows[:1])
    assert row.stability[0] > 0.9


def test_labels_that_do_not_suit():
    explainer = method("recourse", LogisticRegression().fit(X, Y))
    with pytest.raises(DataError, match="each of the 1,500 rows"):
        explainer.fit(X, Y[1:])
    with pytest.raises(DataError, match="the model's are 0, 1"):
        explainer.fit(X, Y + 1)
    with pytest.raises(NotFittedError, match="train needs the labels"):
        method("recourse", explainer.adapter, train=print).fit(X).explain(X[:1])


def test_answers_work_anywhere_in_their_ranges(study):
    explainer, declined, _ = study
    rng = np.random.default_rng(1)
    works = []
    for row in explainer.explain(declined, count=2):
        for number, changes in enumerate(row.changes):
            drawn = row.instances.iloc[[number] * 100].copy()
            for change in changes:
                low, high = change.works
                column = X[change.feature]
                assert change.new in change.works
                drawn[change.feature] = rng.uniform(
                    column.min() if low is None else low, column.max() if high is None else high, 100
                )
            works.append(explainer.adapter.labels(drawn).mean())
    assert np.mean(works) > 0.995


@pytest.mark.parametrize("name", ["recourse", "cem", "counterfactual-proto"])
def test_by_default_answers_are_round_and_keep_a_margin(name):
    result = method(name, BANK).fit(LOANS).explain(REFUSED)
    assert result.found.all() and (score(answers(result)) > 0.5).all()
    assert all(np.isnan(row.stability[0]) and "was not measured" in row.sentence() for row in result)
    incomes = [change.new for row in result for change in row.changes[0] if change.feature == "income"]
    assert incomes and all(income % 100 == 0 for income in incomes)


def test_counterfactual_stays_at_the_boundary_unless_asked():
    explainer = method("counterfactual", BANK, frozen=["grade", "town", "owner", "age"]).fit(LOANS)
    nearest = explainer.explain(REFUSED)
    assert (score(answers(nearest)) < 0.01).all()
    assert (score(answers(explainer.explain(REFUSED, stability=0.95))) > 0.5).all()


def test_a_spike_is_passed_over_and_the_range_is_stated():
    explainer = method("recourse", working_between((2990, 3120), (7000, 12_050))).fit(LINE)
    (row,) = explainer.explain(LINE[:1])
    low, high = row.changes[0][0].works
    assert 7000 < low < 8500 and 11_000 <= high <= 12_050 and f"gain is between {low} and {high}" in row.sentence()
    assert explainer.explain(LINE[:1], stability=0)[0].instances["gain"][0] == 2990
    (row,) = method("recourse", working_between((7000, np.inf))).fit(LINE).explain(LINE[:1])
    assert row.changes[0][0].works[1] is None and "gain is at least" in row.sentence()


def test_where_only_a_spike_works_it_is_given():
    (row,) = method("recourse", working_between((2900, 3120))).fit(LINE).explain(LINE[:1])
    assert 2900 <= row.instances["gain"][0] <= 3120


def test_a_regression_target_is_passed_by_a_margin():
    model = LinearRegression().fit(X, X["a"] * 100)
    (row,) = method("recourse", model).fit(X).explain(X[:1].assign(a=0.0), (100, None))
    assert 110 < row.predictions[0] < 100 + model.predict(X).std()


@pytest.mark.parametrize("name", ["recourse", "counterfactual", "counterfactual-rl"])
def test_other_models_agree(name):
    model = LogisticRegression().fit(X, Y)
    others = [booster(1), LinearSVC().fit(X[X.columns[::-1]], Y), pellucid.adapt(booster(2).predict, returns="labels")]
    explainer = method(name, model, models=others, **{"max_steps": 400} if name.endswith("rl") else {}).fit(X)
    result = explainer.explain(X[model.predict(X) == 0][:10], 1)
    assert result.found.mean() >= 0.8
    assert all((pellucid.adapt(judge).labels(answers(result)) == 1).all() for judge in [model, *others])


def test_a_model_that_never_agrees_is_named_as_the_obstacle():
    never = pellucid.adapt(lambda rows: np.full(len(rows), -1.0), returns="logits", classes=BANK.classes)
    (row,) = method("recourse", BANK, models=[never], budget=2000).fit(LOANS).explain(REFUSED[:1])
    assert row.obstacles == ("models",) and "other models did not all agree" in row.reason


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (LogisticRegression().fit(X[["a", "b"]], Y), "other columns than the explained model: it lacks 'c'"),
        (LogisticRegression().fit(X.assign(f=1), Y), "also takes 'f'"),
        (LogisticRegression().fit(X.to_numpy()[:, :3], Y), "takes 3 columns"),
        (LinearRegression().fit(X, Y), "Both must be classifiers"),
        (LogisticRegression().fit(X, np.array(["no", "yes"])[Y]), "has the classes 'no', 'yes'"),
    ],
)
def test_models_that_do_not_suit(other, message):
    with pytest.raises(ModelError, match=message):
        method("recourse", LogisticRegression().fit(X, Y), models=[other]).fit(X).explain(X[:1])


def test_stability_needs_a_fitted_table():
    with pytest.raises(NotFittedError, match="'stability' needs data"):
        method("counterfactual", BANK, stability=0.9).explain(REFUSED)
    with pytest.raises(OptionError, match="is for tables"):
        method("counterfactual", lambda x: x.sum(axis=(1, 2)), stability=0.9).explain(np.ones((1, 8, 8)), (0, 1))


def small_booster():
    return lightgbm.LGBMClassifier(n_estimators=40, verbose=-1, n_jobs=1)


def test_spaces_in_names_change_no_stability_though_lightgbm_replaces_them():
    def stability(rows):
        return (
            method("recourse", small_booster().fit(rows, Y), retrains=20).fit(rows, Y).explain(rows[:1])[0].stability[0]
        )

    assert stability(X.add_prefix("the ")) == stability(X)


def test_weights_that_fit_is_not_told_of_are_noticed():
    model = small_booster().fit(X, Y, sample_weight=1 + Y)
    with pytest.warns(UserWarning, match="sample_weight"):
        explainer = method("recourse", model).fit(X, Y)
    assert np.isnan(explainer.explain(X[:1])[0].stability).all()


@pytest.mark.parametrize("by_function", [False, True])
def test_stability_is_that_of_retrains_with_the_weights(by_function, tmp_path):
    def train(rows, labels, sample_weight):
        return make_pipeline(LogisticRegression()).fit(rows, labels, logisticregression__sample_weight=sample_weight)

    weights = 3 - 2 * Y
    model = train(X, Y, weights)
    explainer = method("recourse", model, train=train if by_function else None).fit(X, Y, sample_weight=weights)
    if not by_function:
        explainer.save(tmp_path / "explainer")
        explainer = pellucid.load(tmp_path / "explainer", model)
    result = explainer.explain(X[model.predict(X) == 0][:20], 1)
    advice = pd.concat([row.instances for row in result])
    samples = np.random.default_rng(0).integers(len(X), size=(100, len(X)))
    survived = np.mean([train(X.iloc[rows], Y[rows], weights[rows]).predict(advice) for rows in samples])
    assert np.mean([row.stability for row in result]) == pytest.approx(survived, abs=0.05)
    with pytest.raises(DataError, match="each of the 1,500 rows"):
        method("recourse", model).fit(X, Y, sample_weight=weights[1:])
