"""Traces each feature that a pipeline makes back to the input columns that it is made of.

scikit-learn's own transformers are known. Those of the user are left to a probe, which tries them on some rows.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import attrs
import numpy as np
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from pellucid.adapters.estimators.libraries import is_of_a_library
from pellucid.adapters.sklearn import private
from pellucid.adapters.structure.parts import Origin, Probe
from pellucid.adapters.trees.ensemble import Trees, no_tree_form
from pellucid.data import batches

_ONE_FOR_ONE = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.Binarizer,
    preprocessing.OrdinalEncoder,
)
_ENCODERS = (
    preprocessing.OneHotEncoder,
    preprocessing.KBinsDiscretizer,
    preprocessing.TargetEncoder,
    preprocessing.SplineTransformer,
)
_SELECTORS = (SelectorMixin, impute.MissingIndicator, impute.SimpleImputer)
_PROBED = (preprocessing.FunctionTransformer, preprocessing.PolynomialFeatures)


@attrs.frozen(eq=False)
class Transformer:
    """One step of a pipeline."""

    step: Any
    needs_rows: bool

    def transform(self, batch: Any) -> Any:
        return self.step.transform(batch)

    def trace(self, origins: Sequence[Origin], batch: Any, probe: Probe) -> list[Origin]:
        return _traced(list(origins), self.step, batch, probe)


@attrs.frozen(eq=False)
class Selection:
    """The columns that a member of a bagging gets."""

    columns: Any
    needs_rows: bool = False

    def transform(self, batch: Any) -> Any:
        return (batch.tocsr() if batches.is_sparse(batch) else batches.as_array(batch))[:, self.columns]

    def trace(self, origins: Sequence[Origin], batch: Any, probe: Probe) -> list[Origin]:
        return [origins[column] for column in self.columns]


def transformers(steps: Iterable[Any]) -> list[Transformer]:
    """Those of a pipeline's steps that take part in a prediction. One that is known to mix its columns is refused."""
    return [Transformer(step, bool(list(_unknown_parts(step)))) for step in steps if hasattr(step, "transform")]


def with_preprocessing(pipeline: Pipeline, trees: Trees) -> Trees:
    """The trees of a pipeline's last step, as a function of the pipeline's own input. No step may need rows."""
    steps = transformers(step for _, step in pipeline.steps[:-1])
    if not steps:
        return trees
    if any(step.needs_rows for step in steps) or not hasattr(steps[0].step, "n_features_in_"):
        _refuse()
    origins = [Origin(frozenset([column]), column) for column in range(steps[0].step.n_features_in_)]
    for step in steps:
        origins = step.trace(origins, None, _refuse)
    sources = np.array([origin.name for origin in origins])
    return attrs.evolve(
        trees,
        sources=sources[trees.sources],
        combined={column: tuple(sources[list(parts)].tolist()) for column, parts in trees.combined.items()},
        encode=functools.partial(_after, steps, trees.encode),
        raw_output=functools.partial(_after, steps, trees.raw_output),
        takes_arrays=False,
    )


def _refuse(*_: Any) -> NoReturn:
    raise no_tree_form("A transformer of this pipeline may mix its columns")


def _after(steps: list[Transformer], function: Callable[..., Any], batch: Any, *rest: Any) -> Any:
    for step in steps:
        batch = step.transform(batch)
    return function(batch, *rest)


def _unknown_parts(step: Any, of_one_column: bool = False) -> Iterator[Any]:
    """The transformers in a step that must be tried on rows."""
    if _is_users(step):
        yield step
    elif isinstance(step, FrozenEstimator):
        yield from _unknown_parts(step.estimator, of_one_column)
    elif isinstance(step, Pipeline | FeatureUnion):
        for _, inner in step.steps if isinstance(step, Pipeline) else step.transformer_list:
            yield from _unknown_parts(inner, of_one_column)
    elif isinstance(step, ColumnTransformer):
        for name, inner, _ in step.transformers_:
            if count := len(private.branch_inputs(step, name)):
                yield from _unknown_parts(inner, of_one_column or count == 1)
    elif not (step == "drop" or _is_one_for_one(step) or isinstance(step, _ENCODERS + _SELECTORS)):
        if isinstance(step, _PROBED):
            yield step
        elif not of_one_column:
            raise no_tree_form(f"The pipeline's {type(step).__name__} may mix its columns")


def _is_users(step: Any) -> bool:
    """A subclass of a known transformer may do anything too."""
    return not (isinstance(step, str | None) or is_of_a_library(step))


def _is_one_for_one(step: Any) -> bool:
    if isinstance(step, preprocessing.FunctionTransformer):
        return step.func is None or (isinstance(step.func, np.ufunc) and step.func.signature is None)
    return step in (None, "passthrough") or isinstance(step, _ONE_FOR_ONE)


def _traced(origins: list[Origin], step: Any, batch: Any, probe: Probe) -> list[Origin]:
    """The origins of a step's output columns. `batch` holds some of its input, or None if no part needs any."""
    if _is_users(step) and origins:
        return probe(step, origins, batch)
    if isinstance(step, FrozenEstimator):
        return _traced(origins, step.estimator, batch, probe)
    if _is_one_for_one(step):
        return origins
    if step == "drop" or not origins:
        return []
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            origins = _traced(origins, inner, batch, probe)
            if batch is not None and hasattr(inner, "transform"):
                batch = inner.transform(batch)
        return origins
    if isinstance(step, FeatureUnion):
        return [origin for _, inner in step.transformer_list for origin in _traced(origins, inner, batch, probe)]
    if isinstance(step, ColumnTransformer):
        branches = (
            _of_branch(origins, step, name, inner, columns, batch, probe) for name, inner, columns in step.transformers_
        )
        return [origin for branch in branches for origin in branch]
    if isinstance(step, _SELECTORS):
        return [origins[column] for column in _selected(step)]
    if isinstance(step, _ENCODERS):
        return [origins[column] for column in np.arange(len(origins)).repeat(_widths(step))]
    return probe(step, origins, batch)


def _of_branch(
    origins: list[Origin], owner: ColumnTransformer, name: str, step: Any, columns: Any, batch: Any, probe: Probe
) -> list[Origin]:
    positions = private.branch_inputs(owner, name)
    chosen = [origins[position] for position in positions]
    rows = None
    if chosen and batch is not None and list(_unknown_parts(step, len(chosen) == 1)):
        rows = private.take_columns(batch, positions[0] if np.isscalar(columns) else positions)
    if len(chosen) != 1:
        return _traced(chosen, step, rows, probe)
    if rows is not None:
        return probe(step, chosen, rows)
    outputs = owner.output_indices_[name]
    return chosen * (outputs.stop - outputs.start)


def _selected(step: Any) -> np.ndarray:
    """The input column of each output column."""
    if isinstance(step, SelectorMixin):
        return step.get_support(indices=True)
    if isinstance(step, impute.MissingIndicator):
        return step.features_
    kept = np.flatnonzero((step.statistics_ == step.statistics_) | step.keep_empty_features)
    return kept if step.indicator_ is None else np.concatenate([kept, step.indicator_.features_])


def _widths(step: Any) -> Any:
    """How many adjacent columns an encoder makes of each one."""
    if isinstance(step, preprocessing.OneHotEncoder):
        return private.one_hot_widths(step)
    if isinstance(step, preprocessing.KBinsDiscretizer):
        return 1 if step.encode == "ordinal" else step.n_bins_
    return len(step.get_feature_names_out()) // step.n_features_in_
