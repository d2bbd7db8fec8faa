"""What pertinent negatives and positives share: the input that says nothing, and the loss."""

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from pellucid import NotFittedError, OptionError
from pellucid.data import EncodedRows, batches, level_key
from pellucid.toolkit import suggestion
from pellucid_counterfactuals.fitting.records import Fitted, FittedRows
from pellucid_counterfactuals.search.autoencoders import Autoencoder, Encoding
from pellucid_counterfactuals.search.gradient import penalties
from pellucid_counterfactuals.search.gradient.descent import Descent
from pellucid_counterfactuals.search.gradient.optimiser import Optimiser
from pellucid_counterfactuals.search.problem import Problem
from pellucid_counterfactuals.search.spaces import Pixels

_SLACK = 0.03  # The share of the loss that it is worth to change one column less.
_AVERAGED_IMAGES = 1000  # Plenty for one typical pixel value.


@attrs.frozen(eq=False, kw_only=True)
class Contrast:
    """Each field is the explainer's own of that name."""

    fitted: Fitted | None
    uninformative: Any
    l2: float
    autoencoder: Any
    realism: float
    steps: int

    def descent(self, problem: Problem) -> Descent:
        """Weighs a change by its L1 norm, its squared L2 norm, and how badly an autoencoder rebuilds the outcome."""
        elastic_net = Descent(optimiser=Optimiser(l2=self.l2, steps=self.steps), slack=_SLACK)
        terms = penalties.realism_terms(Autoencoder.of(self.fitted, self.autoencoder), self.realism)
        if not terms or self.fitted is None:
            return elastic_net
        penalty = functools.partial(penalties.total, problem, Encoding.of(self.fitted.data), terms)
        return attrs.evolve(elastic_net, penalty=penalty)

    def uninformative_point(self, problem: Problem) -> np.ndarray:
        """(features,): the point that the option `uninformative` stands for."""
        choice = self.uninformative
        source = problem.source
        numeric = problem.unfolded_space.numeric
        data = None if self.fitted is None else self.fitted.data
        point = data.statistics.typical.copy() if isinstance(data, FittedRows) else np.full(len(numeric), np.nan)
        if not isinstance(choice, str | Mapping):
            values = batches.as_array(choice).ravel()
            if len(values) not in (1, len(numeric)) or values.dtype.kind not in "iuf":
                raise OptionError(f"uninformative must be one number or {len(numeric)}, or a dict of columns.")
            point[numeric] = np.broadcast_to(values, len(numeric))[numeric]
        elif data is None:
            raise NotFittedError(
                "This method needs to know which values say nothing: call fit(X), or pass uninformative=0."
            )
        elif isinstance(choice, Mapping):
            if not isinstance(source, EncodedRows):
                raise OptionError("Images have no columns. Give uninformative as a number or one image.")
            _set_columns(point, choice, source)
        elif isinstance(source, Pixels):
            pixels = data.points[:_AVERAGED_IMAGES]
            point[:] = np.mean(pixels) if choice == "mean" else np.median(pixels)
        elif choice == "mean":
            means = np.ma.masked_invalid(data.points).mean(axis=0).filled(np.nan)
            point[numeric] = means[numeric]
        return point


def _set_columns(point: np.ndarray, values: Mapping[Any, Any], source: EncodedRows) -> None:
    for key, value in values.items():
        position = source.places.tolist().index(source.table.position(key))
        feature = source.features[position]
        if feature.kind != "category":
            point[position] = feature.number(value)
        elif level_key(value) in feature.levels:
            point[position] = feature.levels.index(level_key(value))
        else:
            raise OptionError(f"{key!r} has no category {value!r}. {suggestion(value, feature.levels)}")
