"""Reads LightGBM's boosters, from their text form."""

import functools
from typing import Any

import lightgbm
import numpy as np

from pellucid.adapters.trees.ensemble import Tree, Trees, bitset, no_tree_form, numbers
from pellucid.data import batches, frames

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything smaller as zero.
_CATEGORY = 1
_DEFAULT_LEFT = 2
_ZERO_IS_MISSING = 4
_NAN_IS_MISSING = 8
_LINKS = {
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "sigmoid"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    "multiclass": "softmax",
    "cross_entropy_lambda": None,
}


def read(model: Any, first: int | None) -> Trees:
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    best_round = booster.best_iteration if booster.best_iteration > 0 else np.inf
    rounds = min(first or best_round, booster.current_iteration())
    text = booster.model_to_string(num_iteration=rounds).partition("\nend of trees")[0]
    header, *parts = map(_fields, text.split("\nTree="))
    outputs = int(header["num_tree_per_iteration"])
    scale = 1 / rounds if "average_output" in header else 1
    zero_columns: set[int] = set()
    trees = [_tree(part, number % outputs, scale, zero_columns) for number, part in enumerate(parts)]
    link, slope = link_of(header.get("objective", "custom"))
    return Trees.of(
        trees,
        np.zeros(outputs),
        int(header["max_feature_idx"]) + 1,
        functools.partial(
            _encode,
            categories=booster.pandas_categorical,
            zero_columns=list(zero_columns),
            coded_columns=list({tree.column[node] for tree in trees for node in tree.categories or ()}),
        ),
        functools.partial(_raw, booster, rounds=int(rounds), scale=scale),
        link=link,
        slope=slope,
    )


def link_of(objective: str) -> tuple[str | None, float]:
    """The link and the slope of an objective with its settings, such as "binary sigmoid:1"."""
    name, *settings = objective.split()
    slopes = [float(setting.removeprefix("sigmoid:")) for setting in settings if setting.startswith("sigmoid:")]
    link = None if "sqrt" in settings else _LINKS.get(name, "identity")
    return link, slopes[0] if slopes else 1.0


def _fields(section: str) -> dict[str, str]:
    """The lines `name=value` of the header, or of one tree."""
    lines = (line.partition("=") for line in section.splitlines())
    return {name: value for name, _, value in lines}


def _tree(fields: dict[str, str], output: int, scale: float, zero_columns: set[int]) -> Tree:
    def listed(name: str, dtype: type = int) -> np.ndarray:
        return np.fromstring(fields.get(name, ""), dtype, sep=" ")

    if fields.get("is_linear") == "1":
        raise no_tree_form("This booster has linear models in its leaves")
    kinds = listed("decision_type")
    column = listed("split_feature")
    threshold = listed("threshold", float)
    inner = len(kinds)
    leaves = len(kinds) + 1
    numeric = kinds & _CATEGORY == 0
    zero_columns.update(column[numeric & (kinds & _ZERO_IS_MISSING > 0)].tolist())
    # Where training saw no missing value, one is read as 0. A missing category always goes right.
    saw_missing = kinds & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    missing_left = numeric & np.where(saw_missing, kinds & _DEFAULT_LEFT > 0, threshold >= 0)
    categories = {}
    if not numeric.all():
        bounds = listed("cat_boundaries")
        words = listed("cat_threshold")
        for node in np.flatnonzero(~numeric).tolist():
            table = int(threshold[node])
            categories[node] = bitset(words[bounds[table] : bounds[table + 1]])
    left, right = (
        np.where(child < 0, inner + ~child, child) for child in (listed("left_child"), listed("right_child"))
    )
    left, right, column, threshold, missing_left = (
        np.concatenate([part, np.full(leaves, -1)]) for part in (left, right, column, threshold, missing_left)
    )
    return Tree(
        left,
        right,
        column,
        threshold,
        missing_left,
        cover=np.concatenate([listed("internal_count"), listed("leaf_count") if inner else [1]]),
        values=np.concatenate([np.zeros(inner), listed("leaf_value", float) * scale]),
        output=output,
        categories=categories,
    )


def _encode(
    batch: Any,
    columns: np.ndarray,
    categories: list[list[Any]] | None,
    zero_columns: list[int],
    coded_columns: list[int],
) -> np.ndarray:
    if batches.is_frame(batch):
        # LightGBM keeps the categories of a frame's categorical columns in their order, without their names.
        known = dict(zip(frames.categorical_positions(batch), categories or (), strict=False))
        values = frames.numbers_with_codes(batch, columns, np.float64, lambda column, levels: known.get(column))
    else:
        values = numbers(batch, columns, np.float64)
    # Unless some column needs float64, it converts the data to float32.
    if _is_single(batch):
        values = values.astype(np.float32).astype(float)
    values = np.where(np.isin(columns, coded_columns)[:, None], np.trunc(values), values)
    small = np.abs(values) <= _ZERO
    zero = np.where(np.isin(columns, zero_columns), np.nan, 0)
    return np.where(small, zero[:, None], values)


def _is_single(batch: Any) -> bool:
    if frames.is_pandas(batch):
        return bool(np.result_type(*frames.storage_types(batch), np.float32) == np.float32)
    return isinstance(batch, np.ndarray) and batch.dtype != np.float64


def _raw(booster: lightgbm.Booster, batch: Any, rounds: int, scale: float) -> Any:
    """A random forest's raw score is the sum of its trees, though it predicts from their mean."""
    return booster.predict(batch, raw_score=True, num_iteration=rounds) * scale
