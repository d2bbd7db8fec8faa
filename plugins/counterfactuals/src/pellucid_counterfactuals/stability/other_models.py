"""The models that must agree with an answer too."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import attrs

import pellucid
from pellucid import Adapter, DataError, ModelError, OptionError
from pellucid.data import Table, batches
from pellucid.toolkit import format_list
from pellucid_counterfactuals.search.goals import Predictions


class OtherModel(NamedTuple):
    adapter: Adapter
    predictions: Predictions  # Of some fitted rows.

    @classmethod
    def of(cls, model: Any, about: str, main: Adapter, sample: Table) -> Self:
        """The model, once it is known to take the main one's columns and to give its kind of answer."""
        adapter = pellucid.adapt(model)
        _check_columns(about, adapter, sample)
        if adapter.feature_names is None:
            adapter = attrs.evolve(adapter, feature_names=main.feature_names, width=main.width)
        if (adapter.returns == "values") != (main.returns == "values"):
            raise ModelError(
                f"{about} returns {adapter.returns}, and the explained model {main.returns}. "
                "Both must be classifiers, or neither. pellucid.adapt(model, returns=...) says what a function returns."
            )
        return cls(adapter, Predictions.of(adapter, sample.batch()))


def as_models(models: Any) -> Sequence[Any]:
    if not isinstance(models, list | tuple | None):
        raise OptionError(f"models must be a list of models, not a {type(models).__name__}. Put it in brackets.")
    return tuple(models or ())


def _check_columns(about: str, adapter: Adapter, table: Table) -> None:
    if adapter.feature_names is not None and table.named:
        with contextlib.suppress(DataError):  # A library may spell the names in its own way.
            if len(batches.column_order(table.batch(), adapter.feature_names) or ()) == len(table.names):
                return
        extra = [name for name in adapter.feature_names if name not in table.names]
        lacking = [name for name in table.names if name not in adapter.feature_names]
        differences = [f"also takes {format_list(extra)}"] if extra else []
        differences += [f"lacks {format_list(lacking)}"] if lacking else []
        if differences:
            raise ModelError(f"{about} has other columns than the explained model: it {' and '.join(differences)}.")
    elif adapter.width not in (None, len(table.names)):
        raise ModelError(f"{about} takes {adapter.width} columns, and the explained model {len(table.names)}.")
