"""`shap` on boosters in three calibrated folds, with default options: its time, and its errors.

The sampler was designed on Adult and HELOC, so the errors of the other tables count.
"""

import lightgbm
import numpy as np
import xgboost
from sklearn.calibration import CalibratedClassifierCV

from benchmarks.runner import Benchmark, Table, Target, options
from benchmarks.runner.cells import percent
from benchmarks.support import tables
from benchmarks.support.timing import timed
from pellucid import registry

benchmark = Benchmark(tables=["shap-links"], options=[options.ONLY])

ROWS = 1000
JUDGED_ROWS = 60
BACKGROUND = 100
MAX_ENUMERATED = 13  # Columns. A wider table's truth is sampled, with a fifth of the default error.


def cases():
    """For each: the booster, the curve that calibrates it, the rows and their labels."""

    def booster(trees=100):
        return lightgbm.LGBMClassifier(n_estimators=trees, n_jobs=1, verbose=-1)

    loans, ratings = tables.german_credit()
    loans = loans.astype(dict.fromkeys(loans.select_dtypes(exclude="number"), "category"))
    wines, grades = tables.wines("white")
    hours, rentals = tables.bikes()
    with_categories = xgboost.XGBClassifier(enable_categorical=True, n_jobs=1)
    return {
        "Adult": (booster(), "isotonic", *tables.adult_codes()[:2]),
        "HELOC": (booster(), "isotonic", *tables.heloc()),
        "HELOC, XGBoost": (xgboost.XGBClassifier(n_jobs=1), "sigmoid", *tables.heloc()),
        "German Credit, XGBoost": (with_categories, "isotonic", loans, ratings - 1),
        "white wine": (booster(), "sigmoid", wines, grades > 6),
        "bike rentals": (booster(), "isotonic", hours, rentals > 300),
        "bike rentals, 300 trees": (booster(300), "isotonic", hours, rentals > 300),
    }


def measured(name, model, X):
    """A case's line, and its targets."""

    def explained(background, rows, **settings):
        return registry.get("shap")(model, n_jobs=1, progress=False, **settings).fit(background).explain(rows)

    def worst_errors(result):
        return np.abs(result.values[:JUDGED_ROWS] - truth).max(axis=1) / np.abs(truth).max(axis=1)

    background, rows = X[:BACKGROUND], X[-ROWS:]
    finer = {"budget": 2**30} if X.shape[1] <= MAX_ENUMERATED else {"tolerance": 0.0014, "budget": 10**7, "seed": 1}
    truth = explained(background, rows[:JUDGED_ROWS], **finer).values
    explained(X, rows[:20], rescale=True), explained(X, rows[:20])  # Compiles.
    seconds, result = timed(lambda: explained(background, rows))
    rescaled_seconds, rescaled = timed(lambda: explained(background, rows, rescale=True))
    holds = np.abs(result.values[:JUDGED_ROWS] - truth) <= 2 * result.stderr[:JUDGED_ROWS]
    seconds_with_all, _ = timed(lambda: explained(X, rows))
    line = {
        "data": name,
        f"seconds, with {BACKGROUND} background rows": round(seconds),
        "with all rows": round(seconds_with_all),
        "median error": percent(np.median(worst_errors(result)), 1),
        "worst": percent(worst_errors(result).max(), 1),
        "intervals that hold": percent(holds[truth != 0].mean()),
        "rescaled: seconds": rescaled_seconds,
        "its median error": percent(np.median(worst_errors(rescaled))),
        "its worst": percent(worst_errors(rescaled).max()),
    }
    targets = [
        Target(f"{name}: the worst error", worst_errors(result).max(), most=0.03),
        Target(f"{name}: seconds with {BACKGROUND} background rows", seconds, most=30),
        Target(f"{name}: seconds with all rows", seconds_with_all, most=30),
    ]
    return line, targets


@benchmark.part
def calibrated(only):
    every = cases()
    lines = []
    for name in options.chosen(every, only):
        estimator, curve, X, y = every[name]
        order = np.random.default_rng(0).permutation(len(X))
        X, y = (getattr(part, "iloc", part)[order] for part in (X, y))
        line, targets = measured(name, CalibratedClassifierCV(estimator, method=curve, cv=3).fit(X, y), X)
        lines.append(line)
        yield from targets
    yield Table("shap-links", lines)
