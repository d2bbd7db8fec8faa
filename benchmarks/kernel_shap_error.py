"""Kernel SHAP's error beside shap's and shapiq's estimators, and how often its intervals hold the true value.

Run it in the environment of tree_shap_speed.py: python benchmarks/kernel_shap_error.py [--ours-only]
"""

import sys
import time
import warnings

import numpy as np
import xgboost
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from common import adult, report, timed
from pellucid import registry

ROWS = 20
ROUNDING = 1e-6  # The model adds in float32, and the truth does not.


class Margin:
    """XGBoost as a function that knows how long it has run."""

    def __init__(self, model):
        self.model, self.seconds = model, 0.0

    def __call__(self, X):
        start = time.perf_counter()
        margins = self.model.predict(X, output_margin=True).astype(float)
        self.seconds += time.perf_counter() - start
        return margins


def peers(predict, background):
    import shap
    from shapiq import approximator

    def with_shap(row, budget, seed):
        np.random.seed(seed)  # noqa: NPY002
        return shap.KernelExplainer(predict, background).shap_values(row, nsamples=budget, silent=True, l1_reg=False)

    def with_shapiq(kind, **options):
        def estimate(row, budget, seed):
            def game(members):
                rows = np.where(np.atleast_2d(members).astype(bool)[:, None], row, background)
                return predict(rows.reshape(-1, len(row))).reshape(len(rows), -1).mean(axis=1)

            values = kind(n=len(row), random_state=seed, **options).approximate(budget, game)
            return [values[(j,)] for j in range(len(row))]

        return estimate

    return {
        "shap, l1_reg=False": with_shap,
        "LeverageSHAP": with_shapiq(approximator.LeverageSHAP),
        "RegressionMSR": with_shapiq(approximator.RegressionMSR, index="SV"),
        "OddSHAP": with_shapiq(approximator.OddSHAP),
    }


def study(name, train, y, test):
    train, test = (part.astype(np.float32).astype(float) for part in (train, test))
    predict = Margin(xgboost.XGBClassifier(n_estimators=100, max_depth=6, random_state=0, n_jobs=1).fit(train, y))
    background = train[np.random.default_rng(0).choice(len(train), 20, replace=False)]
    truth = registry.get("tree-shap")(predict.model).fit(background).explain(test[:ROWS]).values[..., 0]

    def error(values):
        return f"{np.mean(np.square(values - truth).sum(axis=1) / np.square(truth).sum(axis=1)):.1e}"

    def ours(**options):
        return registry.get("kernel-shap")(predict, progress=False, **options).fit(background)

    for budget in (256, 2048):
        errors, others = {"data": name, "budget": budget}, {"data": name, "budget": budget}
        for estimator in ("fixed", "adaptive"):  # Each row has a seed of its own, as it has with the peers.
            explainers = [ours(budget=budget, estimator=estimator, seed=row) for row in range(ROWS)]
            seconds, results = timed(
                lambda row_explainers=explainers: [
                    e.explain(test[row : row + 1]) for row, e in enumerate(row_explainers)
                ]
            )
            values, stderr = (np.vstack([getattr(r, field)[..., 0] for r in results]) for field in ("values", "stderr"))
            errors[estimator] = error(values)
            others[f"{estimator}: held, %"] = float(
                100 * (np.abs(values - truth) <= 1.96 * stderr + ROUNDING)[stderr > 0].mean()
            )
        others["adaptive: s a row"] = seconds / ROWS
        predict.seconds = 0
        seconds, _ = timed(lambda budget=budget: ours(budget=budget, seed=ROWS).explain(test[:100]))
        others["fixed, 100 rows: outside the model, %"] = 100 * (1 - predict.seconds / seconds)
        for peer, estimate in ({} if "--ours-only" in sys.argv else peers(predict, background)).items():
            errors[peer] = error(np.array([estimate(test[row], budget, row) for row in range(ROWS)]))
        yield errors, others


if __name__ == "__main__":
    train, test, y, _ = train_test_split(*load_breast_cancer(return_X_y=True), test_size=0.25, random_state=0)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        errors, others = zip(*study("Adult", *adult()), *study("breast cancer", train, y, test), strict=True)
    report(f"Squared error over squared truth, mean of {ROWS} rows", errors)
    report("95% intervals (target: 90 to 99%), and time (target: under 20% outside the model)", others)
