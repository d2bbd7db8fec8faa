"""Reads the structure of scikit-learn's pipelines, wrappers and ensembles from those of their members."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline

from pellucid.adapters.dispatch import adapt
from pellucid.adapters.protocols.trees import TreeModel
from pellucid.adapters.sklearn import (
    calibration,
    linear,
    private,
    tracing,
    tree_ensembles,
    trees as tree_readers,
    wrappers,
)
from pellucid.adapters.structure.links import Elementwise, Normalisation
from pellucid.adapters.structure.parts import Linear, Link, Part, Sum, Term, of_trees
from pellucid.adapters.trees.ensemble import no_tree_form
from pellucid.data import batches

# These predict the probabilities, scores or values of what they wrap.
_TRANSPARENT = (FrozenEstimator, FixedThresholdClassifier, TunedThresholdClassifierCV)


def read(model: Any, first: int | None = None) -> Part:
    """The model up to its probabilities; or, if it has none, up to its scores or predictions."""
    if isinstance(model, _TRANSPARENT) or hasattr(model, "best_estimator_"):
        return read(wrappers.members(model)[0].estimator, first)
    if isinstance(model, Pipeline):
        return _pipeline(model, first)
    if isinstance(model, tree_readers.KINDS):
        return of_trees(tree_readers.read(model, first))
    if linear.is_linear(model):
        return linear.read(model)
    for kinds, reader in _READERS:
        if isinstance(model, kinds):
            return reader(model, first)
    adapter = adapt(model)
    if not TreeModel.behind(adapter).has_trees:
        raise no_tree_form(f"A {type(model).__name__} is neither a sum of trees nor a linear model")
    return of_trees(TreeModel.behind(adapter).trees(first), adapter.classes)


def _pipeline(model: Pipeline, first: int | None) -> Part:
    """A linear model of projections, such as those of PCA, is a linear model of what they project."""
    part = read(model[-1], first)
    steps = [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
    if linear.is_linear(model[-1]):
        while any(isinstance(step, linear.PROJECTIONS) for step in steps) and linear.is_affine(steps[-1]):
            part = linear.including(steps.pop(), part)
    return part.behind(tracing.transformers(steps))


def _answers(model: Any, first: int | None) -> Part:
    """What a member hands to its ensemble: its probabilities, or a regressor's predictions."""
    part = read(model, first)
    if isinstance(part, Link) and part.function is None:
        raise no_tree_form(f"The {type(model).__name__} inside has a link that is not known")
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        raise no_tree_form(f"The {type(model).__name__} inside votes with its labels")
    return part


def _scores(model: Any, first: int | None) -> Part:
    """A member's `decision_function`, which is all that lies under its links."""
    part = read(model, first)
    while isinstance(part, Link):
        part = part.inner
    if not part.is_linear:
        raise no_tree_form(f"The scores of the {type(model).__name__} inside are no sum")
    return part


def _scale_of(model: Any) -> str:
    return "probability" if is_classifier(model) else "prediction"


def _side_by_side(members: Sequence[Part], scale: str) -> Part:
    return Sum.stacked(members, np.eye(sum(member.outputs for member in members)), 0, scale)


def _calibrated(model: Any, first: int | None) -> Part:
    folds = [_calibrated_fold(fold, first) for fold in model.calibrated_classifiers_]
    return folds[0] if len(folds) == 1 else Sum.mean(folds, "probability")


def _calibrated_fold(fold: Any, first: int | None) -> Part:
    if len(fold.estimator.classes_) != len(fold.classes):
        raise no_tree_form("A fold of this calibration lacks a class")
    if calibration.takes_scores(fold):
        return calibration.read(fold, _scores(fold.estimator, first))
    return calibration.read(fold, _answers(fold.estimator, first))


def _transformed_target(model: Any, first: int | None) -> Part:
    inner = _answers(model.regressor_, first)
    undo = model.transformer_.inverse_transform
    if isinstance(model.transformer_, linear.SCALERS):
        at_zero, at_one = np.asarray(undo(np.repeat([[0.0], [1.0]], inner.outputs, axis=1)))
        return Sum.stacked([inner], np.diag(at_one - at_zero), at_zero, "prediction")
    scale = "log of the prediction" if model.inverse_func is np.exp else "transformed target"
    return Link(attrs.evolve(inner, scale=scale), Elementwise(undo), "prediction")


