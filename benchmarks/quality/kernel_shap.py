"""Kernel SHAP's error beside shap's and shapiq's estimators, and how often its intervals hold the true value.

Run it in the environment of speed/tree-shap, or else with --ours-only.
"""

import time

import numpy as np
import xgboost
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from benchmarks.peers.shapley_estimators import estimators
from benchmarks.runner import Benchmark, Table, Target, options
from benchmarks.runner.cells import percent
from benchmarks.support.tables import adult_codes
from benchmarks.support.timing import timed
from pellucid import registry

benchmark = Benchmark(tables=["kernel-shap"], options=[options.OURS_ONLY, options.ONLY], threads=1)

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


def breast_cancer():
    train, test, y, _ = train_test_split(*load_breast_cancer(return_X_y=True), test_size=0.25, random_state=0)
    return train, y, test


TABLES = {"Adult": adult_codes, "breast cancer": breast_cancer}


class Study:
    """A model as a black box, its background, and the true values of the first test rows."""

    def __init__(self, train, y, test):
        train, self.test = (part.astype(np.float32).astype(float) for part in (train, test))
        model = xgboost.XGBClassifier(n_estimators=100, max_depth=6, random_state=0, n_jobs=1).fit(train, y)
        self.predict = Margin(model)
        self.background = train[np.random.default_rng(0).choice(len(train), 20, replace=False)]
        self.truth = registry.get("tree-shap")(model).fit(self.background).explain(self.test[:ROWS]).values[..., 0]

    def error(self, values):
        return np.mean(np.square(values - self.truth).sum(axis=1) / np.square(self.truth).sum(axis=1))

    def explainer(self, **settings):
        return registry.get("kernel-shap")(self.predict, progress=False, **settings).fit(self.background)

    def ours(self, estimator, budget):
        """The error, and the share of intervals that hold. Each row has a seed of its own, as with the peers."""
        explainers = [self.explainer(budget=budget, estimator=estimator, seed=row) for row in range(ROWS)]
        results = [explainer.explain(self.test[row : row + 1]) for row, explainer in enumerate(explainers)]
        values = np.vstack([result.values[..., 0] for result in results])
        stderr = np.vstack([result.stderr[..., 0] for result in results])
        holds = np.abs(values - self.truth) <= 1.96 * stderr + ROUNDING
        return self.error(values), holds[stderr > 0].mean()

    def peers_errors(self, budget):
        return {
            peer: self.error(np.array([estimate(self.test[row], budget, row) for row in range(ROWS)]))
            for peer, estimate in estimators(self.predict, self.background).items()
        }

    def share_outside_model(self, budget):
        self.predict.seconds = 0
        seconds, _ = timed(lambda: self.explainer(budget=budget, seed=ROWS).explain(self.test[:100]))
        return 1 - self.predict.seconds / seconds


@benchmark.part
def errors(only, ours_only):
    columns = {}
    for name in options.chosen(TABLES, only):
        study = Study(*TABLES[name]())
        for budget in (256, 2048):
            heading = f"{name}, budget {budget:,}"
            errors, coverages = {}, {}
            for estimator in ("fixed", "adaptive"):
                errors[f'ours, `"{estimator}"`'], held = study.ours(estimator, budget)
                coverages[f'95% intervals that hold, `"{estimator}"`'] = percent(held)
                yield Target(f"share of intervals that hold: {heading}, {estimator}", held, least=0.9, most=0.99)
            if not ours_only:
                errors |= study.peers_errors(budget)
            outside = study.share_outside_model(budget)
            columns[heading] = errors | coverages | {'time outside the model, `"fixed"`': percent(outside)}
            yield Target(f"share of the time outside the model: {heading}", outside, most=0.2)
    yield Table.from_columns("kernel-shap", "estimator", columns)
