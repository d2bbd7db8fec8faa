"""Reads LightGBM's boosters, from their text form."""

import functools
from typing import Any

import lightgbm
import numpy as np

from pellucid.adapters.trees.ensemble import Tree, Trees, bitset, no_tree_form, numbers
from pellucid.data import batches
from pellucid.data.tables import frames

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
    trees, zero_columns = _trees(parts, outputs, scale)
    link, slope = link_of(header.get("objective", "custom"))
    return Trees.of(
        trees,
        np.zeros(outputs),
        int(header["max_feature_idx"]) + 1,
        functools.partial(
            _encode,
            categories=booster.pandas_categorical,
            zero_columns=zero_columns,
            coded_columns=list({tree.column[node] for tree in trees for node in tree.categories or ()}),
        ),
        functools.partial(_raw, booster, scale=scale, num_iteration=int(rounds), **_early_stop(model)),
        link=link,
        slope=slope,
        takes_arrays=not booster.pandas_categorical,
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


def _trees(parts: list[dict[str, str]], outputs: int, scale: float) -> tuple[list[Tree], list[int]]:
    """The trees, and the columns in which they take a zero for missing. Each field is read for all trees at once."""

    def listed(name: str, dtype: type = int) -> np.ndarray:
        return np.fromstring(" ".join(part[name] for part in parts if part.get(name)), dtype, sep=" ")

    if any(part.get("is_linear") == "1" for part in parts):
        raise no_tree_form("This booster has linear models in its leaves")
    inner_counts = listed("num_leaves") - 1
    sizes = 2 * inner_counts + 1
    roots = sizes.cumsum() - sizes
    tree_of_node = np.arange(len(parts)).repeat(sizes)
    is_inner = np.arange(sizes.sum()) - roots[tree_of_node] < inner_counts[tree_of_node]  # A tree's leaves come last.

    def by_node(of_inner: Any, of_leaves: Any, dtype: type) -> np.ndarray:
        field: np.ndarray = np.empty(len(is_inner), dtype)
        field[is_inner] = of_inner
        field[~is_inner] = of_leaves
        return field

    kinds = listed("decision_type")
    column = listed("split_feature")
    threshold = listed("threshold", float)
    numeric = kinds & _CATEGORY == 0
    # Where training saw no missing value, one is read as 0. A missing category always goes right.
    saw_missing = kinds & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    missing_left = numeric & np.where(saw_missing, kinds & _DEFAULT_LEFT > 0, threshold >= 0)
    first_leaf = inner_counts.repeat(inner_counts)
    left, right = (
        np.where(child < 0, first_leaf + ~child, child) for child in (listed("left_child"), listed("right_child"))
    )
    parts = [part | {"leaf_count": part.get("leaf_count") or "1"} for part in parts]  # A lone leaf may have no count.
    fields = [
        by_node(left, -1, int),
        by_node(right, -1, int),
        by_node(column, -1, int),
        by_node(threshold, 0, float),
        by_node(missing_left, False, bool),
        by_node(listed("internal_count"), listed("leaf_count"), int),
        by_node(0, listed("leaf_value", float) * scale, float),
    ]
    on_category = by_node(~numeric, False, bool)
    trees = []
    for number, nodes in enumerate(map(slice, roots.tolist(), (roots + sizes).tolist())):
        tree = Tree._make([*(field[nodes] for field in fields), number % outputs, None])
        if "cat_threshold" in parts[number]:
            tree = tree._replace(categories=_categories(parts[number], tree.threshold, on_category[nodes]))
        trees.append(tree)
    return trees, np.unique(column[numeric & (kinds & _ZERO_IS_MISSING > 0)]).tolist()


def _categories(fields: dict[str, str], threshold: np.ndarray, on_category: np.ndarray) -> dict[int, np.ndarray]:
    """A split on a category has the number of its table in the place of a threshold."""
    bounds = np.fromstring(fields["cat_boundaries"], int, sep=" ")
    words = np.fromstring(fields["cat_threshold"], int, sep=" ")
    tables = {node: int(threshold[node]) for node in np.flatnonzero(on_category).tolist()}
    return {node: bitset(words[bounds[table] : bounds[table + 1]]) for node, table in tables.items()}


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
    if coded_columns:
        values = np.where(np.isin(columns, coded_columns)[:, None], np.trunc(values), values)
    zero = np.where(np.isin(columns, zero_columns), np.nan, 0)[:, None] if zero_columns else 0
    return np.where(np.abs(values) <= _ZERO, zero, values)


def _is_single(batch: Any) -> bool:
    if frames.is_pandas(batch):
        return bool(np.result_type(*frames.storage_types(batch), np.float32) == np.float32)
    return isinstance(batch, np.ndarray) and batch.dtype != np.float64


def _early_stop(model: Any) -> dict[str, Any]:
    """The options with which an estimator leaves out the later trees for a row that is clear already."""
    return {name: value for name, value in vars(model).items() if name.startswith("pred_early_stop")}


def _raw(booster: lightgbm.Booster, batch: Any, scale: float, **settings: Any) -> Any:
    """A random forest's raw score is the sum of its trees, though it predicts from their mean."""
    return booster.predict(batch, raw_score=True, **settings) * scale
