"""Attributions to the steps and variables of sequences."""

from typing import Any, ClassVar, Self

import attrs
import numpy as np

from pellucid.results.attribution.result import Attribution
from pellucid.storage.records import record
from pellucid.toolkit.formatting import lag_names


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class SequenceAttribution(Attribution):
    """The `Attribution` of sequences, whose values are (rows, steps, variables, outputs).

    Attributes:
        variables: The names of the variables.
        steps_last: Whether the sequences, and so their values, have the variables before the steps, as torch's
            one-dimensional convolutions take them.
    """

    shown_by: ClassVar[str] = "variables"

    variables: tuple[Any, ...]
    steps_last: bool = False

    def by_variable(self) -> Attribution:
        """The values of each variable, added up over the steps, as those of a table."""
        values = self.with_steps_first().values.sum(axis=1)
        return self._as_other_kind(values=values, feature_names=self.variables, data=None)

    def by_lag(self) -> Attribution:
        """The values of each step, added up over the variables. The last step is called "t"."""
        values = self.with_steps_first().values.sum(axis=2)
        return self._as_other_kind(values=values, feature_names=lag_names(values.shape[1]), data=None)

    def with_steps_first(self) -> Self:
        if not self.steps_last:
            return self
        data = None if self.data is None else self.data.swapaxes(1, 2)
        return attrs.evolve(self, values=self.values.swapaxes(1, 2), data=data, steps_last=False)

    def names(self, row: int) -> list[Any]:
        lags = lag_names(self.values.shape[2 if self.steps_last else 1])
        by_step = np.array([[f"{variable}[{lag}]" for variable in self.variables] for lag in lags])
        return (by_step.T if self.steps_last else by_step).ravel().tolist()

    @property
    def has_names(self) -> bool:
        return True

    def _with_named_features(self) -> Attribution:
        return self.by_variable()
