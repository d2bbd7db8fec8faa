"""`shap` on boosters in three calibrated folds, with default options and on one thread: its time, and its errors.

python benchmarks/shap_links.py [NAME ...]

Targets: no error is over 3% of its row's largest value, and 1,000 rows take under 30 s. The sampler was designed on
Adult and HELOC, so the errors of the other tables count.
"""

import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.calibration import CalibratedClassifierCV

from common import adult, data, machine, report, timed
from pellucid import registry

ROWS = 1000
JUDGED_ROWS = 60
BACKGROUND = 100
MAX_ENUMERATED = 13  # Columns. A wider table's truth is sampled, with a fifth of the default error.


def cases():
    def booster(trees=100):
        return lightgbm.LGBMClassifier(n_estimators=trees, n_jobs=1, verbose=-1)

    yield "Adult", booster(), "isotonic", *adult()[:2]
    lines = pd.read_csv(data("heloc.csv.gz"))
    yield "HELOC", booster(), "isotonic", lines.drop(columns="RiskPerformance"), lines["RiskPerformance"]
    deep = xgboost.XGBClassifier(n_jobs=1)
    yield "HELOC, XGBoost", deep, "sigmoid", lines.drop(columns="RiskPerformance"), lines["RiskPerformance"]
    loans = pd.read_csv(data("german.data"), sep=" ", header=None).add_prefix("x")
    loans = loans.astype(dict.fromkeys(loans.select_dtypes(exclude="number"), "category"))
    with_categories = xgboost.XGBClassifier(enable_categorical=True, n_jobs=1)
    yield "German Credit, XGBoost", with_categories, "isotonic", loans.drop(columns="x20"), loans["x20"] - 1
    wines = pd.read_csv(data("winequality-white.csv"), sep=";")
    yield "white wine, sigmoid", booster(), "sigmoid", wines.drop(columns="quality"), wines["quality"] > 6
    bikes = pd.read_csv(data("bike-hour.csv")).drop(columns=["instant", "dteday", "casual", "registered"])
    yield "bikes", booster(), "isotonic", bikes.drop(columns="cnt"), bikes["cnt"] > 300
    yield "bikes, 300 trees", booster(300), "isotonic", bikes.drop(columns="cnt"), bikes["cnt"] > 300


def measured(model, X):
    def explained(background, rows, **options):
        return registry.get("shap")(model, n_jobs=1, progress=False, **options).fit(background).explain(rows)

    def worst_errors(result):
        return 100 * np.abs(result.values[:JUDGED_ROWS] - truth).max(axis=1) / np.abs(truth).max(axis=1)

    background, rows = X[:BACKGROUND], X[-ROWS:]
    finer = {"budget": 2**30} if X.shape[1] <= MAX_ENUMERATED else {"tolerance": 0.0014, "budget": 10**7, "seed": 1}
    truth = explained(background, rows[:JUDGED_ROWS], **finer).values
    explained(X, rows[:20], rescale=True), explained(X, rows[:20])  # Compiles.
    seconds, result = timed(lambda: explained(background, rows))
    rescaled_seconds, rescaled = timed(lambda: explained(background, rows, rescale=True))
    holds = np.abs(result.values[:JUDGED_ROWS] - truth) <= 2 * result.stderr[:JUDGED_ROWS]
    return {
        "columns": X.shape[1],
        "seconds": seconds,
        "with all rows as background": timed(lambda: explained(X, rows))[0],
        "median error, %": np.median(worst_errors(result)),
        "worst": worst_errors(result).max(),
        "hold, %": 100 * holds[truth != 0].mean(),
        "rescaled: seconds": rescaled_seconds,
        "its median error": np.median(worst_errors(rescaled)),
        "its worst": worst_errors(rescaled).max(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = []
    for name, estimator, curve, X, y in cases():
        if sys.argv[1:] and not any(part in name for part in sys.argv[1:]):
            continue
        order = np.random.default_rng(0).permutation(len(X))
        X, y = (getattr(part, "iloc", part)[order] for part in (X, y))
        results.append({"data": name} | measured(CalibratedClassifierCV(estimator, method=curve, cv=3).fit(X, y), X))
    report(machine(), results)
