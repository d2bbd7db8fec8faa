"""`shap` on a black box beside `shap.Explainer`, and the intervals of `kernel-shap` with a summarised background.

The black box is a booster's raw output behind a plain function, so that Tree SHAP gives the true values over the whole
background. Run it in the environment of shap_models.py: python benchmarks/shap_black_box.py

Targets: in shap.Explainer's time, a fifth of its error. The 95% intervals hold 90 to 99% of the time.
"""

import logging
import warnings

import lightgbm
import numpy as np
import pandas as pd
import shap
import threadpoolctl
from sklearn.datasets import load_breast_cancer

from common import adult, data, machine, report, timed
from pellucid import registry

ROWS = 40


def tables():
    yield "Adult", *adult()[:2]
    houses = pd.read_csv(data("california-housing.csv")).drop(columns="ocean_proximity").dropna()
    yield "California", houses.drop(columns="median_house_value").to_numpy(), houses["median_house_value"]
    bikes = pd.read_csv(data("bike-hour.csv")).drop(columns=["instant", "dteday", "casual", "registered"])
    yield "bikes", bikes.drop(columns="cnt").to_numpy(), bikes["cnt"]
    yield "breast cancer", *load_breast_cancer(return_X_y=True)


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def coverage(result, truth):
    """Of the features that the model uses. The others are right whatever their interval is."""
    holds = np.abs(result.values[..., 0] - truth) <= 1.96 * result.stderr[..., 0]
    return holds[truth != 0].mean()


def compared(X, y):
    kind = lightgbm.LGBMClassifier if len(np.unique(y)) == 2 else lightgbm.LGBMRegressor
    model = kind(n_jobs=1, verbose=-1).fit(X, y)
    rows = X[np.random.default_rng(0).choice(len(X), ROWS, replace=False)]
    truth = registry.get("tree-shap")(model).fit(X).explain(rows).values[..., 0]

    def predict(batch):
        return model.booster_.predict(batch, raw_score=True, num_threads=1)

    shap.Explainer(predict, X)(rows[:1], silent=True)  # Compiles.
    peer_seconds, peer = timed(lambda: shap.Explainer(predict, X, seed=0)(rows, silent=True))
    seconds, result = timed(lambda: registry.get("shap")(predict, progress=False).fit(X).explain(rows))
    line = {
        "ours, s a row": seconds / ROWS,
        "shap's": peer_seconds / ROWS,
        "our error": relative_error(result.values[..., 0], truth),
        "shap's error": relative_error(peer.values, truth),
        "hold": coverage(result, truth),
    }
    for summary in ("kmeans", "sample"):
        held = []
        for seed, row in enumerate(rows):  # Each row has a summary of its own, so that their errors are independent.
            explainer = registry.get("kernel-shap")(
                predict, background_size=50, summary=summary, budget=256, seed=seed, progress=False
            )
            held.append(coverage(explainer.fit(X).explain(row[None]), truth[[seed]]))
        line[f"kernel-shap's hold, {summary}"] = np.mean(held)
    return line


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    with threadpoolctl.threadpool_limits(1):
        lines = [{"data": name} | compared(X, y) for name, X, y in tables()]
    report(f"{machine()}, shap {shap.__version__}", lines)
