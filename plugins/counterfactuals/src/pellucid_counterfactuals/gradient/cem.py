"""Contrastive explanations (Dhurandhar et al., 2018): what, if added, would change the class."""

import functools
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

import attrs
import numpy as np

from pellucid import NotFittedError, OptionError, options
from pellucid.data import EncodedRows, batches, level_key
from pellucid.toolkit import suggestion
from pellucid_counterfactuals.gradient.descent import FLAT, NOT_REACHED, Descent
from pellucid_counterfactuals.gradient.elastic import ElasticMethod
from pellucid_counterfactuals.method import CounterfactualMethod
from pellucid_counterfactuals.problem import Answers, Problem
from pellucid_counterfactuals.spaces import Pixels

_uninformative = options.one_of("median", "mean") | options.Check(
    lambda v: isinstance(v, Real | Mapping | list) or hasattr(v, "shape"), "a number, an array, or a dict of columns"
)


@attrs.frozen(eq=False, kw_only=True, slots=False)
class Contrastive(ElasticMethod):
    """Adds to, or takes from, an input relative to values that say nothing.

    Args:
        uninformative: The "median" or "mean" of each fitted column, or of all pixels; or a number, one input, or a
            dict from some columns to their values. For categories it is the commonest, unless the dict names another.
    """

    needs_fit: ClassVar[bool] = False

    uninformative: Any = attrs.field(default="median", validator=_uninformative)

    def _descent(self, problem: Problem) -> Descent:
        if self.autoencoder is not None and not self.state:
            raise NotFittedError(f"With an autoencoder, {self.name} needs data: call fit(X) first.")
        terms = self._realism(self._coder())
        return Descent(
            optimiser=self._optimiser(), penalty=functools.partial(self._penalty, problem, terms), slack=0.03
        )

    def _blank(self, problem: Problem) -> np.ndarray:
        """(features,): the uninformative point."""
        given, source, numeric = self.uninformative, problem.source, problem.space.numeric
        if not self.state and isinstance(given, str | Mapping):
            raise NotFittedError(
                f"{self.name} needs to know which values say nothing: call fit(X), or pass uninformative=0."
            )
        blank = np.full(len(numeric), np.nan) if self.spread is None else self.spread.typical.copy()
        if isinstance(given, str) and isinstance(source, Pixels):
            blank[:] = getattr(np, given)(self.fitted_points[:1000])
        elif isinstance(given, str) and given == "mean":
            blank[numeric] = np.ma.masked_invalid(self.fitted_points).mean(axis=0).filled(np.nan)[numeric]
        elif isinstance(given, Mapping):
            if not isinstance(source, EncodedRows):
                raise OptionError("Images have no columns. Give uninformative as a number or one image.")
            for key, value in given.items():
                feature = source.features[position := source.places.tolist().index(source.table.position(key))]
                if feature.kind == "category" and level_key(value) not in feature.levels:
                    raise OptionError(f"{key!r} has no category {value!r}. {suggestion(value, feature.levels)}")
                blank[position] = feature.levels.index(level_key(value)) if feature.levels else feature.number(value)
        elif not isinstance(given, str):
            values = batches.as_array(given).ravel()
            if len(values) not in (1, len(numeric)) or values.dtype.kind not in "iuf":
                raise OptionError(f"uninformative must be one number or {len(numeric)}, or a dict of columns.")
            blank[numeric] = np.broadcast_to(values, len(numeric))[numeric]
        return blank


@attrs.frozen(eq=False, kw_only=True)
class PertinentNegative(Contrastive, CounterfactualMethod):
    """A counterfactual that only adds: no value ends nearer to the uninformative one, unless its range demands it.

    Only if nothing else works may a value cross over, to at least as far on the other side.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import PertinentNegative

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(PertinentNegative(model).fit(X).explain(X[60:62]))
        ```
    """

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        space, blank = problem.space, self._blank(problem)
        allowed = {
            column: levels
            & ((np.arange(levels.shape[1]) != blank[column]) | (space.home[:, [column]] == blank[column]))
            for column, levels in space.allowed.items()
        }
        low, high = (
            np.where(space.home > blank, space.home, space.low),
            np.where(space.home < blank, space.home, space.high),
        )
        descent, further = self._descent(problem), attrs.evolve(space, low=low, high=high, allowed=allowed)
        answers = descent.solve(attrs.evolve(problem, space=further), rows, self.count)
        mirror = 2 * blank - space.home
        crosses = space.numeric & (space.low <= mirror) & (mirror <= space.high) & (mirror != space.home)
        if failed := [
            row for row in rows if isinstance(answers[row], str) and answers[row] is not FLAT and crosses[row].any()
        ]:
            low, high = np.where(crosses, space.low, low), np.where(crosses, space.high, high)
            across = attrs.evolve(further, low=low, high=high, leap=np.where(crosses, mirror, space.home))
            answers |= descent.solve(attrs.evolve(problem, space=across), failed, self.count)
        note = " cem only moves values away from the uninformative ones; counterfactual moves them either way."
        return {row: NOT_REACHED + note if own is NOT_REACHED else own for row, own in answers.items()}
