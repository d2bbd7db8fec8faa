"""`shap` on a black box beside `shap.Explainer`, and the intervals of `kernel-shap` with a summarised background.

The black box is a booster's raw output behind a plain function, so that Tree SHAP gives the true values over the whole
background.
"""

import logging

import lightgbm
import numpy as np
import shap
from sklearn.datasets import load_breast_cancer

from benchmarks.runner import Benchmark, Table, Target, options
from benchmarks.runner.cells import percent
from benchmarks.support import tables
from benchmarks.support.timing import timed
from pellucid import registry

benchmark = Benchmark(tables=["shap-black-box"], options=[options.ONLY], threads=1)

ROWS = 40
TABLES = {
    "Adult": lambda: tables.adult_codes()[:2],
    "California housing": tables.houses,
    "bike rentals": tables.bikes,
    "breast cancer": lambda: load_breast_cancer(return_X_y=True),
}


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def coverage(result, truth):
    """Of the features that the model uses. The others are right whatever their interval is."""
    holds = np.abs(result.values[..., 0] - truth) <= 1.96 * result.stderr[..., 0]
    return holds[truth != 0].mean()


def summarised_coverage(predict, X, rows, truth, summary):
    """Each row has a summary of its own, so that their errors are independent."""
    held = []
    for seed, row in enumerate(rows):
        settings = {"background_size": 50, "summary": summary, "budget": 256, "seed": seed, "progress": False}
        result = registry.get("kernel-shap")(predict, **settings).fit(X).explain(row[None])
        held.append(coverage(result, truth[[seed]]))
    return np.mean(held)


def compared(name):
    """A table's line, and its targets."""
    X, y = map(np.asarray, TABLES[name]())
    kind = lightgbm.LGBMClassifier if len(np.unique(y)) == 2 else lightgbm.LGBMRegressor
    model = kind(n_jobs=1, verbose=-1).fit(X, y)
    rows = X[np.random.default_rng(0).choice(len(X), ROWS, replace=False)]
    truth = registry.get("tree-shap")(model).fit(X).explain(rows).values[..., 0]

    def predict(batch):
        return model.booster_.predict(batch, raw_score=True, num_threads=1)

    shap.Explainer(predict, X)(rows[:1], silent=True)  # Compiles.
    peer_seconds, peer = timed(lambda: shap.Explainer(predict, X, seed=0)(rows, silent=True))
    seconds, result = timed(lambda: registry.get("shap")(predict, progress=False).fit(X).explain(rows))
    error = relative_error(result.values[..., 0], truth)
    peer_error = relative_error(peer.values, truth)
    held = {"shap": coverage(result, truth)}
    held |= {summary: summarised_coverage(predict, X, rows, truth, summary) for summary in ("kmeans", "sample")}
    line = {
        "data": name,
        "our seconds a row": seconds / ROWS,
        "`shap.Explainer`'s": peer_seconds / ROWS,
        "our error": percent(error, 1),
        "its error": percent(peer_error, 1),
        "95% intervals that hold": percent(held["shap"]),
        """`kernel-shap`'s, with `"kmeans"` and `"sample"`""": f"{percent(held['kmeans'])}, {percent(held['sample'])}",
    }
    targets = [
        Target(f"{name}: share of the peer's time", seconds / peer_seconds, most=1),
        Target(f"{name}: share of its error", error / peer_error, most=0.2),
    ]
    for way, share in held.items():
        targets.append(Target(f"{name}: share of intervals that hold, {way}", share, least=0.9, most=0.99))
    return line, targets


@benchmark.part
def errors(only):
    logging.disable()
    lines = []
    for name in options.chosen(TABLES, only):
        line, targets = compared(name)
        lines.append(line)
        yield from targets
    yield Table("shap-black-box", lines)
