"""The summary names what was planted, and nothing on clean data."""

import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import special
from sklearn import metrics
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils import shuffle

import pellucid
from pellucid.data import Column
from pellucid_report import report
from pellucid_report.analysis import columns, comparisons, curves, protected, quality, slices
from pellucid_report.analysis.quality import Answers


def people(seed, count=3000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, 4)), columns=list("abcd"))
    X["region"] = rng.integers(5, size=count)
    chance = special.expit(2.5 * X["a"] - 2 * X["b"] + X["c"])
    return X, (rng.random(count) < chance).to_numpy().astype(int), chance.to_numpy()


def findings(model, X, y, **options):
    made = report(model, X, y, include_rows=False, **options)
    assert not made.problems
    return {finding.kind: finding.text for finding in reversed(made.findings)}


def answers_of(chance, y):
    return Answers((chance > 0.5).astype(int), np.c_[1 - chance, chance], y, (0, 1))


def columns_of(X):
    return [Column.of_values(X[name].to_numpy()) for name in X]


def test_on_clean_data_there_is_only_the_verdict():
    X, y, _ = people(0)
    model = LogisticRegression().fit(*people(1)[:2])
    made = report(model, X, y, by="region", against=model, baseline=people(2)[:2], include_rows=False)
    assert not made.findings and not made.problems and "found nothing" in made.html
    assert (
        f"right on {model.score(X, y):.1%} of 3,000 rows, against {max(y.mean(), 1 - y.mean()):.1%}" in made.summary[0]
    )
    assert "by a (" in made.summary[1] and "higher values speak against 1), then c" in made.summary[1]


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([100, 1000, 10_000]))
def test_the_true_probabilities_raise_no_finding(seed, count):
    X, y, chance = people(seed, count)
    answers = answers_of(chance, y)
    assert not slices.findings(slices.weak_slices(columns_of(X), answers), answers)
    assert not curves.poor_calibration(curves.calibration(answers)) and not columns.leaks(columns_of(X), answers)
    assert not comparisons.worse_cohorts("region", comparisons.cohorts_of(X["region"].to_numpy()), answers)
    assert not comparisons.shift_of("a", X["a"].to_numpy(), people(seed + 1, count)[0]["a"].to_numpy(), 1).is_clear


def test_a_leak_an_id_and_a_near_copy_are_named():
    X, y, _ = people(0)
    rng = np.random.default_rng(1)
    X = X.assign(refund=np.where(rng.random(len(y)) < 0.02, 1 - y, y) * rng.uniform(1, 9, len(y)))
    X = X.assign(
        CustomerId=rng.permutation(len(y)) * 977, fee=X["refund"] / 10, twin=X["a"] + 0.05 * rng.normal(size=len(y))
    )
    found = findings(lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1).fit(X, y), X, y)
    assert found["leak"].split(" may leak")[0] in ("refund", "fee") and found["id"].startswith(
        "CustomerId looks like an ID"
    )
    assert "correlation" in found


@pytest.mark.parametrize("was_in_training", [False, True])
def test_a_weak_slice_and_a_shift_are_named(was_in_training):
    def with_noise(seed):
        X, y, _ = people(seed, 6000)
        return X, np.where(X["region"] == 4, np.random.default_rng(seed + 9).integers(2, size=len(y)), y)

    X, y = with_noise(0)
    training = with_noise(1) if was_in_training else people(1, 6000)[:2]
    model = lightgbm.LGBMClassifier(n_estimators=60, num_leaves=12, n_jobs=1, verbose=-1).fit(*training)
    found = findings(model, X, y, by="region", baseline=X.assign(d=X["d"] + 0.7))
    assert found["slice"].startswith("Where region > 3, ") and found["cohort"].startswith("Where region is 4")
    assert found["shift"].startswith("d has shifted") and "leak" not in found


