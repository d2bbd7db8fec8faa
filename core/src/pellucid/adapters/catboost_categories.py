"""CatBoost's categories. It hashes a category's text, whatever its type was, and keeps only the hashes."""

import functools
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import catboost
import numpy as np

from pellucid.adapters.base import CellsOf, Vocabulary
from pellucid.data import batches

_HASH_FACTOR = 0x4906BA494954CB65  # From a category's hash to its key in the tables of target statistics.


def read(model: Any, cells_of: CellsOf | None) -> dict[int, Vocabulary]:
    texts = dict.fromkeys(model.get_text_feature_indices(), Vocabulary(None))
    return texts | {
        column: Vocabulary(None, unseen=functools.partial(_unseen, model, column))
        for column in model.get_cat_feature_indices()
    }


def as_texts(batch: Any) -> Any:
    """A polars frame with its categories as text. CatBoost misreads their codes, and can crash the interpreter."""
    if not batches.is_a(batch, "polars", "DataFrame"):
        return batch
    import polars as pl

    return batch.cast({name: pl.String for name, dtype in batch.schema.items() if dtype in (pl.Categorical, pl.Enum)})


def exported(model: Any, pool: Any = None) -> dict[str, Any]:
    """The model's JSON form. With a pool, it lists the hashes of the pool's categories."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(f"{folder}/model.json", format="json", pool=pool)
        return json.loads(Path(folder, "model.json").read_bytes())


def _unseen(model: Any, column: int, texts: Sequence[str]) -> set[str]:
    """Those that are missing from the column's target statistics. Without such a table, none can be told."""
    if not texts or model.get_text_feature_indices() or model.get_embedding_feature_indices():
        return set()
    categorical = model.get_cat_feature_indices()
    rows = np.zeros((len(texts), len(model.feature_names_)), object)
    rows[:, categorical] = np.array(texts, object)[:, None]
    saved = exported(model, catboost.Pool(rows, cat_features=categorical, feature_names=model.feature_names_))
    alone = [{"cat_feature_index": categorical.index(column), "combination_element": "cat_feature_value"}]
    for identity, table in saved.get("ctr_data", {}).items():
        if json.loads(identity)["identifier"] == alone:
            keys = set(map(int, table["hash_map"][:: table["hash_stride"]]))
            hashes = {entry["value"]: entry["hash"] for entry in saved["features_info"]["cat_features_hash"]}
            return {text for text in texts if text in hashes and _key(hashes[text]) not in keys}
    return set()


def _key(unsigned_hash: int) -> int:
    signed_hash = unsigned_hash - 2**32 * (unsigned_hash >= 2**31)
    return signed_hash * _HASH_FACTOR**2 % 2**64
