"""Traces each column that a pipeline's trees see back to the one input column that it is made of."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from pellucid.adapters.trees.ensemble import Trees, no_tree_form

_ONE_FOR_ONE = (
    *(preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.MaxAbsScaler, preprocessing.RobustScaler),
    *(preprocessing.PowerTransformer, preprocessing.QuantileTransformer, preprocessing.Binarizer),
    preprocessing.OrdinalEncoder,
)


def with_preprocessing(pipeline: Pipeline, trees: Trees) -> Trees:
    """The trees of a pipeline's last step, as a function of the pipeline's own input."""
    steps = [
        step for _, step in pipeline.steps[:-1] if step not in (None, "passthrough") and hasattr(step, "transform")
    ]
    if not steps:
        return trees
    if not hasattr(steps[0], "n_features_in_"):
        raise _untraceable(steps[0])
    sources = functools.reduce(_traced, steps, np.arange(steps[0].n_features_in_))
    return attrs.evolve(
        trees,
        sources=sources[trees.sources],
        encode=functools.partial(_after, steps, trees.encode),
        raw_output=functools.partial(_after, steps, trees.raw_output),
    )


def _after(steps: list[Any], function: Callable[..., Any], batch: Any, *rest: Any) -> Any:
    for step in steps:
        batch = step.transform(batch)
    return function(batch, *rest)


def _untraceable(step: Any) -> Exception:
    return no_tree_form(f"The pipeline's {type(step).__name__} may mix its columns")


def _traced(sources: np.ndarray, step: Any) -> np.ndarray:
    """The sources of a step's output columns, from those of its input."""
    if isinstance(step, FrozenEstimator):
        return _traced(sources, step.estimator)
    if step in (None, "passthrough") or isinstance(step, _ONE_FOR_ONE):
        return sources
    if step == "drop" or not len(sources):
        return sources[:0]
    if isinstance(step, Pipeline):
        return functools.reduce(_traced, (inner for _, inner in step.steps), sources)
    if isinstance(step, FeatureUnion):
        return np.concatenate([_traced(sources, inner) for _, inner in step.transformer_list])
    if isinstance(step, ColumnTransformer):
        chosen = step._transformer_to_input_indices
        return np.concatenate([_traced(sources[chosen[name]], inner) for name, inner, _ in step.transformers_])
    if isinstance(step, preprocessing.FunctionTransformer) and (step.func is None or _is_elementwise(step.func)):
        return sources
    if isinstance(step, SelectorMixin):
        return sources[step.get_support()]
    if isinstance(step, impute.MissingIndicator):
        return sources[step.features_]
    if isinstance(step, impute.SimpleImputer):
        kept = sources if step.keep_empty_features else sources[step.statistics_ == step.statistics_]
        return kept if step.indicator_ is None else np.concatenate([kept, _traced(sources, step.indicator_)])
    return sources.repeat(_widths(step))


def _is_elementwise(function: Any) -> bool:
    return isinstance(function, np.ufunc) and function.signature is None


def _widths(step: Any) -> Any:
    """How many adjacent columns an encoder makes of each one."""
    if isinstance(step, preprocessing.OneHotEncoder):
        return step._n_features_outs
    if isinstance(step, preprocessing.KBinsDiscretizer):
        return 1 if step.encode == "ordinal" else step.n_bins_
    if isinstance(step, preprocessing.TargetEncoder | preprocessing.SplineTransformer):
        return len(step.get_feature_names_out()) // step.n_features_in_
    raise _untraceable(step)
