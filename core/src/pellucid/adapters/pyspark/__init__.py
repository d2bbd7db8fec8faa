"""Spark ML's tree models, on local rows in the order of their feature vector."""

import functools
from typing import Any

import numpy as np
from pyspark.ml import classification, regression
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

from pellucid.adapters.base import Adapter
from pellucid.adapters.estimators.adapter import EstimatorAdapter
from pellucid.adapters.pyspark import private
from pellucid.adapters.trees.ensemble import Tree, Trees, numbers
from pellucid.data import batches

_KINDS = tuple(
    getattr(module, f"{kind}{task}Model")
    for module, task in ((classification, "Classification"), (regression, "Regression"))
    for kind in ("DecisionTree", "RandomForest", "GBT")
)


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, _KINDS):
        return None
    known: dict[str, Any] = {"width": model.numFeatures, "reader": _read}
    if hasattr(model, "numClasses"):
        methods = {
            kind: functools.partial(_transform, column=column)
            for kind, column in (("probabilities", "probabilityCol"), ("labels", "predictionCol"))
        }
        return EstimatorAdapter.of(model, methods, range(model.numClasses), **known)
    return EstimatorAdapter.of(model, {"values": _transform}, **known)


def _transform(model: Any, batch: Any, column: str = "predictionCol") -> np.ndarray:
    rows = [(Vectors.dense(row),) for row in batches.as_numbers(batch).astype(float)]
    answers = model.transform(SparkSession.active().createDataFrame(rows, [model.getFeaturesCol()]))
    return np.array([row[0] for row in answers.select(model.getOrDefault(column)).collect()])


def _read(model: Any, first: int | None) -> Trees:
    members = getattr(model, "trees", [model])[:first]
    boosted = type(model).__name__.startswith("GBT")
    classes = getattr(model, "numClasses", 0)
    weights = model.treeWeights[: len(members)] if boosted else [1 / len(members)] * len(members)
    kept = None  # Where leaves hold probabilities, the classes that are outputs.
    if not classes:
        link = "identity"
    elif boosted:
        link = "sigmoid"
    else:
        link = "share"
        kept = slice(1, None) if classes == 2 else slice(None)
    trees = [_tree(private.root_of(member), weight, kept) for member, weight in zip(members, weights, strict=True)]
    return Trees.of(
        trees,
        np.zeros(trees[0].values.shape[1]),
        model.numFeatures,
        functools.partial(numbers, dtype=np.float64),
        functools.partial(_raw, model, members if first else None, weights, kept),
        link=link,
        slope=2.0,  # Spark's boosting is trained on labels of -1 and 1.
    )


def _tree(root: Any, weight: float, kept: slice | None) -> Tree:
    nodes = [root]
    rows = []
    values = []
    categories = {}
    for number, node in enumerate(nodes):
        statistics = node.impurityStats()
        question = (-1, -1, 0, 0.0)
        cover = statistics.count()
        values.append([node.prediction()] if kept is None else np.array(list(statistics.stats()))[kept] / cover)
        if node.numDescendants():
            split = node.split()
            continuous = split.getClass().getSimpleName() == "ContinuousSplit"
            question = len(nodes), len(nodes) + 1, split.featureIndex(), split.threshold() if continuous else 0.0
            if not continuous:
                categories[number] = np.isin(np.arange(split.numCategories() + 1), list(split.leftCategories()))
            nodes += [node.leftChild(), node.rightChild()]
        rows.append((*question, False, cover))
    return Tree(*zip(*rows, strict=True), np.array(values) * weight, 0, categories)  # type: ignore[call-arg]


def _raw(model: Any, members: list[Any] | None, weights: list[float], kept: slice | None, batch: Any) -> np.ndarray:
    """Of the whole model, or of just these of its trees."""
    if members is not None:
        return np.asarray(
            sum(weight * _raw(member, None, [], kept, batch) for member, weight in zip(members, weights, strict=True))
        )
    if kept is not None:
        return _transform(model, batch, "probabilityCol")[:, kept]
    if hasattr(model, "numClasses"):
        return _transform(model, batch, "rawPredictionCol")[:, 1]
    return _transform(model, batch)
