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
from sklearn.utils import check_array

from pellucid.adapters.protocols.trees import TreeModel
from pellucid.adapters.sklearn import private, tracing
from pellucid.adapters.trees.ensemble import Tree, Trees, bitset, no_tree_form, numbers

_FORESTS = (
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
    *(tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
)
_BOOSTINGS = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
_HISTOGRAMS = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
KINDS = (*_FORESTS, *_BOOSTINGS, *_HISTOGRAMS)

as_float32 = functools.partial(numbers, dtype=np.float32)


def read(model: Any, first: int | None) -> Trees:
    from pellucid.adapters.dispatch import adapt

    if isinstance(model, FrozenEstimator):
        return TreeModel.behind(adapt(model.estimator)).trees(first)
    if isinstance(model, Pipeline):
        return tracing.with_preprocessing(model, TreeModel.behind(adapt(model[-1])).trees(first))
    if hasattr(model, "best_estimator_"):
        return TreeModel.behind(adapt(model.best_estimator_)).trees(first)
    if isinstance(model, _FORESTS):
        return _forest(model, first)
    return _boosting(model, first) if isinstance(model, _BOOSTINGS) else _histograms(model, first)


def tree_of(estimator: Any, values: np.ndarray, output: int = 0) -> Tree:
    nodes = estimator.tree_
    return Tree(
        left=nodes.children_left,
        right=nodes.children_right,
        column=nodes.feature,
        threshold=nodes.threshold,
        missing_left=nodes.missing_go_to_left,
        cover=nodes.weighted_n_node_samples,
        values=values,
        output=output,
    )


def _forest(model: Any, first: int | None) -> Trees:
    all_members = getattr(model, "estimators_", [model])
    members = all_members[:first]
    classifier = is_classifier(model)
    # Two classes have one output, the second.
    kept = slice(1, None) if classifier and len(model.classes_) == 2 else slice(None)
    trees = [
        tree_of(member, member.tree_.value.reshape(member.tree_.node_count, -1)[:, kept] / len(members))
        for member in members
    ]
    # A forest's own `predict` costs milliseconds even for one row, but a subclass may have changed what it does.
    asks_model = type(model) not in _FORESTS and len(members) == len(all_members)
    raw_output = functools.partial(_own_answer if asks_model else _mean, model if asks_model else members, kept=kept)
    base = np.zeros(trees[0].values.shape[1])
    link = "share" if classifier else "identity"
    return Trees.of(trees, base, model.n_features_in_, as_float32, raw_output, link=link, takes_arrays=not asks_model)


def _own_answer(model: Any, batch: Any, kept: slice) -> Any:
    return model.predict_proba(batch)[:, kept] if is_classifier(model) else model.predict(batch)


def _mean(members: list[Any], batch: Any, kept: slice) -> np.ndarray:
    rows = check_array(batch, "csr", dtype=np.float32, ensure_all_finite="allow-nan")
    total = sum(member.tree_.predict(rows) for member in members)
    return np.reshape(total, (rows.shape[0], -1))[:, kept] / len(members)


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
        raise no_tree_form("This gradient boosting starts from another model's prediction")
    rounds = model.estimators_[:first]
    trees = [
        tree_of(member, member.tree_.value[:, 0, 0] * model.learning_rate, output)
        for stage in rounds
        for output, member in enumerate(stage)
    ]
    base = private.boosting_base(model)
    raw_output = functools.partial(_staged, model, first=first and len(rounds))
    return Trees.of(trees, base, model.n_features_in_, as_float32, raw_output, **_link(model))


def _histograms(model: Any, first: int | None) -> Trees:
    """scikit-learn has no public view of these trees. The check against its own prediction guards this one."""
    rounds = private.histogram_rounds(model)[:first]
    width = model.n_features_in_
    has_encoder = private.histogram_encoder(model) is not None
    order = np.argsort(~model.is_categorical_, kind="stable") if has_encoder else np.arange(width)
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
    raw_output = functools.partial(_staged, model, first=first and len(rounds))
    return Trees.of(trees, private.histogram_base(model), width, encode, raw_output, **_link(model))


def _encode_histograms(model: Any, batch: Any, columns: np.ndarray, places: np.ndarray) -> np.ndarray:
    if (encoder := private.histogram_encoder(model)) is not None:
        batch = encoder.transform(batch)
    return numbers(batch, places[columns], np.float64)
