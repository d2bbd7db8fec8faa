"""The errors that are stated for Shapley values over backgrounds of any size and weights, at default options.

The truth comes from the exact algorithms, which the judge `shapley` holds against brute force.
"""

import attrs
import lightgbm
import numpy as np
from sklearn.calibration import CalibratedClassifierCV

from claims import tables
from claims.judges.shapley import CONVERGED_ERROR
from claims.verdicts import Verdict
from support.helpers import method

ROUTES = "behind a link", "black box", "summarised background", "black box of skewed columns"
ROWS = 3
SETTINGS = {"n_estimators": 15, "num_leaves": 12, "learning_rate": 0.3, "verbose": -1, "n_jobs": 1}


def judge(seed):
    rng = np.random.default_rng(seed)
    route = ROUTES[seed % len(ROUTES)]
    width = rng.integers(10, 14) if route == "behind a link" else rng.integers(12, 40)
    drawn = tables.draw(rng, width, 2000)
    X = drawn.X.assign(**{name: column.cat.codes for name, column in drawn.X.select_dtypes("category").items()})
    X = X.to_numpy(float)
    size = int(np.exp(rng.uniform(np.log(150 if route == "summarised background" else 8), np.log(1990))))
    weights = rng.exponential(size=size) if rng.random() < 0.2 else None

    def explained(name, model, **options):
        explainer = method(name, model, seed=seed, progress=False, **options)
        return explainer.fit(X[:size], sample_weight=weights).explain(X[-ROWS:])

    booster = lightgbm.LGBMClassifier(**SETTINGS)
    if route == "behind a link":
        curve = rng.choice(["isotonic", "sigmoid"])
        model = CalibratedClassifierCV(booster, method=curve, cv=2).fit(X, drawn.labels("two"))
        result, truth = explained("shap", model), explained("shap", model, budget=2**30)
    elif route == "black box of skewed columns":
        X = np.exp(rng.uniform(0.5, 2, width) * rng.normal(size=X.shape))
        pairs = np.triu(rng.normal(size=(width, width)) * (rng.random((width, width)) < 1 / width), 1)
        slopes = rng.normal(size=width)
        result = explained("shap", lambda rows: rows @ slopes + (rows @ pairs * rows).sum(axis=1))
        changes, sums = X[-ROWS:, None] - X[:size], X[-ROWS:, None] + X[:size]
        of_pairs = np.average(changes * (slopes + sums @ (pairs + pairs.T) / 2), axis=1, weights=weights)
        truth = attrs.evolve(result, values=of_pairs[..., None])
    else:
        trees = booster.fit(X, drawn.labels("two")).booster_
        truth = explained("tree-shap", trees)
        summary = {"background_size": 50, "budget": 256, "summary": rng.choice(["kmeans", "sample"])}
        name, options = ("shap", {}) if route == "black box" else ("kernel-shap", summary)
        result = explained(name, lambda rows: trees.predict(rows, raw_score=True, num_threads=1), **options)
    if result.info["exact"]:
        return []

    case = f"{seed}: {route}, {width} columns, {size} rows, {'even' if weights is None else 'weighted'}"
    errors = np.abs(result.values - truth.values)
    worst = errors.max(axis=(1, 2)) / np.abs(truth.values).max(axis=(1, 2))
    verdicts = [
        Verdict.of(
            f"within two standard errors, {route}",
            case,
            (errors <= 2 * result.stderr)[errors > 1e-9 * np.abs(truth.values).max()],
        ),
        Verdict.of("shap: converged", case, (worst <= CONVERGED_ERROR)[result.converged]),
    ]
    if route == "behind a link":
        verdicts.append(Verdict.of("behind a link: no error over 3% of the row's largest value", case, worst < 0.03))
    return verdicts
