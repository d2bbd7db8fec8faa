"""Reads scikit-learn's trees, forests and gradient boostings, alone or inside pipelines and searches."""

import functools
import itertools
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from pellucid.adapters.trees import pipelines
from pellucid.adapters.trees.form import Tree, Trees, bitset, inexact, numbers
from pellucid.data import batches

_FORESTS = (
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
    *(tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
)
_BOOSTINGS = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
_HISTOGRAMS = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
KINDS = (*_FORESTS, *_BOOSTINGS, *_HISTOGRAMS)

_single = functools.partial(numbers, dtype=np.float32)


def read(model: Any, first: int | None) -> Trees:
    from pellucid.adapters.dispatch import adapt

    if isinstance(model, FrozenEstimator):
        return adapt(model.estimator).trees(first)
    if isinstance(model, Pipeline):
        return pipelines.behind(model, adapt(model[-1]).trees(first))
    if hasattr(model, "best_estimator_"):
        return adapt(model.best_estimator_).trees(first)
    if isinstance(model, _FORESTS):
        return _forest(model, first)
    return _boosting(model, first) if isinstance(model, _BOOSTINGS) else _histograms(model, first)


def _tree(estimator: Any, values: np.ndarray, output: int = 0) -> Tree:
    own = estimator.tree_
    fields = own.children_left, own.children_right, own.feature, own.threshold, own.missing_go_to_left
    return Tree(*fields, own.weighted_n_node_samples, values, output)


def _forest(model: Any, first: int | None) -> Trees:
    everyone = getattr(model, "estimators_", [model])
    members, classifier = everyone[:first], is_classifier(model)
    # Two classes have one output, the second.
    kept = slice(1, None) if classifier and len(model.classes_) == 2 else slice(None)
    trees = [_tree(m, m.tree_.value.reshape(m.tree_.node_count, -1)[:, kept] / len(members)) for m in members]
    own = functools.partial(_mean, [model] if len(members) == len(everyone) else members, kept=kept)
    base = np.zeros(trees[0].values.shape[1])
    return Trees.of(trees, base, model.n_features_in_, _single, own, link="share" if classifier else "identity")


def _mean(members: list[Any], batch: Any, kept: slice) -> np.ndarray:
    if batches.is_frame(batch) and not hasattr(members[0], "feature_names_in_"):
        batch = _single(batch, np.arange(batch.shape[1])).T
    answers = (
        member.predict_proba(batch)[:, kept] if is_classifier(member) else member.predict(batch) for member in members
    )
    return np.asarray(sum(answers) / len(members))


def _link(model: Any) -> dict[str, Any]:
    if not is_classifier(model):
        return {"link": "exp" if model.loss in ("poisson", "gamma") else "identity"}
    return {
        "link": "sigmoid" if len(model.classes_) == 2 else "softmax",
        "slope": 2.0 if model.loss == "exponential" else 1.0,
    }


def _staged(model: Any, batch: Any, first: int | None) -> np.ndarray:
    name = "decision_function" if is_classifier(model) else "predict"
    if first is None:
        answer = getattr(model, name)(batch)
    else:
        answer = next(itertools.islice(getattr(model, f"staged_{name}")(batch), first - 1, None))
    return np.log(answer) if _link(model)["link"] == "exp" else answer


def _boosting(model: Any, first: int | None) -> Trees:
    if not isinstance(model.init_, DummyClassifier | DummyRegressor | str):
        raise inexact("This gradient boosting starts from another model's prediction")
    rounds = model.estimators_[:first]
    trees = [
        _tree(m, m.tree_.value[:, 0, 0] * model.learning_rate, output)
        for stage in rounds
        for output, m in enumerate(stage)
    ]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_)))[0]
    own = functools.partial(_staged, model, first=first and len(rounds))
    return Trees.of(trees, base, model.n_features_in_, _single, own, **_link(model))


def _histograms(model: Any, first: int | None) -> Trees:
    """scikit-learn has no public view of these trees. The check against its own prediction guards this one."""
    rounds, width = model._predictors[:first], model.n_features_in_
    # Its encoder of categories puts their columns first.
    order = np.arange(width) if model._preprocessor is None else np.argsort(~model.is_categorical_, kind="stable")
    trees = []
    for output, predictor in (pair for stage in rounds for pair in enumerate(stage)):
        nodes = predictor.nodes
        split_on_category = np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0)).tolist()
        categories = {
            node: bitset(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]) for node in split_on_category
        }
        left, right = (np.where(nodes["is_leaf"], -1, nodes[side].astype(int)) for side in ("left", "right"))
        fields = order[nodes["feature_idx"]], nodes["num_threshold"], nodes["missing_go_to_left"], nodes["count"]
        trees.append(Tree(left, right, *fields, nodes["value"], output, categories))
    encode = functools.partial(_encode_histograms, model, places=np.argsort(order))
    own = functools.partial(_staged, model, first=first and len(rounds))
    return Trees.of(trees, model._baseline_prediction.ravel(), width, encode, own, **_link(model))


def _encode_histograms(model: Any, batch: Any, columns: np.ndarray, places: np.ndarray) -> np.ndarray:
    return numbers(
        batch if model._preprocessor is None else model._preprocessor.transform(batch), places[columns], np.float64
    )
