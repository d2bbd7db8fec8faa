"""Whether the stated stability of `recourse` is how often its answers survive a retrain, on cases new to it."""

import time

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import in_seconds, percent
from benchmarks.support import tables
from benchmarks.support.files import data
from pellucid import registry

benchmark = Benchmark(tables=["advice-stability"], options=[options.ONLY], threads=1)

ROWS = 100
RETRAINS = 40
NOISY_ROWS = 3000


def split(X, y, share=0.75):
    order = np.random.default_rng(0).permutation(len(X))
    train, test = np.split(order, [int(share * len(X))])
    return X.iloc[train], np.asarray(y)[train], X.iloc[test], np.asarray(y)[test]


def heloc():
    X, y = tables.heloc()
    return split(X, y.astype(int))


def noisy():
    """Two labels in five are drawn at random. The test rows are enough to train each retrain on rows of its own."""
    X, y = make_classification(
        NOISY_ROWS * (RETRAINS + 1), 8, n_informative=5, n_redundant=0, flip_y=0.4, random_state=1
    )
    return split(pd.DataFrame(X).add_prefix("x"), y, 1 / (RETRAINS + 1))


def wine():
    X, grades = tables.wines("red")
    return split(X, (grades > 5).astype(int))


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
    "HELOC, logistic regression": (heloc, lambda seed: make_pipeline(StandardScaler(), LogisticRegression()), 1),
    "made-up rows with 40% random labels, XGBoost": (noisy, lambda seed: XGBClassifier(random_state=seed, n_jobs=1), 1),
    "red wine, extra trees": (wine, lambda seed: ExtraTreesClassifier(50, random_state=seed), 1),
    "bike rentals, boosted regression": (bikes, lambda seed: HistGradientBoostingRegressor(random_state=seed), 5000),
}


def measured(name):
    """The figures after a fit without labels, and then after one with them."""
    load, make, least = CASES[name]
    X, y, test, y_test = load()
    model = make(0).fit(X, y)
    rows = test[model.predict(test) < least][:ROWS]
    samples = np.random.default_rng(1).integers(len(X), size=(RETRAINS, len(X)))
    judges = {"survive": [make(seed).fit(X.iloc[drawn], y[drawn]) for seed, drawn in enumerate(samples, 1)]}
    if load is noisy:
        parts = np.array_split(np.arange(len(test)), RETRAINS)
        judges["survive on new rows"] = [
            make(seed).fit(test.iloc[part], y_test[part]) for seed, part in enumerate(parts, 1)
        ]
    for labels in (None, y):
        started = time.process_time()
        explainer = registry.get("recourse")(model, progress=False).fit(X, labels)
        seconds = time.process_time() - started
        found = [row for row in explainer.explain(rows, 1 if least == 1 else (least, None)) if row.found]
        answers = pd.concat([row.instances for row in found])
        line = {
            "case": name,
            "labels": "no" if labels is None else "yes",
            "found": f"{len(found)} of {len(rows)}",
            "fit, s": seconds,
        }
        line["distance"] = np.mean([row.distances[0] for row in found])
        line["stated"] = np.mean([row.stability[0] for row in found])
        for title, models in judges.items():
            line[title] = np.mean([other.predict(answers) >= least for other in models])
        yield line


@benchmark.part
def retrains(only):
    lines, details = [], []
    for name in options.chosen(CASES, only):
        unlabelled, labelled = measured(name)
        details += [unlabelled, labelled]
        lines.append(
            {
                "data and model": name,
                "stated": percent(labelled["stated"]),
                "survive": percent(labelled["survive"]),
                "`fit`": in_seconds(labelled["fit, s"]),
                "survive without labels": percent(unlabelled["survive"]),
            }
        )
        miss = 100 * abs(labelled["stated"] - labelled["survive"])
        yield Target(f"points between stated and survival: {name}", miss, most=5)
    yield Table("advice-stability", lines)
    yield Details(f"Beside {RETRAINS} other retrains", details)
