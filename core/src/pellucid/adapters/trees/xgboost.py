"""Reads XGBoost's boosters."""

import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from pellucid.adapters.trees.form import Tree, Trees, coded, inexact, numbers
from pellucid.data import batches

_SIGMOID = ("binary:logistic", "reg:logistic")
_EXP = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")


def read(model: Any, first: int | None) -> Trees:
    native = isinstance(model, xgboost.Booster)
    booster = model if native else model.get_booster()
    learner = json.loads(booster.save_raw("json"))["learner"]
    boosting, sizes, objective = (
        learner["gradient_booster"],
        learner["learner_model_param"],
        learner["objective"]["name"],
    )
    ensemble = boosting.get("gbtree", boosting)["model"]
    # Only the scikit-learn estimators stop at their best round by themselves.
    best = None if native else booster.attr("best_iteration")
    rounds = min(first or (np.inf if best is None else int(best) + 1), booster.num_boosted_rounds())
    count = ensemble["iteration_indptr"][rounds]
    weights = boosting.get("weight_drop") or ensemble.get("weight_drop") or itertools.repeat(1.0)
    trees = list(map(_tree, ensemble["trees"][:count], ensemble["tree_info"], weights))

    base = np.float32(json.loads(sizes["base_score"])).astype(float)
    link = "sigmoid" if objective in _SIGMOID else "exp" if objective in _EXP else "identity"
    base = np.log(base / (1 - base)) if link == "sigmoid" else np.log(base) if link == "exp" else base
    link = {
        "multi:softprob": "softmax",
        "multi:softmax": "softmax",
        "binary:logitraw": "sigmoid",
        "binary:hinge": "",
    }.get(objective, link)
    missing = np.nan if native or model.missing is None else model.missing
    return Trees.of(
        trees,
        np.broadcast_to(base, max(int(sizes["num_class"]), int(sizes["num_target"]))),
        int(sizes["num_feature"]),
        functools.partial(_encode, missing=missing, stored=ensemble.get("cats", {}).get("enc")),
        functools.partial(_margin, model, rounds=(0, int(rounds))),
        link=link or None,
        precision=np.float32,
        offset_replaces_base=True,
    )


def _tree(tree: dict[str, Any], output: int, weight: float) -> Tree:
    left, conditions = np.array(tree["left_children"]), np.array(tree["split_conditions"], np.float32)
    values = conditions
    if (width := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        if "sum_hessian" not in tree:
            raise inexact("This XGBoost does not record how many rows reach the nodes of multi-output trees")
        values = np.zeros((len(left), width), np.float32)
        values[left < 0] = np.reshape(tree["leaf_weights"], (-1, width))[np.array(tree["right_children"])[left < 0]]
    categories = {}
    for node, start, size in zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    ):
        members = tree["categories"][start : start + size]
        categories[node] = np.isin(np.arange(max(members) + 2), members, invert=True)  # Its members go right.
    below = np.nextafter(conditions, np.float32(-np.inf))  # XGBoost goes left on <, among float32.
    fields = tree["right_children"], tree["split_indices"], below, tree["default_left"], tree["sum_hessian"]
    return Tree(
        left, *fields, values * np.float64(weight), output, {n: t for n, t in categories.items() if left[n] >= 0}
    )


def _encode(batch: Any, columns: np.ndarray, missing: float, stored: list[dict[str, Any]] | None) -> np.ndarray:
    if batches.is_frame(batch):
        values = coded(
            batch, columns, np.float32, lambda column, own: _categories(stored[column], own) if stored else None
        )
    else:
        values = numbers(batch, columns, np.float32, absent=np.nan)
    return np.where(values == np.float32(missing), np.nan, values)


def _categories(stored: dict[str, Any], own: list[Any]) -> Sequence[Any] | None:
    """The categories of training; None if they are the frame's own."""
    if "offsets" not in stored:
        return stored["values"]
    text, offsets = bytes(value % 256 for value in stored["values"]), stored["offsets"]
    # XGBoost counts offsets in characters but keeps bytes, which garbles names beyond ASCII.
    if not offsets or (
        np.diff(offsets).tolist() == [len(str(name)) for name in own]
        and "".join(map(str, own)).encode().startswith(text)
    ):
        return None
    return [text[start:stop].decode(errors="replace") for start, stop in itertools.pairwise(offsets)]


def _margin(model: Any, batch: Any, rounds: tuple[int, int]) -> Any:
    data = xgboost.DMatrix(batch, enable_categorical=True) if isinstance(model, xgboost.Booster) else batch
    return model.predict(data, output_margin=True, iteration_range=rounds, validate_features=False)
