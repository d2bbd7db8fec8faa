"""Rescaled values from their definition in docs/shap.md.

For each pair of a row and a background row, brute force gives the Shapley values of the model's sums, and each link
multiplies them by its slope between the two. Only the libraries are asked for those sums and links.
"""

from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import sklearn
import xgboost
from scipy import special
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.fixes import parse_version

from support.shapley import brute_force

CALIBRATES_PROBABILITIES = parse_version(sklearn.__version__).release >= (1, 10)  # Before, it preferred scores.


class Credit(NamedTuple):
    values: np.ndarray  # (features, rows, background rows, outputs)
    own: np.ndarray  # The outputs at the rows: (rows, 1, outputs)
    others: np.ndarray  # And at the background rows: (1, background rows, outputs)


def rescaled_values(model, rows, background):
    """(rows, features, outputs) for a classifier's probabilities or a regressor's predictions, from two frames."""

    def exact(output):
        def value(members):
            mixed = np.where(members[:, None, None], rows.to_numpy()[:, None], background.to_numpy())
            return output(pd.DataFrame(mixed.reshape(-1, rows.shape[1]), columns=rows.columns))

        values = brute_force(value, rows.shape[1])[0].reshape(rows.shape[1], len(rows), len(background), -1)
        own, others = (np.asarray(output(frame), float).reshape(len(frame), -1) for frame in (rows, background))
        return Credit(values, own[:, None], others[None])

    credit = _answers(model, exact)
    values = credit.values.mean(axis=2)
    missed = (credit.own - credit.others).mean(axis=1) - values.sum(axis=0)
    values += missed * np.abs(values) / np.abs(values).sum(axis=0).clip(min=1e-300)
    return values.swapaxes(0, 1)


def _answers(model, exact):
    """Two classes have one output."""
    match model:
        case CalibratedClassifierCV():
            return _mean([_calibrated(fold, exact) for fold in model.calibrated_classifiers_])
        case ensemble.VotingClassifier():
            return _mean([_answers(member, exact) for member in model.estimators_])
        case ensemble.StackingClassifier():
            members, last = _side_by_side(model.estimators_, exact), model.final_estimator_
            return _elementwise(_linear(members, last.coef_.T, last.intercept_), special.expit)
        case OneVsRestClassifier():
            return _normalised(_side_by_side(model.estimators_, exact))
        case TransformedTargetRegressor():
            return _elementwise(exact(model.regressor_.predict), model.inverse_func)
        case ensemble.RandomForestClassifier():
            first = int(len(model.classes_) == 2)
            return exact(lambda batch: model.predict_proba(batch)[:, first:])
        case ensemble.AdaBoostClassifier():
            return _of_logits(exact(lambda batch: model.decision_function(batch) / (model.n_classes_ - 1)))
    return _of_logits(_scores(model, exact))


def _scores(model, exact):
    match model:
        case lightgbm.LGBMClassifier():
            return exact(lambda batch: model.predict(batch, raw_score=True))
        case xgboost.XGBClassifier():
            return exact(lambda batch: model.predict(batch, output_margin=True))
    return exact(model.decision_function)


def _calibrated(fold, exact):
    member, calibrators = fold.estimator, fold.calibrators
    takes_scores = hasattr(member, "decision_function") and not (
        CALIBRATES_PROBABILITIES and hasattr(member, "predict_proba")
    )
    has_logits = not isinstance(member, ensemble.RandomForestClassifier)
    is_binary = len(fold.classes) == 2

    def by_class(inputs):
        columns = [one.predict(inputs[..., k].ravel()) for k, one in enumerate(calibrators)]
        return np.column_stack(columns).reshape(inputs.shape)

    def log_odds(shares):
        return np.log(_above_zero(shares) / _above_zero(1 - shares))

    if fold.method == "temperature":
        beta = float(calibrators[0].beta_)
        if has_logits:  # With two classes, a score s stands for the logits -s and s.
            factor = 2 * beta if is_binary and takes_scores else beta
            return _of_logits(_linear(_scores(member, exact), factor * np.eye(1 if is_binary else len(fold.classes))))
        curve = (lambda p: special.expit(beta * log_odds(p))) if is_binary else (lambda p: _above_zero(p) ** beta)
        credit = _stepped(_answers(member, exact), curve, 0, 1)
    elif fold.method == "isotonic":
        lows, highs = np.array([(one.X_min_, one.X_max_) for one in calibrators]).T
        credit = _stepped((_scores if takes_scores else _answers)(member, exact), by_class, lows, highs)
    elif takes_scores or (CALIBRATES_PROBABILITIES and has_logits and is_binary):
        credit = _elementwise(_scores(member, exact), by_class)
    elif CALIBRATES_PROBABILITIES:
        credit = _stepped(_answers(member, exact), lambda shares: by_class(log_odds(shares)), 0, 1)
    else:
        credit = _elementwise(_answers(member, exact), by_class)
    return credit if is_binary else _normalised(credit)


def _above_zero(shares):
    """As scikit-learn keeps their logarithms finite."""
    return shares.clip(min=np.finfo(float).eps) if CALIBRATES_PROBABILITIES else shares.clip(min=0) + 1e-12


def _mean(credits):
    return Credit(*(np.mean(parts, axis=0) for parts in zip(*credits, strict=True)))


def _side_by_side(models, exact):
    credits = [_answers(model, exact) for model in models]
    return Credit(*(np.concatenate(parts, axis=-1) for parts in zip(*credits, strict=True)))


def _linear(credit, weights, base=0):
    return Credit(credit.values @ weights, credit.own @ weights + base, credit.others @ weights + base)


def _over(credit, function, starts, ends):
    """With the function's slope between these points."""
    slopes = (function(ends) - function(starts)) / (ends - starts)
    return Credit(credit.values * slopes, function(credit.own), function(credit.others))


def _span(credit, least):
    """From the lower to the higher output of each pair, widened about its middle to `least`."""
    width = np.maximum(np.abs(credit.own - credit.others), least)
    return (credit.own + credit.others - width) / 2, width


def _elementwise(credit, function):
    starts, widths = _span(credit, 1e-6)
    return _over(credit, function, starts, starts + widths)


def _stepped(credit, function, lows, highs):
    """The slope is taken over at least a fifth of the range. What is widened stays within the range."""
    fifth = (highs - lows) / 5
    starts, widths = _span(credit, fifth)
    starts = np.where(widths > fifth, starts, starts.clip(lows, highs - fifth))
    return _over(credit, function, starts, starts + widths)


def _of_logits(credit):
    """A class's log-probability is its logit less a term that all share, and the probabilities' changes add up to 0."""
    if credit.own.shape[-1] == 1:
        return _elementwise(credit, special.expit)
    logs = credit._replace(own=special.log_softmax(credit.own, -1), others=special.log_softmax(credit.others, -1))
    slopes = _elementwise(logs._replace(values=1), np.exp).values
    shared = (slopes * credit.values).sum(axis=-1, keepdims=True) / slopes.sum(axis=-1, keepdims=True)
    return _elementwise(logs._replace(values=credit.values - shared), np.exp)


def _normalised(credit):
    """An input is its share times the total. The product rule, at the pair's middle, gives the share's change."""
    totals = [ends.sum(axis=-1, keepdims=True) for ends in (credit.own, credit.others)]
    own, others = credit.own / totals[0], credit.others / totals[1]
    of_total = (own + others) / 2 * credit.values.sum(axis=-1, keepdims=True)
    return Credit((credit.values - of_total) / ((totals[0] + totals[1]) / 2), own, others)
