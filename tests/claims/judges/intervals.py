"""Intervals that stand for a sample of rows, against the same figure for the population that it was drawn from."""

import functools

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from claims.verdicts import Verdict
from pellucid_dive.attributes.shifts import AttributeChanges
from pellucid_dive.auditing.confirmation import interval
from support.helpers import method

POPULATION = 20_000
GRID = {"normal": np.linspace(-1.5, 1.5, 7), "skewed": np.linspace(0.3, 3, 7)}


def population(rng):
    """Correlated columns of three kinds, a smooth model with interactions, and noisy labels."""
    hidden = rng.normal(size=(POPULATION, 3)) + rng.uniform(0, 1) * rng.normal(size=(POPULATION, 1))
    X = pd.DataFrame({"normal": hidden[:, 0], "skewed": np.exp(hidden[:, 1] / 2), "flag": 1 * (hidden[:, 2] > 0.5)})
    weights = rng.normal(size=5)

    def model(rows):
        a, b, c = (rows[name].to_numpy() for name in X)
        return weights @ [a, np.log(b), c, np.tanh(a) * b, np.sin(a * c)]

    return X, model, model(X) + rng.normal(size=POPULATION)


def curves(name, X, model, y, rows):
    explainer = method(name, model, progress=False)
    found, truth = (explainer.explain(data, list(GRID), grid=GRID) for data in (X.iloc[rows], X))
    return [np.abs(found[feature].values - truth[feature].values) <= 2 * found[feature].stderr for feature in GRID]


def within(interval, truth):
    return (interval[0] <= truth) & (truth <= interval[1])


def pd_variance(X, model, y, rows):
    explainer = method("pd-variance", model, progress=False)
    return within(explainer.explain(X.iloc[rows]).interval, explainer.explain(X).values)


def permutation_importance(X, model, y, rows):
    shuffled = (X.assign(**{name: np.roll(X[name], 1)}) for name in X)
    truth = [np.mean((model(data) - y) ** 2 - (model(X) - y) ** 2) for data in shuffled]
    result = method("permutation-importance", model, progress=False).explain(X.iloc[rows], y[rows])
    return within(result.interval, np.array(truth)[:, None])


def attributions(X, y, depth):
    tree = DecisionTreeClassifier(max_depth=depth, random_state=0).fit(X[:1000], y[:1000] > np.median(y))
    return method("tree-shap", tree, progress=False).explain(X)


def mean_sizes(X, model, y, rows):
    whole = attributions(X, y, 5)
    truth = np.abs(whole.values).mean(axis=0)
    return within(whole[rows].importance().interval, truth)[truth > 0]


def comparison(X, model, y, rows):
    first, second = attributions(X, y, 3), attributions(X, y, 6)
    truth = np.abs(second.values).mean(axis=0) - np.abs(first.values).mean(axis=0)
    others = rows if len(rows) % 2 else (rows + 1) % POPULATION  # The same rows, or other ones.
    return within(first[rows].compare(second[others]).interval, truth)[truth != 0]


@functools.cache
def advice():
    X, _, y = population(np.random.default_rng(0))
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y > np.median(y))
    return method("recourse", tree, progress=False).fit(X[:2000]).explain(X[~tree.predict(X)][:300], True)


def mean_distance(X, model, y, rows):
    summary = advice()[rows[: len(rows) // 3] % len(advice())].summary()
    return np.abs(np.subtract(summary.groups["distance"], advice().summary().groups["distance"])) <= summary.margins


def flip_rate(X, model, y, rows):
    flips = y > y[0]
    return within(interval(flips[rows], 0.95), flips.mean())


def shifts(X, model, y, rows):
    """The columns stand in for how far counterfactuals move three attributes. All intervals must hold at once."""
    moves = X.to_numpy()
    targets = 1 * (y > np.median(y))
    means = np.array([moves[targets == target].mean(axis=0) for target in (0, 1)])
    truth = pd.DataFrame(means - means.mean(axis=0), columns=X.columns)
    changes = AttributeChanges(list(X), moves[rows], 0 * moves[rows], np.ones(3), np.arange(len(rows)), 0.2, 0.95)
    return all(
        shift.low <= truth[shift.attribute][shift.target] <= shift.high for shift in changes.towards(targets[rows])
    )


KINDS = {
    "partial dependence": functools.partial(curves, "partial-dependence"),
    "ALE": functools.partial(curves, "ale"),
    "pd-variance": pd_variance,
    "permutation importance": permutation_importance,
    "importance() of attributions": mean_sizes,
    "compare() of attributions": comparison,
    "mean distance of advice": mean_distance,
    "the audit's flip rate": flip_rate,
    "the audit's shifts": shifts,
}


def judge(seed):
    rng = np.random.default_rng(seed)
    name = list(KINDS)[seed % len(KINDS)]
    X, model, y = population(rng)
    rows = rng.choice(POPULATION, int(np.exp(rng.uniform(np.log(100), np.log(600)))), replace=False)
    return [Verdict.of(f"within the interval, {name}", f"{seed}: {len(rows)} rows", KINDS[name](X, model, y, rows))]
