"""Whether the stated stability of recourse's default answers is how often they survive a retrain.

python benchmarks/advice_stability.py [CASE ...]

No constant of the method was chosen on these cases. Target: stated within 5 points of survival.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from common import data, report
from pellucid import registry

ROWS = 100
RETRAINS = 40
NOISY_ROWS = 3000


def split(X, y, share=0.75):
    order = np.random.default_rng(0).permutation(len(X))
    train, test = np.split(order, [int(share * len(X))])
    return X.iloc[train], np.asarray(y)[train], X.iloc[test], np.asarray(y)[test]


def heloc():
    X = pd.read_csv(data("heloc.csv.gz"))
    return split(X, X.pop("RiskPerformance").astype(int))


def noisy():
    """Two labels in five are drawn at random. The test rows are enough to train each retrain on rows of its own."""
    X, y = make_classification(
        NOISY_ROWS * (RETRAINS + 1), 8, n_informative=5, n_redundant=0, flip_y=0.4, random_state=1
    )
    return split(pd.DataFrame(X).add_prefix("x"), y, 1 / (RETRAINS + 1))


def wine():
    X = pd.read_csv(data("winequality-red.csv"), sep=None, engine="python")
    return split(X, (X.pop("quality") > 5).astype(int))


def bikes():
    days = pd.read_csv(data("bike-day.csv"))
    return split(days[["yr", "mnth", "workingday", "weathersit", "temp", "hum", "windspeed"]], days["cnt"])


def booster(seed):
    return LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1)


def network(seed):
    return make_pipeline(StandardScaler(), MLPClassifier((32, 32), max_iter=60, random_state=seed))


# For each: the data, the model from a seed, and the least prediction that meets the target.
CASES = {
    "HELOC, booster": (heloc, booster, 1),
    "HELOC, network": (heloc, network, 1),
    "HELOC, logistic": (heloc, lambda seed: make_pipeline(StandardScaler(), LogisticRegression()), 1),
    "noisy label, XGBoost": (noisy, lambda seed: XGBClassifier(random_state=seed, n_jobs=1), 1),
    "wine, extra trees": (wine, lambda seed: ExtraTreesClassifier(50, random_state=seed), 1),
    "bikes, regression": (bikes, lambda seed: HistGradientBoostingRegressor(random_state=seed), 5000),
}


def measured(name):
    load, make, least = CASES[name]
    X, y, test, y_test = load()
    model = make(0).fit(X, y)
    rows = test[model.predict(test) < least][:ROWS]
    samples = np.random.default_rng(1).integers(len(X), size=(RETRAINS, len(X)))
    judges = {"survive, %": [make(seed).fit(X.iloc[drawn], y[drawn]) for seed, drawn in enumerate(samples, 1)]}
    if load is noisy:
        parts = np.array_split(np.arange(len(test)), RETRAINS)
        judges["on new rows, %"] = [make(seed).fit(test.iloc[part], y_test[part]) for seed, part in enumerate(parts, 1)]
    for labels in (None, y):
        started = time.process_time()
        explainer = registry.get("recourse")(model, progress=False).fit(X, labels)
        seconds = time.process_time() - started
        found = [row for row in explainer.explain(rows, 1 if least == 1 else (least, None)) if row.found]
        answers = pd.concat([row.instances for row in found])
        line = {"case": name, "labels": labels is not None, "found": f"{len(found)} of {len(rows)}", "fit, s": seconds}
        line["distance"] = float(np.mean([row.distances[0] for row in found]))
        line["stated, %"] = 100 * float(np.mean([row.stability[0] for row in found]))
        line["on new rows, %"] = np.nan
        for title, models in judges.items():
            line[title] = 100 * float(np.mean([other.predict(answers) >= least for other in models]))
        yield line


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        lines = [line for name in sys.argv[1:] or CASES for line in measured(name)]
    report(f"Stated stability, and survival of {RETRAINS} other bootstrap retrains", lines)
