"""Validators for options. Each raises an `OptionError` that names the option and what it takes."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import attrs

from pellucid.errors import OptionError
from pellucid.toolkit.messages import format_list


@attrs.frozen
class Check:
    """An attrs validator; `check.verify(name, value)` applies it to a plain argument, and `a | b` accepts either."""

    accepts: Callable[[Any], bool]
    wanted: str

    def __call__(self, instance: Any, attribute: "attrs.Attribute[Any]", value: Any) -> None:
        self.verify(attribute.name, value)

    def __or__(self, other: "Check") -> "Check":
        return Check(lambda value: self.accepts(value) or other.accepts(value), f"{self.wanted}, or {other.wanted}")

    def verify(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise OptionError(f"{name} must be {self.wanted}, not {value!r}.")


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def whole(least: int, most: float = math.inf) -> Check:
    """A whole number from `least` to `most`."""
    wanted = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    return Check(lambda value: _is(value, Integral) and least <= value <= most, f"a whole number {wanted}")


def number(least: float) -> Check:
    """A finite number of at least `least`."""
    return Check(lambda value: _is(value, Real) and least <= value < math.inf, f"a number of at least {least}")


def between(low: float, high: float) -> Check:
    """A number strictly between the bounds."""
    wanted = f"a number above {low}" + (f" and below {high}" if high < math.inf else "")
    return Check(lambda value: _is(value, Real) and low < value < high, wanted)


def one_of(*choices: str) -> Check:
    """One of these names."""
    return Check(lambda value: isinstance(value, str) and value in choices, f"one of {format_list(choices, 30)}")


positive = between(0, math.inf)
flag = Check(lambda value: isinstance(value, bool), "True or False")
none = Check(lambda value: value is None, "None")
function = Check(callable, "a function")
channel_axis = one_of("first", "last") | none
workers = Check(lambda value: _is(value, Integral) and value != 0, "a number of workers (-1 for every core)")


def field(default: Any, check: Check, description: str) -> Any:
    """An option that several methods declare. `help` shows its description, so that is written only once."""
    return attrs.field(default=default, validator=check, metadata={"description": description})
