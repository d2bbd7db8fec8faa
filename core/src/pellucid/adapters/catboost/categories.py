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

_HASH_FACTOR = 0x4906BA494954CB65  # From a category's hash to its key in the tables of target statistics.


def read(model: Any, cells_of: CellsOf | None) -> dict[int, Vocabulary]:
    texts = dict.fromkeys(model.get_text_feature_indices(), Vocabulary(None))
    return texts | {
        column: Vocabulary(None, unseen=functools.partial(_unseen, model, column))
        for column in model.get_cat_feature_indices()
    }


def exported(model: Any, pool: Any = None) -> dict[str, Any]:
    """The model's JSON form. With a pool, it lists the hashes of the pool's categories."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(f"{folder}/model.json", format="json", pool=pool)
        return json.loads(Path(folder, "model.json").read_bytes())


def _unseen(model: Any, column: int, texts: Sequence[str]) -> set[str]:
    """Of texts that come commonest first, those that the model is sure not to have been trained on."""
    if not texts or model.get_text_feature_indices() or model.get_embedding_feature_indices():
        return set()
    categorical = model.get_cat_feature_indices()
    rows = np.zeros((len(texts), len(model.feature_names_)), object)
    rows[:, categorical] = np.array(texts, object)[:, None]
    saved = exported(model, catboost.Pool(rows, cat_features=categorical, feature_names=model.feature_names_))
    hashes = {entry["value"]: entry["hash"] for entry in saved["features_info"].get("cat_features_hash", ())}
    texts = [text for text in texts if text in hashes]
    column_alone = [{"cat_feature_index": categorical.index(column), "combination_element": "cat_feature_value"}]
    for identity, table in saved.get("ctr_data", {}).items():
        if json.loads(identity)["identifier"] == column_alone:  # Target statistics list every category of training.
            keys = set(map(int, table["hash_map"][:: table["hash_stride"]]))
            return {text for text in texts if _key(hashes[text]) not in keys}
    return _unseen_by_one_hot(saved, column, {text: hashes[text] for text in texts})


def _unseen_by_one_hot(saved: dict[str, Any], column: int, hashes: dict[str, int]) -> set[str]:
    """A one-hot column lists only the categories that it splits on, but cannot have had many more."""
    features = saved["features_info"]["categorical_features"]
    (feature,) = (feature for feature in features if feature["flat_feature_index"] == column)
    listed = {value % 2**32 for value in feature.get("values", ())}
    unlisted = [text for text in hashes if hashes[text] not in listed]
    settings = saved["model_info"].get("params", {}).get("cat_feature_params", {})
    room = settings.get("one_hot_max_size", len(hashes) + len(listed)) - len(listed)
    if not listed or len(unlisted) <= room:
        return set()
    return set(unlisted if len(unlisted) == len(hashes) else unlisted[room:])


def _key(unsigned_hash: int) -> int:
    signed_hash = unsigned_hash - 2**32 * (unsigned_hash >= 2**31)
    return signed_hash * _HASH_FACTOR**2 % 2**64
