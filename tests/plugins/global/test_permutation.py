import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as peer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression

from pellucid import DataError, OptionError, adapt
from pellucid_global import Metric
from pellucid_global.metrics.named import NAMED
from support.helpers import method

rng = np.random.default_rng(0)
X = rng.normal(size=(203, 3))
WEIGHTS = rng.random(203)


def linear(x):
    return x @ [2, 1, 0]


Y = linear(X) + rng.normal(size=203)


def explain(model, data, y, features=None, weights=None, **options):
    return method("permutation-importance", model, **options).explain(data, y, features, sample_weight=weights)


def peers(classes):
    average = {"average": "binary", "pos_label": "b"} if classes == 2 else {"average": "macro"}
    return {
        "accuracy": peer.accuracy_score,
        "balanced_accuracy": peer.balanced_accuracy_score,
        "precision": functools.partial(peer.precision_score, **average),
        "recall": functools.partial(peer.recall_score, **average),
        "f1": functools.partial(peer.f1_score, **average),
        "brier": peer.brier_score_loss,
        "log_loss": peer.log_loss,
        "roc_auc": functools.partial(peer.roc_auc_score, multi_class="ovr"),
    }


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_every_named_metric_agrees_with_scikit_learn(classes):
    if classes == 1:
        y = np.c_[Y, X[:, 1] ** 2]
        model = LinearRegression().fit(X, y)
        functions = {name: getattr(peer, name, peer.r2_score) for name in NAMED if NAMED[name].takes == "values"}
    else:
        y = np.array([*"abc"])[np.digitize(Y, [-1, 1][: classes - 1])]
        model, functions = RandomForestClassifier(5, random_state=0).fit(X[:100], y[:100]), peers(classes)
    custom = [
        Metric(f, takes=NAMED[n].takes, higher_is_better=NAMED[n].higher_is_better, name=n)
        for n, f in functions.items()
    ]
    ours, theirs = (explain(model, X, y, weights=WEIGHTS, metrics=m, repeats=2) for m in (list(functions), custom))
    assert_allclose(ours.baseline, theirs.baseline)
    assert_allclose(ours.samples, theirs.samples, atol=1e-12)
    assert (ours.values[0] > 0).all()


@pytest.mark.parametrize(("compare", "formula"), [("difference", np.subtract), ("ratio", np.divide)])
def test_the_exact_form_equals_brute_force_with_groups_and_weights(compare, formula):
    x, y, weights = X[:9], Y[:9], WEIGHTS[:9]
    result = explain(linear, x, y, [0, (0, 1)], weights, exact=True, compare=compare)
    assert result.feature_names == ("x0", "x0 + x1")
    rows, other = np.array(list(itertools.permutations(range(9), 2))).T
    before = np.average((y - linear(x)) ** 2, weights=weights)
    for value, columns in zip(result.values[:, 0], [[0], [0, 1]], strict=True):
        mixed = x[rows]
        mixed[:, columns] = x[other][:, columns]
        assert_allclose(value, formula(np.average((y[rows] - linear(mixed)) ** 2, weights=weights[rows]), before))


def test_shuffles_approach_the_exact_form_within_their_error():
    shuffled, exact = explain(linear, X, Y, [0, 1], repeats=200), explain(linear, X, Y, [0, 1], exact=True)
    assert (np.abs(shuffled.values - exact.values * 202 / 203) < 3 * shuffled.stderr).all()


@pytest.mark.parametrize("exact", [False, True])
def test_an_unused_feature_scores_exactly_zero(exact):
    data = rng.normal(size=(101, 13))
    slopes = np.r_[rng.normal(size=12), 0]
    assert explain(lambda x: x @ slopes, data, data[:, 0], exact=exact).values[-1] == 0


@pytest.mark.parametrize(
    ("returns", "metric"),
    [("scores", "roc_auc"), ("logits", Metric(peer.roc_auc_score, takes="probabilities", higher_is_better=True))],
)
def test_the_area_under_the_curve_follows_the_models_order_of_classes(returns, metric):
    result = explain(adapt(linear, returns=returns, classes=["z", "a"]), X, np.where(Y > 0, "a", "z"), metrics=metric)
    assert_allclose(result.baseline, peer.roc_auc_score(Y > 0, linear(X)))


def test_unit_weights_change_nothing():
    assert_array_equal(
        explain(linear, X[:100], Y[:100], weights=np.ones(100)).values, explain(linear, X[:100], Y[:100]).values
    )


def test_a_figure_depends_neither_on_other_features_nor_on_memory(monkeypatch):
    together = explain(linear, X, Y)
    monkeypatch.setattr("pellucid_global.methods.permutation._HELD_ANSWERS", 700)
    assert_allclose(explain(linear, X, Y).samples, together.samples)
    assert_allclose(explain(linear, X, Y, {"named": [1]})["named"], together["x1"])


@pytest.mark.parametrize(
    ("returns", "name"),
    [("values", "mean_squared_error"), ("logits", "brier"), ("scores", "accuracy"), ("labels", "accuracy")],
)
def test_the_default_metric_suits_the_model(returns, name):
    model = (lambda x: linear(x) > 0) if returns == "labels" else linear
    result = explain(adapt(model, returns=returns), X, Y if returns == "values" else Y > 0)
    assert result.output_names == (name,)
    assert result.values[0] > result.values[1] > result.values[2] == 0


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"y": None}, DataError, "true answers"),
        ({"y": Y[:5]}, DataError, "each of the 203 rows"),
        ({"y": Y * np.nan}, DataError, "missing"),
        ({"weights": -WEIGHTS}, DataError, "none negative"),
        ({"metrics": "r3"}, OptionError, "no metric 'r3'"),
        ({"metrics": "accuracy"}, OptionError, "takes labels"),
        ({"metrics": peer.r2_score}, OptionError, "higher_is_better"),
        ({"y": linear(X), "metrics": "r2", "compare": "ratio"}, OptionError, "positive"),
        ({"model": adapt(linear, returns="logits", classes=["a", "b"]), "y": Y > 0}, DataError, "does not know"),
        ({"data": np.ones((6000, 3)), "y": np.ones(6000), "exact": True}, DataError, "at most 5,792 rows"),
    ],
)
def test_bad_requests_are_refused(arguments, error, cause):
    with pytest.raises(error, match=cause):
        explain(**{"model": linear, "data": X, "y": Y} | arguments)
