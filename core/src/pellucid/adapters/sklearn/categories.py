"""Which columns a scikit-learn model was trained on as categories or as text."""

import importlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from pellucid.adapters.base import CellsOf, Vocabulary
from pellucid.adapters.estimators.libraries import library_of
from pellucid.adapters.sklearn import private, wrappers

# For each column that a step takes or gives, the model's input column that it is an unchanged copy of, if any.
Sources = list[int | None]

_AGREEING_SHARE = 0.8  # Of a column's distinct cells. It leaves room for some categories that are new.


def read(model: Any, columns: Sequence[Any], cells_of: CellsOf | None = None) -> dict[int, Vocabulary]:
    """By position among the model's `columns`, which are their names or else their positions."""
    tracer = _Tracer(cells_of)
    tracer.follow(model, list(range(len(columns))))
    if cells_of is None:
        return tracer.found
    # What a user's own transformer does is unknown. Where the cells agree, a column that keeps its name is unchanged.
    by_name = _Tracer(cells_of, {name: position for position, name in enumerate(columns)})
    by_name.follow(model, list(range(len(columns))))
    guessed = {position: vocabulary for position, vocabulary in by_name.found.items() if position not in tracer.found}
    return tracer.found | {
        position: vocabulary for position, vocabulary in guessed.items() if _agree(vocabulary, cells_of(position))
    }


def _agree(vocabulary: Vocabulary, cells: Sequence[str]) -> bool:
    texts = {str(level).removesuffix(".0") for level in vocabulary.levels or ()}
    return bool(cells) and sum(cell.removesuffix(".0") in texts for cell in cells) >= _AGREEING_SHARE * len(cells)


@attrs.define
class _Tracer:
    cells_of: CellsOf | None
    positions: dict[Any, int] = attrs.Factory(dict)  # By name, to pick up the trace again where it was lost.
    found: dict[int, Vocabulary] = attrs.Factory(dict)

    def follow(self, step: Any, sources: Sources) -> Sources:
        """Note what a step knows of the input columns that reach it. Returns the sources of its output, if known."""
        if self.positions and not sources:
            sources = [self.positions.get(name) for name in getattr(step, "feature_names_in_", ())]
        if isinstance(step, FrozenEstimator):
            return self.follow(step.estimator, sources)
        if isinstance(step, Pipeline):
            for _, inner in step.steps:
                sources = self.follow(inner, sources)
            return sources
        if isinstance(step, ColumnTransformer):
            return self._follow_columns(step, sources)
        for member in wrappers.members(step):
            self.follow(member.estimator, _chosen(sources, member.columns))
        if hasattr(step, "get_support"):
            return _chosen(sources, step.get_support(indices=True))
        for position, vocabulary in self._known_to(step, sources).items():
            if (source := _chosen(sources, [position])[0]) is not None:
                self.found[source] = _merged(self.found.get(source), vocabulary)
        return _passed_on(step, sources)

    def _follow_columns(self, step: ColumnTransformer, sources: Sources) -> Sources:
        outputs: Sources = []
        for name, transformer, columns in step.transformers_:
            width = step.output_indices_[name].stop - step.output_indices_[name].start
            made = self.follow(transformer, _chosen(sources, _positions(step, columns))) if width else []
            outputs += made if len(made) == width else [None] * width
        return outputs

    def _known_to(self, step: Any, sources: Sources) -> dict[int, Vocabulary]:
        """By position among the step's own columns."""
        if hasattr(step, "categories_"):
            return {position: Vocabulary(levels.tolist()) for position, levels in enumerate(step.categories_)}
        if hasattr(step, "build_analyzer"):
            return {0: Vocabulary(None, missing_value="")}
        if library := library_of(step):
            cells_of = self.cells_of

            def cells_reaching(position: int) -> Sequence[str]:
                source = _chosen(sources, [position])[0]
                return () if source is None or cells_of is None else cells_of(source)

            categories = importlib.import_module(f"pellucid.adapters.{library}.categories")
            return categories.read(step, cells_reaching if cells_of and sources else None)
        if getattr(step, "is_categorical_", None) is not None:  # Histogram boosting has an encoder of its own.
            self.follow(private.histogram_encoder(step), sources)
        if getattr(step, "strategy", None) == "most_frequent":
            fillers = enumerate(getattr(step, "statistics_", ()))
            return {position: Vocabulary(None) for position, filler in fillers if isinstance(filler, str)}
        return {}


def _passed_on(step: Any, sources: Sources) -> Sources:
    if step in (None, "passthrough") or (isinstance(step, FunctionTransformer) and step.func is None):
        return sources
    if hasattr(step, "statistics_"):  # An imputer, which drops the columns that had no value.
        kept = step.statistics_ == step.statistics_
        return sources if getattr(step, "keep_empty_features", True) else _chosen(sources, np.flatnonzero(kept))
    return []


def _merged(earlier: Vocabulary | None, later: Vocabulary) -> Vocabulary:
    """The members of an ensemble may each have seen only some of a column's levels."""
    if earlier is None or (earlier.levels is None and (later.levels is not None or later.unseen)):
        return later
    if earlier.levels is None or later.levels is None or earlier.needs_dtype:
        return earlier
    if later.needs_dtype:
        return later
    return later._replace(levels=list(dict.fromkeys([*earlier.levels, *later.levels])))


def _chosen(sources: Sources, positions: Any) -> Sources:
    if positions is None:
        return sources
    return [sources[position] if position < len(sources) else None for position in positions]


def _positions(step: ColumnTransformer, columns: Any) -> list[int]:
    """Where a fitted transformer's columns stand, whether it has them as names, positions, a mask or a slice."""
    names = list(getattr(step, "feature_names_in_", ()))
    everything = np.arange(step.n_features_in_)
    if isinstance(columns, slice):
        start = names.index(columns.start) if isinstance(columns.start, str) else columns.start
        stop = names.index(columns.stop) + 1 if isinstance(columns.stop, str) else columns.stop
        return everything[start : stop : columns.step].tolist()
    listed = [columns] if np.ndim(columns) == 0 else list(columns)
    return everything[[names.index(column) if isinstance(column, str) else column for column in listed]].tolist()
