"""Reads scikit-learn's linear models."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from sklearn import decomposition, preprocessing
from sklearn.base import is_classifier

from pellucid.adapters.estimators.libraries import is_of_a_library
from pellucid.adapters.sklearn import private
from pellucid.adapters.structure.links import Exponential, Normalisation, Sigmoid, Softmax
from pellucid.adapters.structure.parts import Linear, Link, Part, Term
from pellucid.data import batches
from pellucid.toolkit.quiet import quietly

SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
PROJECTIONS = (decomposition.PCA, decomposition.IncrementalPCA, decomposition.TruncatedSVD, decomposition.FastICA)
_MAX_CELLS = 2**22  # Of the unit rows that a transformer gets at once.
_HOMES = ("sklearn.linear_model", "sklearn.svm", "sklearn.discriminant_analysis")
_MULTINOMIAL = ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")


def is_linear(model: Any) -> bool:
    """Whether it is one of scikit-learn's models whose score is its coefficients times its features."""
    if not (type(model).__module__.startswith(_HOMES) and hasattr(model, "coef_")):
        return False
    compares_pairs_of_classes = hasattr(model, "kernel") and len(getattr(model, "classes_", ())) > 2
    return not compares_pairs_of_classes and (is_classifier(model) or not hasattr(model, "decision_function"))


def read(model: Any) -> Part:
    """The model up to its probabilities; or, if it has none, up to its scores or predictions."""
    weights = np.atleast_2d(batches.as_array(model.coef_)).T.astype(float)
    base = np.zeros(weights.shape[1]) + model.intercept_
    if is_classifier(model):
        return _classifier(model, Linear(weights, base, model.decision_function))
    if log_prediction := private.log_prediction(model):
        term = Term(Linear(weights, base, log_prediction), "log of the prediction")
        return Link(term, Exponential(), "prediction")
    return Term(Linear(weights, base, model.predict), "prediction")


def _classifier(model: Any, linear: Linear) -> Part:
    if not hasattr(model, "predict_proba"):
        return Term(linear, "score")
    is_multinomial = type(model).__name__ in _MULTINOMIAL
    if not (is_multinomial or getattr(model, "loss", None) == "log_loss"):
        return Link(Term(linear, "score"), None, "probability")
    if len(linear.base) == 1:
        return Link(Term(linear, "log-odds"), Sigmoid(), "probability")
    if is_multinomial:
        return Link(Term(linear, "score"), Softmax(), "probability")
    against_all = Link(Term(linear, "score"), Sigmoid(), "probability")
    return Link(against_all, Normalisation(), "probability")


def is_affine(step: Any) -> bool:
    """Whether a transformer's output is its input times a matrix, plus a constant."""
    is_known = isinstance(step, PROJECTIONS + SCALERS) and is_of_a_library(step)
    return is_known and not getattr(step, "clip", False)


def including(step: Any, part: Part) -> Part:
    """A linear model that `read` gave, as a function of the input of the affine step before it."""
    if isinstance(part, Link):
        return attrs.evolve(part, inner=including(step, part.inner))
    assert isinstance(part, Term) and isinstance(part.model, Linear)
    width = step.n_features_in_
    weights = np.empty((width, part.outputs))
    with quietly():  # These rows have no column names.
        at_zero = np.asarray(step.transform(np.zeros((1, width))))
        for rows in batches.slices(width, max(1, _MAX_CELLS // width)):
            at_one = np.asarray(step.transform(np.eye(rows.stop - rows.start, width, rows.start)))
            weights[rows] = (at_one - at_zero) @ part.model.weights
    base = part.model.base + at_zero[0] @ part.model.weights
    return attrs.evolve(part, model=Linear(weights, base, functools.partial(_after, step, part.model.raw_output)))


def _after(step: Any, raw_output: Callable[[Any], Any], batch: Any) -> Any:
    return raw_output(step.transform(batch))
