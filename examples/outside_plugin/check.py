"""Tries the installed plugin, beside the plugins `report` and `shap`."""

import subprocess
import sys
import tempfile
import types
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pellucid import registry
from pellucid.testing import check_adapter, check_explainer
from pellucid_report import report


class Stumps(RegressorMixin, BaseEstimator):
    """Stands for a library of trees that Pellucid does not know. It splits each column at its median."""

    def fit(self, X, y):
        self.n_features_in_, self.stumps_ = X.shape[1], []
        for column, threshold in enumerate(np.median(X, axis=0)):
            sides = [X[:, column] <= threshold, X[:, column] > threshold]
            values = [y[side].mean() / X.shape[1] for side in sides]
            self.stumps_.append((column, threshold, values, [side.sum() for side in sides]))
        return self

    def predict(self, X, first=None):
        return sum(
            np.where(X[:, column] <= threshold, *values) for column, threshold, values, _ in self.stumps_[:first]
        )


X = np.random.default_rng(0).normal(size=(30, 2))
y = 3 * X[:, 0] + 1
forecaster = types.SimpleNamespace(forecast=lambda rows: 3 * rows[:, 0])

# The adapters and the methods conform.
check_adapter(forecaster, X)
check_adapter(Stumps().fit(X, y), X)
check_explainer("spread", forecaster, X)
check_explainer("misses", forecaster, X, arguments={"y": y}, skip=["batch", "threads"])  # `y` suits no other rows.

# The tree reader works inside a pipeline, and gives the values that asking the model gives.
pipeline = make_pipeline(StandardScaler(), Stumps()).fit(X, y)
from_trees, from_answers = (registry.get(name)(pipeline).fit(X).explain(X[:3]) for name in ("tree-shap", "kernel-shap"))
np.testing.assert_allclose(from_trees.values, from_answers.values)

# The result opens in a new process, and appears in the report.
with tempfile.TemporaryDirectory() as folder:
    registry.get("misses")(forecaster).explain(X, y).save(path := Path(folder, "misses.pellucid"))
    shown = subprocess.run([Path(sys.executable).with_name("pellucid"), "show", path], capture_output=True, text=True)
assert shown.stdout.startswith("The model misses by 1 on average"), shown.stderr
assert "The model misses by 1 on average" in report(forecaster, X, y).html
