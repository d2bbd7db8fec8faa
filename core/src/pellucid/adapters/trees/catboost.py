"""Reads CatBoost's models, from their JSON export."""

import functools
import json
from typing import Any

import attrs
import catboost
import numpy as np

from pellucid.adapters.catboost_categories import as_texts, exported
from pellucid.adapters.trees.form import Tree, Trees, inexact, numbers

_LINKS = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "MultiClassOneVsAll", "MultiLogloss", "MultiCrossEntropy"), "sigmoid"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
    "Focal": "sigmoid",
    "MultiClass": "softmax",
    "RMSEWithUncertainty": None,
}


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
        self.sources, self.numbers = list(range(width)), dict[int, int]()
        self.witnesses: list[tuple[int, int]] = []  # For each such column: a tree, and the bit of its leaf's number.

    def question(self, split: dict[str, Any], witness: tuple[int, int] | None) -> tuple[int, float, bool]:
        """The column, the threshold, and whether a missing value goes left."""
        if split["split_type"] == "FloatFeature":
            feature = self.floats[split["float_feature_index"]]
            return (
                feature["flat_feature_index"],
                float(np.float32(split["border"])),
                feature["nan_value_treatment"] != "AsTrue",
            )
        if witness is None:
            raise inexact("This model splits on categories in trees that are not symmetric")
        if split["split_index"] not in self.numbers:
            self.numbers[split["split_index"]] = len(self.sources)
            self.sources.append(self._source(split))
            self.witnesses.append(witness)
        return self.numbers[split["split_index"]], 0.5, True

    def _source(self, split: dict[str, Any]) -> int:
        if split["split_type"] == "OneHotFeature":
            return self.categories[split["cat_feature_index"]]
        elements = self.statistics[split["split_index"] - self.first]
        if len(elements) > 1:
            raise inexact("This model has target statistics of combined columns (max_ctr_complexity=1 avoids them)")
        return self.categories[elements[0]["cat_feature_index"]]


def read(model: catboost.CatBoost, first: int | None) -> Trees:
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise inexact("This model computes features from texts or embeddings")
    saved = exported(model)
    width, (scale, bias) = len(model.feature_names_), saved["scale_and_bias"]
    columns = _Columns(saved["features_info"], width)
    if "oblivious_trees" in saved:
        trees = [_symmetric(tree, number, columns) for number, tree in enumerate(saved["oblivious_trees"][:first])]
    else:
        trees = [_nested(tree, columns) for tree in saved["trees"][:first]]
    form = Trees.of(
        [tree._replace(values=tree.values * scale) for tree in trees],
        np.broadcast_to(bias or 0, trees[0].values.shape[1]),
        width,
        functools.partial(_encode, model, width=width, witnesses=np.array(columns.witnesses, int).reshape(-1, 2)),
        functools.partial(_raw, model, rounds=len(trees)),
        link=_LINKS.get(loss_of(model), "identity"),
    )
    return attrs.evolve(form, sources=np.array(columns.sources))


def loss_of(model: catboost.CatBoost) -> str:
    """The name of the loss. A sum of models has no parameters, but notes the loss if its parts agree on one."""
    metadata = model.get_metadata()
    parameters = json.loads(metadata.get("params", "") or "{}")
    loss = parameters.get("loss_function") or json.loads(metadata.get("loss_function", "{}"))
    return loss.get("type", "")


def _raw(model: catboost.CatBoost, batch: Any, rounds: int) -> Any:
    """Through the base class, since a ranker's `predict` takes no `prediction_type`."""
    return catboost.CatBoost.predict(model, as_texts(batch), prediction_type="RawFormulaVal", ntree_end=rounds)


def _symmetric(tree: dict[str, Any], number: int, columns: _Columns) -> Tree:
    """Laid out as a heap. The first split is the lowest bit of a leaf's number, so the last is the root."""
    questions = [columns.question(split, (number, bit)) for bit, split in enumerate(tree["splits"] or ())][::-1]
    leaves = 2 ** len(questions)
    covers = [np.array(tree["leaf_weights"], float)]
    while len(covers[0]) > 1:
        covers.insert(0, covers[0].reshape(-1, 2).sum(axis=1))
    nodes = np.arange(2 * leaves - 1)
    fields = (
        np.repeat(part, 2 ** np.arange(len(questions) + 1)) for part in zip(*questions, (0, 0.0, True), strict=True)
    )
    values = np.reshape(tree["leaf_values"], (leaves, -1))
    left = np.where(nodes < leaves - 1, 2 * nodes + 1, -1)
    return Tree(left, left + 1, *fields, np.concatenate(covers), np.vstack([0 * values[1:], values]))  # type: ignore[call-arg, arg-type]


def _nested(root: dict[str, Any], columns: _Columns) -> Tree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    questions = [columns.question(node["split"], None) if "split" in node else (0, 0.0, True) for node in nodes]
    cover = np.array([node.get("weight", 0) for node in nodes], float)
    for number in reversed(range(len(nodes))):
        cover[number] += cover[left[number] : left[number] + 2].sum() if left[number] >= 0 else 0
    values = np.array(np.broadcast_arrays(*(np.ravel(node.get("value", 0.0)) for node in nodes)))
    return Tree(left, np.add(left, 1), *zip(*questions, strict=True), cover, values)  # type: ignore[call-arg, arg-type]


def _encode(model: catboost.CatBoost, batch: Any, columns: np.ndarray, width: int, witnesses: np.ndarray) -> np.ndarray:
    values = numbers(batch, columns[columns < width], np.float32)
    if (columns < width).all():
        return values
    trees, bits = witnesses[columns[columns >= width] - width].T
    leaves = model.calc_leaf_indexes(as_texts(batch), ntree_end=int(trees.max()) + 1)
    return np.vstack([values, leaves.T[trees] >> bits[:, None] & 1])
