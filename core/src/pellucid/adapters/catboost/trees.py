"""Reads CatBoost's models, from their JSON export."""

import functools
import json
from typing import Any

import attrs
import catboost
import numpy as np

from pellucid.adapters.catboost.categories import exported
from pellucid.adapters.trees.ensemble import Tree, Trees, no_tree_form, numbers
from pellucid.data.tables.frames import polars_categories_as_text

_LINKS = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "MultiClassOneVsAll", "MultiLogloss", "MultiCrossEntropy"), "sigmoid"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
    "Focal": "sigmoid",
    "MultiClass": "softmax",
    "RMSEWithUncertainty": None,
}
_LEAF = 0, 0.0, True  # The column, threshold and side for missing values that a leaf is given. None is used.


class _Columns:
    """A split on a category becomes a column of its own, of 0 and 1, which CatBoost itself computes."""

    def __init__(self, features: dict[str, Any], width: int) -> None:
        self.floats = {feature["feature_index"]: feature for feature in features.get("float_features", ())}
        self.categories = {
            f["feature_index"]: f["flat_feature_index"] for f in features.get("categorical_features", ())
        }
        # Splits are numbered through the borders of numbers, then the one-hot values, then the target statistics.
        self.first = sum(len(feature.get("borders") or ()) for feature in self.floats.values())
        self.first += sum(len(feature.get("values", ())) for feature in features.get("categorical_features", ()))
        self.statistics = [ctr["elements"] for ctr in features.get("ctrs", ()) for _ in ctr["borders"]]
        self.sources = list(range(width))
        self.combined: dict[int, tuple[int, ...]] = {}  # For a statistic of several columns, its categories.
        self.numbers: dict[int, int] = {}  # From the index of a split on a category to its column.
        self.probes: list[tuple[int, int]] = []  # For each such column: a tree, and the bit of its leaf's number.

    def condition(self, split: dict[str, Any], probe: tuple[int, int] | None) -> tuple[int, float, bool]:
        """The column, the threshold, and whether a missing value goes left."""
        if split["split_type"] == "FloatFeature":
            feature = self.floats[split["float_feature_index"]]
            return (
                feature["flat_feature_index"],
                float(np.float32(split["border"])),
                feature["nan_value_treatment"] != "AsTrue",
            )
        if probe is None:
            raise no_tree_form("This model splits on categories in trees that are not symmetric")
        if split["split_index"] not in self.numbers:
            self.numbers[split["split_index"]] = len(self.sources)
            is_one_hot = split["split_type"] == "OneHotFeature"
            elements = [split] if is_one_hot else self.statistics[split["split_index"] - self.first]
            categories = self._categories_of(elements)
            if len(elements) > 1:
                self.combined[len(self.sources)] = categories
            self.sources.append(categories[0])
            self.probes.append(probe)
        return self.numbers[split["split_index"]], 0.5, True

    def _categories_of(self, elements: list[dict[str, Any]]) -> tuple[int, ...]:
        """A target statistic may combine categories with each other, and with splits that its tree has made already.

        Those splits have their own credit. As in CatBoost's own Shapley values, they get none of the statistic's.
        """
        return tuple(
            self.categories[element["cat_feature_index"]]
            for element in elements
            if element.get("combination_element", "cat_feature_value") == "cat_feature_value"
        )


def read(model: catboost.CatBoost, first: int | None) -> Trees:
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise no_tree_form("This model computes features from texts or embeddings")
    saved = exported(model)
    width = len(model.feature_names_)
    scale, bias = saved["scale_and_bias"]
    columns = _Columns(saved["features_info"], width)
    if "oblivious_trees" in saved:
        trees = [_symmetric(tree, number, columns) for number, tree in enumerate(saved["oblivious_trees"][:first])]
    else:
        trees = [_nested(tree, columns) for tree in saved["trees"][:first]]
    form = Trees.of(
        trees,
        np.broadcast_to(bias or 0, trees[0].values.shape[1]),
        width,
        functools.partial(_encode, model, width=width, probes=np.array(columns.probes, int).reshape(-1, 2)),
        functools.partial(_raw, model, rounds=len(trees)),
        link=_link(model),
        takes_arrays=not model.get_cat_feature_indices(),
    )
    return attrs.evolve(form, values=form.values * scale, sources=np.array(columns.sources), combined=columns.combined)