def test_a_regression_that_misses_in_one_place():
    X, _, _ = people(0)
    y = X["a"] + X["b"] + np.random.default_rng(1).normal(size=len(X)) * np.where(X["d"] > 1, 3, 0.5)
    found = findings(LinearRegression().fit(X, y), X, y, by="region")
    assert list(found) == ["slice"] and found["slice"].startswith("Where d > ")


def test_poor_calibration_a_weak_model_and_a_better_challenger():
    X, y, _ = people(0)
    model = pellucid.adapt(lambda rows: 6 * rows["d"], returns="logits", classes=[0, 1])
    assert {"calibration", "weak model", "challenger"} <= set(
        findings(model, X, y, against=LogisticRegression().fit(X, y))
    )


def test_the_curves_agree_with_scikit_learn():
    _, y, chance = people(0)
    counts = curves.counts_at(answers_of(chance, y), 1)
    area = np.trapezoid(counts.true_positives / counts.positives, counts.false_positives / counts.negatives)
    assert area == pytest.approx(metrics.roc_auc_score(y, chance), abs=1e-3)
    assert quality.scores(answers_of(chance, y))["balanced accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(y, chance > 0.5)
    )


def test_a_typical_case_is_never_a_mistake():
    chance = np.linspace(0.01, 0.99, 99)
    y = (chance > 0.5).astype(int)
    y[20:30] = 1
    y[70:80] = 0
    typical = [row for row, why in quality.telling(answers_of(chance, y)).items() if "typical" in why]
    assert len(typical) == 2 and (y[typical] == (chance[typical] > 0.5)).all()


@pytest.mark.parametrize("one_hot", [False, True])
def test_advice_leaves_protected_traits_alone_unless_told_otherwise(one_hot):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "Sex": rng.choice(["male", "female"], 200),
            "Age": rng.integers(1, 70, 200),
            "fare": rng.integers(100, size=200),
        }
    )
    is_female = X["Sex"] == "female"
    X = pd.get_dummies(X) if one_hot else X

    def logits(rows):
        return (
            4 * (rows["Sex_female"] if one_hot else rows["Sex"] == "female")
            - rows["Age"] / 20
            + rows["fare"] / 25
            - 2.005
        )

    model = pellucid.adapt(logits, returns="logits")
    row = int(np.argmax(~is_female & logits(X).between(-2, -1)))
    made = report(model, X, rows=[row])
    flips = ((logits(X) > 0) != (logits(X) + np.where(is_female, -4, 4) > 0)).mean()
    assert "fare were" in made.html and "Sex were" not in made.html and "Age were" not in made.html
    assert f"flips the decision for {flips:.1%}" in made.findings[0].text and "Advice never changes Sex" in made.html
    assert "Sex were female" in report(model, X, rows=[row], may_change=list(X.filter(like="Sex"))).html


def test_traits_are_known_by_whole_words():
    names = ["native-country", "ApplicantGender", "race_White", "Essex", "trace", "alternative", "birth_weight"]
    assert [bool(protected.trait_of(name)) for name in names] == [True] * 3 + [False] * 4


def test_a_shared_page_names_no_extreme_value_and_no_tiny_cohort():
    X, y, _ = people(0, 500)
    X.loc[0, "a"] = 987_654.0
    cabins = ["secret"] * 2 + ["deck"] * 498
    made = report(
        LogisticRegression().fit(X[1:], y[1:]), X, y, by=cabins, baseline=X.assign(a=X["a"] - 2), include_rows=False
    )
    data = made.html.partition("<script>")[0]
    assert not re.search(r"987,?65", re.sub(r"\.\d+", "", data)) and "secret" not in data and "a has shifted" in data


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_strong_honest_columns_are_no_leak(load):
    X, y = shuffle(*load(return_X_y=True, as_frame=True), random_state=0)
    assert not columns.leaks(columns_of(X), Answers(y.to_numpy(), None, y.to_numpy(), (0, 1, 2)))
