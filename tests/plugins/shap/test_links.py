"""True values behind a link, from the structure alone, against brute force on the model."""

import lightgbm
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from support.helpers import method
from support.shapley import interventional

rng = np.random.default_rng(0)
X = np.c_[rng.normal(size=(2000, 5)), rng.integers(3, size=(2000, 3))]
RISK = (
    2 * X[:, 0] + X[:, 1] * X[:, 5] + X[:, 2] - X[:, 3] + (X[:, 6] == 1) + X[:, 7] * X[:, 4] + rng.logistic(size=2000)
)
BOOSTER = lightgbm.LGBMClassifier(n_estimators=12, num_leaves=12, learning_rate=0.3, verbose=-1, n_jobs=1)
MODEL = CalibratedClassifierCV(BOOSTER, method="isotonic", cv=3).fit(X, RISK > 1)


def true_values(model, rows, background, weights=None):
    first = 1 if len(model.classes_) == 2 else 0
    return np.array(
        [
            interventional(lambda batch: model.predict_proba(batch)[:, first:], row[None], background, weights)[0]
            for row in rows
        ]
    )


@pytest.fixture(scope="module")
def exact():
    """Over a background too large for the default to try every coalition."""
    result = method("shap", MODEL, budget=10**6).fit(X[:1500]).explain(X[-40:])
    assert result.info["exact"]
    assert_allclose(result.values[:1], true_values(MODEL, X[-40:-39], X[:1500]), atol=1e-9)
    return result


def test_sampled_values_are_within_three_percent_and_their_intervals_hold(exact):
    result = method("shap", MODEL).fit(X[:1500]).explain(X[-40:])
    errors = np.abs(result.values - exact.values)
    assert "sampled" in str(result) and result.converged.all()
    assert (errors.max(axis=1) < 0.03 * np.abs(exact.values).max(axis=1)).all()
    assert 0.92 <= (errors <= 2 * result.stderr).mean() <= 0.99
    assert_allclose(result.base_values, exact.base_values)
    assert_allclose(result.residual, 0, atol=1e-12)


def test_a_row_depends_on_the_seed_but_not_on_its_batch_or_workers():
    def values(rows, **options):
        return method("shap", MODEL, tolerance=0.02, **options).fit(X[:700]).explain(rows).values

    assert_allclose(values(X[-6:], n_jobs=2)[-1:], values(X[-1:]), atol=1e-12)
    assert not np.allclose(values(X[-1:], seed=1), values(X[-1:]))


@given(st.integers(1, 70), st.sampled_from([2, 3]), st.sampled_from([2, 40, None]), st.integers(0, 99))
def test_any_trees_and_weights_give_the_exact_values(background_rows, classes, leaves, seed):
    rows = X[:400, :4]
    labels = np.digitize(RISK[:400], [1] if classes == 2 else [0, 2])
    forest = RandomForestClassifier(4, max_leaf_nodes=leaves, random_state=seed)
    model = CalibratedClassifierCV(forest, ensemble=False, cv=2).fit(rows, labels)
    weights = np.random.default_rng(seed).random(background_rows) + 0.1
    explainer = method("shap", model, space="probability").fit(rows[:background_rows], sample_weight=weights)
    result = explainer.explain(rows[-1:])
    assert result.info["exact"]
    assert_allclose(result.values, true_values(model, rows[-1:], rows[:background_rows], weights), atol=1e-9)


def test_a_column_that_no_tree_uses_gets_exactly_nothing():
    with_idle = np.c_[X, np.zeros(2000)]
    model = CalibratedClassifierCV(BOOSTER, cv=2).fit(with_idle, RISK > 1)
    result = method("shap", model, tolerance=0.05).fit(with_idle).explain(with_idle[:3] + 1)
    assert_array_equal(result.values[:, -1], 0)
    assert_array_equal(result.stderr[:, -1], 0)


def test_sparse_rows_give_what_dense_ones_do():
    counts = sparse.random_array((300, 40), density=0.1, format="csr", rng=0)
    model = LogisticRegression(C=100).fit(counts, counts @ rng.normal(size=40) > 0)
    from_sparse, from_dense = (
        method("shap", model, space="probability").fit(rows[:100]).explain(rows[-3:])
        for rows in (counts, counts.toarray())
    )
    assert_allclose(from_sparse.values, from_dense.values, atol=1e-12)
    black_box = method("shap", lambda rows: model.predict_proba(rows)[:, 1]).fit(counts[:100].toarray())
    asked = black_box.explain(counts[-3:].toarray())
    assert (np.abs(from_sparse.values - asked.values) <= 5 * np.hypot(from_sparse.stderr, asked.stderr) + 1e-4).all()