def _voting(model: Any, first: int | None) -> Part:
    if getattr(model, "voting", "soft") == "hard":
        raise no_tree_form("Hard voting counts its members' labels")
    members = [_answers(member, first) for member in model.estimators_]
    return Sum.mean(members, _scale_of(model), private.voting_weights(model))


def _stacking(model: Any, first: int | None) -> Part:
    """The members take the place of the features of the last step."""
    if not linear.is_linear(model.final_estimator_):
        raise no_tree_form("The last step of this stacking is no linear model")
    members = []
    for member, method in zip(model.estimators_, [m for m in model.stack_method_ if m != "drop"], strict=True):
        if method == "predict" and is_classifier(member):
            raise no_tree_form("This stacking combines its members' labels")
        members.append(_scores(member, first) if method == "decision_function" else _answers(member, first))
    return _over_members(linear.read(model.final_estimator_), members)


def _over_members(last_step: Part, members: list[Part]) -> Part:
    if isinstance(last_step, Link):
        return attrs.evolve(last_step, inner=_over_members(last_step.inner, members))
    assert isinstance(last_step, Term) and isinstance(last_step.model, Linear)
    base = last_step.model.base
    of_members, of_columns = np.split(last_step.model.weights, [sum(member.outputs for member in members)])
    if len(of_columns):  # With passthrough=True.
        passed = Linear(of_columns, np.zeros_like(base), functools.partial(_times, of_columns))
        members = [*members, Term(passed, last_step.scale)]
        of_members = np.vstack([of_members, np.eye(len(base))])
    return Sum.stacked(members, of_members, base, last_step.scale)


def _times(weights: np.ndarray, batch: Any) -> Any:
    return (batch if batches.is_sparse(batch) else batches.as_numbers(batch)) @ weights


def _bagging(model: Any, first: int | None) -> Part:
    if tree_ensembles.is_of_single_trees(model):
        return of_trees(tree_ensembles.read_bagging(model, first))
    if is_classifier(model) and any(len(member.classes_) != model.n_classes_ for member in model.estimators_):
        raise no_tree_form("A member of this bagging lacks a class")
    members = [
        _answers(member.estimator, first).behind([tracing.Selection(member.columns)])
        for member in wrappers.members(model)
    ]
    return Sum.mean(members, _scale_of(model))


def _adaboost(model: Any, first: int | None) -> Part:
    if not is_classifier(model):
        raise no_tree_form("AdaBoostRegressor predicts the median of its members")
    if not tree_ensembles.is_of_single_trees(model):
        raise no_tree_form("The members of this AdaBoost are not single trees")
    return of_trees(tree_ensembles.read_adaboost(model, first))


def _isolation_forest(model: Any, first: int | None) -> Part:
    term = Term(tree_ensembles.read_isolation_forest(model, first), "mean path length")
    return Link(term, Elementwise(functools.partial(tree_ensembles.isolation_scores, model)), "score")


def _one_against_rest(model: Any, first: int | None) -> Part:
    if len(model.estimators_) == 1:
        return read(model.estimators_[0], first)
    if not hasattr(model, "predict_proba"):
        return _side_by_side([_scores(member, first) for member in model.estimators_], "score")
    by_class = _side_by_side([_answers(member, first) for member in model.estimators_], "probability")
    return Link(by_class, Normalisation(), "probability", shows_inner=False)


def _multi_output(model: Any, first: int | None) -> Part:
    return _side_by_side([_answers(member, first) for member in model.estimators_], "prediction")


_READERS = [
    (CalibratedClassifierCV, _calibrated),
    (TransformedTargetRegressor, _transformed_target),
    ((ensemble.VotingClassifier, ensemble.VotingRegressor), _voting),
    ((ensemble.StackingClassifier, ensemble.StackingRegressor), _stacking),
    ((ensemble.BaggingClassifier, ensemble.BaggingRegressor), _bagging),
    ((ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor), _adaboost),
    (ensemble.IsolationForest, _isolation_forest),
    (OneVsRestClassifier, _one_against_rest),
    (MultiOutputRegressor, _multi_output),
]
