"""All that the report reads of XGBoost's private names."""

import json
from typing import Any


def estimator_kind(booster: Any) -> str | None:
    """Whether a "classifier", a "regressor" or a "ranker" saved the booster. None if it was saved by itself."""
    return json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
