"""Columns of which at most one is set in a row, as `get_dummies` makes them."""

import collections
import re
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from pellucid.data import Feature
from pellucid.toolkit import format_list
from pellucid_counterfactuals.relations.chance import least_evidence

NONE_SET = "the dropped category"
_SEPARATOR = re.compile(r"[_=:.\[ -]+")
_NAMELESS = re.compile(r"\D*\d+")
_NAMED_EVIDENCE = 1  # A shared name is evidence too, so such columns need little more.
_FLAG_STEM = re.compile(r"(is|has|had|was|no|not|flag|any)\W*_*", re.IGNORECASE)  # These names are none.


@attrs.frozen(eq=False)
class OneHot:
    """Several columns that read as one category."""

    name: str
    columns: np.ndarray
    labels: tuple[str, ...]
    cold: np.ndarray  # The value of each column when it is not set.

    def label(self, point: np.ndarray) -> str:
        is_set = point[self.columns] > self.cold
        return " and ".join(self.labels[member] for member in np.flatnonzero(is_set)) or NONE_SET

    def __str__(self) -> str:
        return f"{self.name} is one category, in {len(self.columns)} one-hot columns: {format_list(self.labels)}"


def find_one_hot(matrix: np.ndarray, features: Sequence[Feature], columns: Sequence[int]) -> list[OneHot]:
    """The groups among `columns`: first those whose names begin alike, and then those that only the values show."""
    flags = np.array([column for column in columns if _is_flag(matrix[:, column], features[column])], int)
    cold = matrix[:, flags].min(axis=0)
    is_set = (matrix[:, flags] > cold).astype(np.float32)
    together = is_set.T @ is_set
    names = [features[column].name for column in flags]
    named = _by_name(names, together, len(matrix))
    taken = {member for members in named for member in members}
    rest = [member for member in range(len(flags)) if member not in taken and together[member, member]]
    are_nameless = all(_NAMELESS.fullmatch(str(name)) for name in names)
    groups = []
    for members in sorted(named + _by_values(rest, together, len(matrix), are_nameless)):
        member_names = [str(names[member]) for member in members]
        stem = _shared_stem(member_names)
        name = stem.rstrip("_=:.[ -") or f"{member_names[0]}..{member_names[-1]}"
        labels = tuple(member_name.removeprefix(stem) for member_name in member_names)
        groups.append(OneHot(name, flags[members], labels, cold[members]))
    return groups


def _is_flag(values: np.ndarray, feature: Feature) -> bool:
    """Whether a column has two values, or is never set at all, as for a category that the fitted rows lack."""
    low, high = values.min(), values.max()
    if np.isnan(low) or feature.kind == "date" or not ((values == low) | (values == high)).all():
        return False
    is_numeric = feature.kind == "number" or all(
        str(level) in ("0", "1") or level in (0, 1) for level in feature.levels
    )
    return is_numeric and (low < high or feature.value(low) in (0, "0"))


def _stems(name: Any) -> list[str]:
    return [name[: match.end()] for match in _SEPARATOR.finditer(name)] if isinstance(name, str) else []


def _shared_stem(names: list[str]) -> str:
    return max((stem for stem in _stems(names[0]) if all(name.startswith(stem) for name in names)), key=len, default="")


def _by_name(names: Sequence[Any], together: np.ndarray, rows: int) -> list[list[int]]:
    by_stem = collections.defaultdict(list)
    for member, name in enumerate(names):
        for stem in _stems(name):
            by_stem[stem].append(member)
    groups = []
    taken: set[int] = set()
    # Twice, since "job_" names a group only once the columns of "job_type_" are out of the way.
    for stem in 2 * sorted(by_stem, key=len):
        members = [member for member in by_stem[stem] if member not in taken]
        block = together[np.ix_(members, members)]
        counts = block.diagonal()
        is_exclusive = np.count_nonzero(counts) > 1 and np.count_nonzero(block) == np.count_nonzero(counts)
        needed = least_evidence(len(names) ** 2) if _FLAG_STEM.fullmatch(stem) else _NAMED_EVIDENCE
        if is_exclusive and (counts.sum() == rows or _evidence(counts, rows) >= needed):
            groups.append(members)
            taken.update(members)
    return groups


def _by_values(members: list[int], together: np.ndarray, rows: int, are_nameless: bool) -> list[list[int]]:
    """Columns that cover every row once; or nameless neighbours that never meet, as `drop_first` leaves them."""
    needed = least_evidence(len(members) ** 2)
    counts = together.diagonal()
    groups = []
    while members:
        chosen = _exclusive(members, together)
        if counts[chosen].sum() < rows:
            chosen = [member for place, member in enumerate(chosen) if member == chosen[0] + place * are_nameless]
        if len(chosen) > 1 and _evidence(counts[chosen], rows) >= needed:
            groups.append(chosen)
        else:
            chosen = chosen[:1]
        members = [member for member in members if member not in chosen]
    return groups


def _exclusive(members: list[int], together: np.ndarray) -> list[int]:
    """The first member, and in order each other one that meets none of those before it."""
    chosen = []
    left = np.array(members)
    while len(left):
        chosen.append(int(left[0]))
        left = left[together[left[0], left] == 0]
    return chosen


def _evidence(counts: np.ndarray, rows: int) -> float:
    """The number of rows that would break the pattern if the columns were independent."""
    shares = counts.astype(float) / rows
    two_set = (shares.sum() ** 2 - (shares**2).sum()) / 2
    none_set = np.prod(1 - shares) if counts.sum() == rows else 0
    return float(rows * (two_set + none_set))
