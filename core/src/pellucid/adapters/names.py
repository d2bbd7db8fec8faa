"""The names of a model's classes, outputs and columns, as users give them."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid.errors import OptionError
from pellucid.toolkit.messages import format_list


def listed(given: Any) -> tuple[Any, ...] | None:
    """Names in the model's order, from a list, a dict from positions to names, or one from names to positions."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        given = _in_order(given)
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise OptionError(f"Classes and names must be given as a list, in the model's order, not as {given!r}.")
    return tuple(name.item() if isinstance(name, np.generic) else name for name in given)


def renamed(classes: Sequence[Any], given: Any) -> Any:
    """`given` as a list, if it is a dict from each of these classes to a new name."""
    if isinstance(given, Mapping) and set(given) == set(classes):
        return [given[label] for label in classes]
    return given


def distinct(instance: Any, attribute: "attrs.Attribute[Any]", names: tuple[Any, ...] | None) -> None:
    """An attrs validator."""
    if names == ():
        raise OptionError(f"{attribute.name} must be a list without repeats, and is empty.")
    if repeats := _repeats(names or ()):
        raise OptionError(
            f"{attribute.name} must be a list without repeats, but has {format_list(repeats)} more than once. "
            "Rename them, or pass dict(enumerate(names)), which numbers the repeats."
        )


def _in_order(given: Mapping[Any, Any]) -> list[Any]:
    positions = {str(position) for position in range(len(given))}  # As text, which is how JSON keeps keys.
    if set(map(str, given)) == positions:
        names = [given[key] for key in sorted(given, key=int)]
    elif set(map(str, given.values())) == positions:
        names = sorted(given, key=lambda name: int(given[name]))
    else:
        raise OptionError(
            f"A dict of names must lead from the positions 0 to {len(given) - 1} to names, or from names to those "
            f"positions. This one has the keys {format_list(given, 5)}. Pass a list, in the model's order."
        )
    repeats = _repeats(names)  # ImageNet has two classes named "crane".
    return [f"{name} ({position})" if name in repeats else name for position, name in enumerate(names)]


def _repeats(names: Iterable[Any]) -> list[Any]:
    return [name for name, count in collections.Counter(names).items() if count > 1]


def class_named(label: Any, classes: Sequence[Any], may_be_position: bool) -> Any:
    """The class that a label stands for. Where classes are words, that may be one of a class's names, or a position.

    ImageNet calls a class "tabby, tabby cat", and a Dataset gives each label as a number.
    """
    if label in classes or not all(isinstance(name, str) and not name.lstrip("-").isdigit() for name in classes):
        return label
    if may_be_position and isinstance(label, int | np.integer) and not isinstance(label, bool):
        return classes[int(label)] if 0 <= label < len(classes) else label
    matches = [name for name in classes if label in name.split(", ")]
    return matches[0] if len(matches) == 1 else label
