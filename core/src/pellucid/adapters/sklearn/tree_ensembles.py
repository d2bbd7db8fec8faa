"""Reads bagging, AdaBoost and isolation forests, whose members are single trees, each as one sum of trees."""

import functools
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from pellucid.adapters.sklearn import private
from pellucid.adapters.sklearn.trees import as_float32, tree_of
from pellucid.adapters.trees.ensemble import Tree, Trees
from pellucid.errors import OptionError


def is_of_single_trees(model: Any) -> bool:
    return all(hasattr(member, "tree_") for member in model.estimators_)


def read_bagging(model: Any, first: int | None) -> Trees:
    classifier = is_classifier(model)
    kept = slice(1, None) if classifier and model.n_classes_ == 2 else slice(None)  # Two classes have one output.
    trees = []
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        values = member.tree_.value.reshape(member.tree_.node_count, -1)
        if classifier:  # A member knows only the classes of its own sample.
            values = values @ np.eye(model.n_classes_)[member.classes_.astype(int)]
        trees.append(_on_columns(tree_of(member, values[:, kept] / len(model.estimators_)), columns))
    raw_output = functools.partial(_probabilities, model, kept) if classifier else model.predict
    return _joined(model, first, trees, raw_output, link="share" if classifier else "identity")


def read_adaboost(model: Any, first: int | None) -> Trees:
    """A member adds its weight to the class that it predicts, and takes as much from the others together."""
    classes = model.n_classes_
    votes = np.where(np.eye(classes), 1, -1 / (classes - 1))
    if classes == 2:
        votes = votes[:, 1:] - votes[:, :1]
    shares = model.estimator_weights_ / model.estimator_weights_.sum()
    trees = []
    for member, share in zip(model.estimators_, shares, strict=False):  # It may have stopped early.
        predicted = member.tree_.value[:, 0].argmax(axis=1)
        trees.append(tree_of(member, share * votes[predicted]))
    link = "sigmoid" if classes == 2 else "softmax"
    return _joined(model, first, trees, model.decision_function, link=link, slope=1 / (classes - 1))


def read_isolation_forest(model: Any, first: int | None) -> Trees:
    """The raw output is the mean length of a row's paths. A leaf of several rows counts as a tree over them would."""
    trees = []
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        depths = member.tree_.compute_node_depths() - 1
        lengths = depths + private.average_path_lengths(member.tree_.n_node_samples)
        tree = tree_of(member, lengths / len(model.estimators_))
        trees.append(tree if len(columns) == model.n_features_in_ else _on_columns(tree, columns))
    return _joined(model, first, trees, functools.partial(_path_lengths, model), link=None)


def isolation_scores(model: Any, path_lengths: np.ndarray) -> np.ndarray:
    """The forest's `decision_function`, which is negative for outliers."""
    return -np.exp2(-path_lengths / _usual_path_length(model)) - model.offset_


def _path_lengths(model: Any, batch: Any) -> np.ndarray:
    return -np.log2(-model.score_samples(batch)) * _usual_path_length(model)


def _usual_path_length(model: Any) -> float:
    return float(private.average_path_lengths([model.max_samples_])[0])


def _probabilities(model: Any, kept: slice, batch: Any) -> np.ndarray:
    return model.predict_proba(batch)[:, kept]


def _on_columns(tree: Tree, columns: np.ndarray) -> Tree:
    """A tree that was trained on these columns, as one of the whole table."""
    return tree._replace(column=columns[tree.column.clip(min=0)])


def _joined(model: Any, first: int | None, trees: list[Tree], raw_output: Any, **known: Any) -> Trees:
    if first is not None:
        raise OptionError(f"The first trees of a {type(model).__name__} are no model by themselves. Leave out trees=.")
    base = np.zeros(trees[0].values.reshape(len(trees[0].left), -1).shape[1])
    return Trees.of(trees, base, model.n_features_in_, as_float32, raw_output, **known)
