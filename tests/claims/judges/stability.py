"""Judges the stated stability of default answers, by training the model again on bootstrap samples of its own."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn import discriminant_analysis, ensemble, linear_model, neighbors, neural_network, svm, tree

from claims.verdicts import Verdict
from pellucid import registry

QUERIES = 25
RETRAINS = 100  # So many that their own error is small beside the tolerance.
TOLERANCE = 0.05

# Each is made from a seed.
CLASSIFIERS = {
    "booster": lambda seed: lightgbm.LGBMClassifier(n_estimators=25, random_state=seed, n_jobs=1, verbose=-1),
    "tree": lambda seed: tree.DecisionTreeClassifier(min_samples_leaf=5, random_state=seed),
    "forest": lambda seed: ensemble.RandomForestClassifier(10, min_samples_leaf=3, random_state=seed),
    "logistic": lambda seed: linear_model.LogisticRegression(),
    "quadratic": lambda seed: discriminant_analysis.QuadraticDiscriminantAnalysis(),
    "neighbours": lambda seed: neighbors.KNeighborsClassifier(9),
    "kernel": lambda seed: svm.SVC(),
    "network": lambda seed: neural_network.MLPClassifier(16, solver="lbfgs", max_iter=40, random_state=seed),
}
REGRESSORS = {
    "ridge": lambda seed: linear_model.Ridge(),
    "regression booster": lambda seed: lightgbm.LGBMRegressor(n_estimators=25, random_state=seed, n_jobs=1, verbose=-1),
}
MODELS = CLASSIFIERS | REGRESSORS


def draw_table(rng, noise):
    """Rows of correlated numbers, counts and a flag, and a noisy score of them."""
    count = rng.choice([300, 1000])
    numbers = rng.normal(size=(count, 4)) + rng.uniform(0, 1) * rng.normal(size=(count, 1))
    X = pd.DataFrame(numbers, columns=list("abcd")).assign(n=rng.poisson(2, count), flag=rng.integers(2, size=count))
    signal = X.to_numpy() @ rng.normal(size=6) + rng.normal() * X["a"] * X["b"] + rng.normal() * np.sin(2 * X["c"])
    return X, (signal / signal.std() + rng.normal(0, noise, count)).to_numpy()


def stated_and_survived(seed):
    """The case, and for each answer its stated stability and the share of retrains that honour it."""
    rng = np.random.default_rng(seed)
    name = list(MODELS)[seed % len(MODELS)]
    noise = rng.choice([0.2, 0.8, 2])
    X, score = draw_table(rng, noise)
    cut = np.quantile(score, 0.6)
    y, target, least = (score, (cut, None), cut) if name in REGRESSORS else ((score > cut).astype(int), 1, 1)
    model = MODELS[name](0).fit(X, y)
    queries = X[model.predict(X) < least][:QUERIES]
    result = registry.get("recourse")(model, budget=2000, progress=False).fit(X, y).explain(queries, target)
    answers = pd.concat([row.instances for row in result])
    stated = np.concatenate([row.stability for row in result])
    samples = rng.integers(len(X), size=(RETRAINS, len(X)))
    retrained = (MODELS[name](1 + number).fit(X.iloc[rows], y[rows]) for number, rows in enumerate(samples))
    survived = np.mean([other.predict(answers) >= least for other in retrained], axis=0)
    return f"{seed}: {name}; {len(X)} rows; noise {noise}", stated, survived


def judge(seed):
    with warnings.catch_warnings(action="ignore"):
        case, stated, survived = stated_and_survived(seed)
    if np.isnan(stated).all():  # A stability that was not measured claims nothing.
        return []
    return [Verdict.of("stability within 5 points", case, abs(stated.mean() - survived.mean()) <= TOLERANCE)]
