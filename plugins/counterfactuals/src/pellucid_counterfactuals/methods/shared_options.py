"""The options that several methods have. Each function makes the field of one, with its description."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeVar

import attrs

from pellucid import Explainer, options

Record = TypeVar("Record", bound=attrs.AttrsInstance)

autoencoder_choice = options.Check(
    lambda v: v is None or v is True or callable(v) or (isinstance(v, tuple) and len(v) == 2 and callable(v[0])),
    "True, a network, or a pair (encoder, decoder)",
)
_values = options.Check(
    lambda value: isinstance(value, Real | Mapping | list) or hasattr(value, "shape"),
    "a number, an array, or a dict of columns",
)


def prove() -> Any:
    description = (
        "For a tree ensemble, the most seconds to spend on each row to prove that no answer changes fewer columns, or "
        "that there is none."
    )
    return options.field(0, options.number(0), description)


def steps() -> Any:
    return options.field(150, options.whole(1), "The most steps of the optimiser.")


def l2() -> Any:
    description = "The weight of the squared L2 norm, where that of the L1 norm is 1. More of it spreads a change out."
    return options.field(0.02, options.number(0), description)


def autoencoder() -> Any:
    description = "True to train a small one in `fit`; or your own, as one network or as (encoder, decoder)."
    return options.field(None, autoencoder_choice, description)


def realism() -> Any:
    return options.field(0.5, options.number(0), "The weight of the autoencoder's squared error.")


def uninformative() -> Any:
    description = (
        'The "median" or "mean" of each fitted column, or of all pixels; or a number, one input, or a dict from some '
        "columns to their values. For categories it is the commonest, unless the dict names another."
    )
    return options.field("median", options.one_of("median", "mean") | _values, description)


def as_record(kind: type[Record], explainer: Explainer, **given: Any) -> Record:
    """An attrs record, whose other fields take the explainer's values of the same names."""
    names = attrs.fields_dict(kind).keys() - given.keys()
    return kind(**given, **{name: getattr(explainer, name) for name in names})
