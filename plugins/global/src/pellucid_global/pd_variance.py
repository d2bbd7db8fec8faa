"""Importance and interaction strength from the spread of partial dependence (Greenwell et al., 2018)."""

import itertools
from typing import Any

import attrs
import numpy as np

from pellucid import Effect, Importance, options
from pellucid_global import curves
from pellucid_global.partial_dependence import GridMethod

_SAMPLE_ROWS = 200  # Rows whose own curves give the standard errors.


def spread(values: np.ndarray, axis: int, kind: str, weights: np.ndarray | None) -> np.ndarray:
    """How much `values` vary along one axis: the standard deviation, or for categories a quarter of the range.

    With `weights`, the weighted standard deviation for both kinds.
    """
    values = np.moveaxis(values, axis, -1)
    values = values - values[..., :1]  # A flat curve then gives exactly zero.
    if weights is not None and weights.any():
        deviations = values - np.average(values, axis=-1, weights=weights, keepdims=True)
        return np.asarray(np.sqrt(np.average(deviations**2, axis=-1, weights=weights)))
    if kind == "category" or values.shape[-1] == 1:
        return np.asarray(np.ptp(values, axis=-1) / 4)
    return np.asarray(values.std(axis=-1, ddof=1))


@attrs.frozen(eq=False, kw_only=True)
class PartialDependenceVariance(GridMethod):
    """A feature matters as much as its partial dependence varies. Takes the grid options of `PartialDependence`.

    Args:
        interactions: Also measure every pair of the chosen features.
        weighted: Weigh each point by the rows around it, so that rare values count for little. False is the paper.
    """

    interactions: bool = attrs.field(default=False, validator=options.flag)
    weighted: bool = attrs.field(default=True, validator=options.flag)

    def explain(self, X: Any, features: Any = None, *, grid: Any = None, categorical: Any = None) -> Importance:
        """The importance of `features` (by default all), and the interaction of each pair (tuple) among them."""
        adapter, table = self.read(X, categorical)
        terms = curves.terms(table, features)
        singles = list(dict.fromkeys(itertools.chain(*terms)))
        pairs = list(itertools.combinations(singles, 2)) if self.interactions else [t for t in terms if len(t) == 2]
        with self.running(adapter) as run:
            effects = self.dependence(run, table, [(position,) for position in singles], grid, _SAMPLE_ROWS)
            surfaces = self.dependence(run, table, pairs, grid, False).effects if pairs else ()
            values = np.array([self._spread(effect.values, effect, 0, 0) for effect in effects])
            conditional = np.full((len(singles), *values.shape), np.nan) if pairs else None
            for pair, surface in zip(pairs, surfaces, strict=True):
                for own, other in ((0, 1), (1, 0)):
                    strength = self._spread(self._spread(surface.values, surface, own, own), surface, other, 0)
                    conditional[singles.index(pair[own]), singles.index(pair[other])] = strength  # type: ignore[index]
            kept = (*(attrs.evolve(effect, individual=None) for effect in effects), *surfaces)
            return Importance(
                info=run.info(**effects.info.details),
                values=values,
                stderr=np.array([self._stderr(effect, table.rows) for effect in effects]),
                feature_names=tuple(table.names[position] for position in singles),
                output_names=effects.output_names,
                measure=f"spread of the partial dependence ({effects.space})",
                interactions=None if conditional is None else (conditional + conditional.swapaxes(0, 1)) / 2,
                conditional=conditional,
                effects=attrs.evolve(effects, effects=kept, individual_rows=None),
            )

    def _spread(self, values: np.ndarray, effect: Effect, feature: int, axis: int) -> np.ndarray:
        support = np.moveaxis(effect.support, feature, 0)
        weights = support.reshape(len(support), -1).sum(axis=1) if self.weighted else None
        return spread(values, axis, effect.kinds[feature], weights)

    def _stderr(self, effect: Effect, rows: int) -> np.ndarray:
        """A jackknife over the sampled rows, scaled to all rows."""
        assert effect.individual is not None
        sample = len(effect.individual)
        without_one = effect.values - (effect.individual - effect.individual.mean(axis=0)) / max(sample - 1, 1)
        return np.asarray(curves.jackknife(self._spread(without_one, effect, 0, 1)) * np.sqrt(sample / rows))