def _link(model: catboost.CatBoost) -> str | None:
    """Only the regressor's `predict` takes the exponential by itself."""
    link = _LINKS.get(loss_of(model), "identity")
    return "identity" if link == "exp" and not isinstance(model, catboost.CatBoostRegressor) else link


def loss_of(model: catboost.CatBoost) -> str:
    """The name of the loss. A sum of models has no parameters, but notes the loss if its parts agree on one."""
    metadata = model.get_metadata()
    parameters = json.loads(metadata.get("params", "") or "{}")
    loss = parameters.get("loss_function") or json.loads(metadata.get("loss_function", "{}"))
    return loss.get("type", "")


def _raw(model: catboost.CatBoost, batch: Any, rounds: int) -> Any:
    """Through the base class, since a ranker's `predict` takes no `prediction_type`."""
    return catboost.CatBoost.predict(
        model, polars_categories_as_text(batch), prediction_type="RawFormulaVal", ntree_end=rounds
    )


def _symmetric(tree: dict[str, Any], number: int, columns: _Columns) -> Tree:
    """Laid out as a heap. The first split is the lowest bit of a leaf's number, so the last is the root."""
    conditions = [columns.condition(split, (number, bit)) for bit, split in enumerate(tree["splits"] or ())][::-1]
    left, depth, first_leaf, end_leaf = _heap(len(conditions))
    column, threshold, missing_left = (np.array(field)[depth] for field in zip(*conditions, _LEAF, strict=True))
    weight_before = np.array([0, *tree["leaf_weights"]], float).cumsum()
    leaf_values = np.array(tree["leaf_values"], float).reshape(2 ** len(conditions), -1)
    values = leaf_values[first_leaf] * (left < 0)[:, None]
    cover = weight_before[end_leaf] - weight_before[first_leaf]
    return Tree(left, left + 1, column, threshold, missing_left, cover, values)


@functools.cache
def _heap(levels: int) -> tuple[np.ndarray, ...]:
    """For each node of a full tree: its left child, its depth, and where its leaves start and end."""
    depth = np.repeat(np.arange(levels + 1), 2 ** np.arange(levels + 1))
    nodes = np.arange(len(depth))
    leaves_below = 2 ** (levels - depth)
    first_leaf = (nodes + 1 - 2**depth) * leaves_below
    return np.where(depth < levels, 2 * nodes + 1, -1), depth, first_leaf, first_leaf + leaves_below


def _nested(root: dict[str, Any], columns: _Columns) -> Tree:
    nodes = [root]
    left = []
    for node in nodes:
        if "split" in node:
            left.append(len(nodes))
            nodes += [node["left"], node["right"]]
        else:
            left.append(-1)
    conditions = [columns.condition(node["split"], None) if "split" in node else _LEAF for node in nodes]
    column, threshold, missing_left = zip(*conditions, strict=True)
    cover = np.array([node.get("weight", 0) for node in nodes], float)
    for number, child in reversed(list(enumerate(left))):
        if child >= 0:
            cover[number] += cover[child : child + 2].sum()
    values = np.array(np.broadcast_arrays(*(np.ravel(node.get("value", 0.0)) for node in nodes)))
    return Tree(left, np.add(left, 1), column, threshold, missing_left, cover, values)


def _encode(model: catboost.CatBoost, batch: Any, columns: np.ndarray, width: int, probes: np.ndarray) -> np.ndarray:
    values = numbers(batch, columns[columns < width], np.float32)
    if (columns < width).all():
        return values
    trees, bits = probes[columns[columns >= width] - width].T
    leaves = model.calc_leaf_indexes(polars_categories_as_text(batch), ntree_end=int(trees.max()) + 1)
    goes_right = (leaves.T[trees] >> bits[:, None]) & 1
    return np.vstack([values, goes_right])
