"""Which of the model's classes a true answer stands for, where it is not the name of one."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from pellucid import DataError
from pellucid.toolkit import format_list


def numberings(classes: Sequence[Any]) -> list[Sequence[int]]:
    """The numbers by which labels may refer to the classes: those in names such as "4 stars", and the positions."""
    found = [re.findall(r"\d+", str(name)) for name in classes]
    in_names = [int(numbers[0]) for numbers in found if len(numbers) == 1]
    positions = range(len(classes))
    return [in_names, positions] if len(set(in_names)) == len(classes) else [positions]


def classes_by_number(labels: Collection[Any], classes: Sequence[Any]) -> dict[Any, Any] | None:
    """For each number its class, or None if the labels are no such numbers."""
    *in_names, positions = numberings(classes)
    for numbers in in_names:
        if set(labels) <= set(numbers):
            return dict(zip(numbers, classes, strict=True))
    if not set(labels) <= set(positions):
        return None
    if 0 not in labels and len(classes) > 2:
        raise DataError(
            f"The labels {format_list(sorted(labels))} may count the classes {format_list(classes)} from 0 or from 1. "
            "Give the classes' names as the labels."
        )
    return dict(zip(positions, classes, strict=True))
