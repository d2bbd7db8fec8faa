"""What all methods share that explain rows one by one: a single row as input, and the rows' IDs in the result."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import attrs
import numpy as np

from pellucid import registry
from pellucid.adapters.base import Adapter
from pellucid.adapters.protocols.texts import TextModel
from pellucid.data import batches, texts
from pellucid.data.tables import frames
from pellucid.errors import DataError
from pellucid.explainers.base import Explainer

Explain = TypeVar("Explain", bound=Callable[..., Any])


def explains_rows(explain: Explain) -> Explain:
    """Decorates an `explain` that returns a `ResultByRow`.

    Its `X` is then as `Adapter.read` gives it. The user may also pass one row, as a dict or a pandas Series. The result
    keeps the index of `X`. A text that is too long for the model, or has no word to hide, is left unexplained in it.
    """

    @functools.wraps(explain)
    def with_ids(self: Explainer, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if _is_one_row(X, self):
            like = self.fitted_columns and self.fitted_columns.polars_form
            X = _as_frame(X, self.matched()) if like is None else frames.of_one_row_in_polars(X, like)
        ids = frames.row_ids(X)
        X = self.adapter.read(X)
        gaps = TextModel.behind(self.adapter).overlong(X) | _empty_texts(X, self)
        if not gaps:
            return attrs.evolve(explain(self, X, *arguments, **keywords), ids=ids)
        if len(gaps) == len(X):
            raise DataError(gaps[0])
        # A stand-in takes each one's place, so that arguments with a value for each row still fit.
        shortest = min((text for row, text in enumerate(X) if row not in gaps), key=len)
        with_stand_ins = [shortest if row in gaps else text for row, text in enumerate(X)]
        result = explain(self, with_stand_ins, *arguments, **keywords).with_gaps(gaps, list(X))
        warnings.warn(f"{len(gaps)} of the texts got no explanation. {gaps[min(gaps)]}", stacklevel=2)
        return attrs.evolve(result, ids=ids)

    return cast(Explain, with_ids)


def _empty_texts(X: Any, explainer: Explainer) -> dict[int, str]:
    spec = registry.spec_of(type(explainer))
    hides_words = spec and "text" in spec.data and not spec.needs & {"gradient", "parameters"}
    strings = texts.as_texts(X) if hides_words and not isinstance(X, Mapping) else None
    return {row: f"Text {row} is empty. Leave it out." for row, text in enumerate(strings or ()) if not text.strip()}


def _is_one_row(X: Any, explainer: Explainer) -> bool:
    """A dict may also hold a network's inputs, and a series texts."""
    if not frames.is_named_row(X):
        return False
    spec = registry.spec_of(type(explainer))
    takes_no_table = TextModel.behind(explainer.adapter).tokenizer is not None or explainer.adapter.preprocess
    if takes_no_table or (spec and "table" not in spec.data):
        return False
    if isinstance(X, Mapping):
        return not any(np.ndim(value) for value in X.values())
    return explainer.matched().feature_names is not None or not all(isinstance(value, str) for value in X)


def _as_frame(row: Any, adapter: Adapter) -> Any:
    """One value does not show that its column holds categories, so the model is asked."""
    frame = frames.of_one_row(row)
    places = batches.column_order(frame, adapter.feature_names) or range(frame.shape[1])
    cells = frame.to_numpy(object)[0, places]
    for position, vocabulary in adapter.vocabularies(lambda position: list(map(str, cells[position:][:1]))).items():
        if position >= len(places):
            continue
        value = frames.by_position(frame)[0, places[position]]
        if value != value:
            value = vocabulary.missing_value
        elif isinstance(value, float) and value.is_integer():  # A series makes floats of integers among them.
            value = int(value)
        levels = vocabulary.levels if vocabulary.needs_dtype else None
        frames.set_category(frame, places[position], value, levels, vocabulary.ordered)
    return frame
