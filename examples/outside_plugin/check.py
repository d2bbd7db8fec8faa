"""Runs the conformance checks on the installed plugin."""

import types

import numpy as np

from pellucid.testing import check_adapter, check_explainer

model = types.SimpleNamespace(forecast=lambda rows: 3 * rows[:, 0])
X = np.random.default_rng(0).normal(size=(30, 2))
check_adapter(model, X)
check_explainer("spread", model, X)
