"""A rule for a table that `holds` has the precision asked for, and its figures are true.

The oracle asks the model about 20,000 samples of the rule, and counts the fitted rows by the rule's own conditions. A
precision counts as too low if it is so by more than three of the oracle's standard errors.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import pellucid
from claims.verdicts import Verdict

REACHED = "an anchor has the precision asked for (95%)"
BOUNDED = "an anchor's precision is above its lower bound (95%)"
COUNTED = "an anchor's coverage and its precision on real rows"
_SAMPLES = 20_000
_ROWS = 3


def draw(rng):
    """A table with related, whole and constant columns, and a model of noisy labels."""
    rows, width = rng.choice([100, 400]), rng.integers(2, 7)
    values = rng.normal(size=(rows, width)) @ (np.eye(width) + rng.choice([0, 0.5]) * rng.normal(size=(width, width)))
    X = pd.DataFrame(values, columns=[f"x{number}" for number in range(width)])
    X = X.assign(x0=X["x0"].round(), flag=rng.integers(2, size=rows), constant=1.0)
    signal = X.to_numpy() @ rng.normal(size=X.shape[1]) + X["x0"] * X["x1"] + rng.normal(size=rows)
    y = pd.qcut(signal, rng.integers(2, 4), labels=False)
    models = [
        LogisticRegression(),
        DecisionTreeClassifier(max_depth=5, random_state=0),
        RandomForestClassifier(5, max_depth=4, random_state=0),
    ]
    return X, models[rng.integers(3)].fit(X, y)


def _meets(X, anchor):
    met = np.ones(len(X), bool)
    for condition in anchor.conditions:
        values = X[condition.feature].to_numpy()
        if condition.kind == "equal":
            met &= values == condition.value
        if condition.low is not None:
            met &= values > condition.low
        if condition.high is not None:
            met &= values <= condition.high
    return met


def judge(seed):
    rng = np.random.default_rng(seed)
    X, model = draw(rng)
    options = {"threshold": float(rng.choice([0.8, 0.95, 0.95])), "noise": float(rng.choice([0.3, 0.3, 1]))}
    explainer = pellucid.registry.get("anchor-tabular")(model, seed=seed, progress=False, **options).fit(X)
    predictions = model.predict(X)
    claims = {REACHED: [], BOUNDED: [], COUNTED: []}
    for row, anchor in enumerate(explainer.explain(X[:_ROWS])):
        covered = _meets(X, anchor)
        on_real_rows = np.mean(predictions[covered] == predictions[row])
        counted = [covered.mean(), covered.sum(), on_real_rows]
        claims[COUNTED].append(np.allclose([anchor.coverage, anchor.support, anchor.data_precision], counted))
        if not anchor.holds:
            continue
        samples = explainer.perturb(X[row : row + 1], anchor, _SAMPLES, seed=seed + 1)
        precision = np.mean(model.predict(samples) == predictions[row])
        at_most = precision + 3 * np.sqrt(precision * (1 - precision) / _SAMPLES)
        claims[REACHED].append(_meets(samples, anchor).all() and min(at_most, on_real_rows) >= explainer.threshold)
        claims[BOUNDED].append(at_most >= anchor.precision_lower)
    case = f"{seed} {type(model).__name__} {options}"
    return [Verdict.of(claim, case, holds) for claim, holds in claims.items()]
