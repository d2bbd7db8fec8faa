"""Reads XGBoost's boosters."""

import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from pellucid.adapters.trees.ensemble import Tree, Trees, no_tree_form, numbers
from pellucid.adapters.xgboost import categories as xgboost_categories, ubjson
from pellucid.data import batches
from pellucid.data.tables import frames

_SIGMOID = ("binary:logistic", "reg:logistic")
_EXP = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_LINKS = {
    **dict.fromkeys((*_SIGMOID, "binary:logitraw"), "sigmoid"),
    **dict.fromkeys(_EXP, "exp"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
    "binary:hinge": None,
}


def read(model: Any, first: int | None) -> Trees:
    native = isinstance(model, xgboost.Booster)
    booster = model if native else model.get_booster()
    learner = ubjson.loads(bytes(booster.save_raw("ubj")))["learner"]
    boosting = learner["gradient_booster"]
    sizes = learner["learner_model_param"]
    objective = learner["objective"]["name"]
    ensemble = boosting.get("gbtree", boosting)["model"]
    # Only the scikit-learn estimators stop at their best round by themselves.
    best = None if native else booster.attr("best_iteration")
    best_round = np.inf if best is None else int(best) + 1
    rounds = min(first or best_round, booster.num_boosted_rounds())
    count = ensemble["iteration_indptr"][rounds]
    weights = [*boosting.get("weight_drop", ()), *ensemble.get("weight_drop", ())] or itertools.repeat(1.0)
    trees = list(map(_tree, ensemble["trees"][:count], ensemble["tree_info"], weights))

    base = np.float32(json.loads(sizes["base_score"])).astype(float)
    if objective in _SIGMOID:  # For these objectives, the base is stored on the scale of the prediction.
        base = np.log(base / (1 - base))
    elif objective in _EXP:
        base = np.log(base)
    missing = np.nan if native or model.missing is None else model.missing
    stored = ensemble.get("cats", {}).get("enc")
    is_margin = objective == "binary:logitraw" and isinstance(model, xgboost.XGBRegressor)
    return Trees.of(
        trees,
        np.broadcast_to(base, max(int(sizes["num_class"]), int(sizes["num_target"]))),
        int(sizes["num_feature"]),
        functools.partial(_encode, missing=missing, stored=stored),
        functools.partial(_margin, model, rounds=(0, int(rounds))),
        link="identity" if is_margin else _LINKS.get(objective, "identity"),
        precision=np.float32,
        offset_replaces_base=True,
        takes_arrays="c" not in learner["feature_types"],
    )


def _tree(tree: dict[str, Any], output: int, weight: float) -> Tree:
    left = tree["left_children"]
    conditions = np.array(tree["split_conditions"], np.float32)
    values = conditions
    if (width := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        if "sum_hessian" not in tree:
            raise no_tree_form("This XGBoost does not record how many rows reach the nodes of multi-output trees")
        values = np.zeros((len(left), width), np.float32)
        values[left < 0] = np.reshape(tree["leaf_weights"], (-1, width))[tree["right_children"][left < 0]]
    categories = {}
    for node, start, size in zip(
        tree["categories_nodes"].tolist(), tree["categories_segments"], tree["categories_sizes"], strict=True
    ):
        members = tree["categories"][start : start + size]
        if left[node] >= 0:
            categories[node] = np.isin(np.arange(max(members) + 2), members, invert=True)  # Its members go right.
    return Tree(
        left=left,
        right=tree["right_children"],
        column=tree["split_indices"],
        threshold=np.nextafter(conditions, np.float32(-np.inf)),  # XGBoost goes left on <, among float32.
        missing_left=tree["default_left"],
        cover=tree["sum_hessian"],
        values=values * np.float64(weight),
        output=output,
        categories=categories,
    )


def _encode(batch: Any, columns: np.ndarray, missing: float, stored: list[dict[str, Any]] | None) -> np.ndarray:
    def trained_levels(column: int, declared: list[Any]) -> Sequence[Any] | None:
        return xgboost_categories.beside_dtype(stored[column], declared) if stored else None

    if batches.is_frame(batch):
        values = frames.numbers_with_codes(batch, columns, np.float32, trained_levels)
    else:
        values = numbers(batch, columns, np.float32, absent=np.nan)
    return np.where(values == np.float32(missing), np.nan, values)


def _margin(model: Any, batch: Any, rounds: tuple[int, int]) -> Any:
    """Through the library's own class, since a subclass may do anything to the answer."""
    batch = xgboost_categories.as_trained(model, batch)
    settings = {"output_margin": True, "iteration_range": rounds, "validate_features": False}
    if isinstance(model, xgboost.Booster):
        return xgboost.Booster.predict(model, xgboost.DMatrix(batch, enable_categorical=True), **settings)
    return xgboost.XGBModel.predict(model, batch, **settings)
