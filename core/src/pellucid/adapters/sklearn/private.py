"""All that is taken from scikit-learn without being public there. A test says which name has changed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing


def take_columns(batch: Any, positions: Any) -> Any:
    """As a wrapper hands them to a member: in the batch's own container."""
    return _safe_indexing(batch, positions, axis=1)


def branch_inputs(column_transformer: Any, name: str) -> list[int]:
    """The positions of the columns that one of its transformers gets."""
    return column_transformer._transformer_to_input_indices[name]


def one_hot_widths(encoder: Any) -> list[int]:
    """How many columns it makes of each, after dropping and pooling categories."""
    return encoder._n_features_outs


def voting_weights(voting: Any) -> list[float] | None:
    """Those of the members that were not dropped."""
    return voting._weights_not_none


def log_prediction(linear_model: Any) -> Callable[[Any], np.ndarray] | None:
    """For a generalised linear model with a log link, its sum. None for any other linear model."""
    link = getattr(getattr(linear_model, "_base_loss", None), "link", None)
    return linear_model._linear_predictor if type(link).__name__ == "LogLink" else None


def average_path_lengths(leaf_sizes: Any) -> np.ndarray:
    """What an isolation forest adds to the depth of a leaf that holds so many rows."""
    from sklearn.ensemble._iforest import _average_path_length  # Slow to import.

    return _average_path_length(leaf_sizes)


def boosting_base(boosting: Any) -> np.ndarray:
    """(raw outputs,): where a gradient boosting starts."""
    return boosting._raw_predict_init(np.zeros((1, boosting.n_features_in_)))[0]


def histogram_base(boosting: Any) -> np.ndarray:
    """The same for a histogram boosting."""
    return boosting._baseline_prediction.ravel()


def histogram_rounds(boosting: Any) -> list[list[Any]]:
    """Each round's trees, which have `nodes` and `raw_left_cat_bitsets`."""
    return boosting._predictors


def histogram_encoder(boosting: Any) -> Any:
    """The transformer that encodes its categories and puts their columns first. None if it has no categories."""
    return boosting._preprocessor
