"""Finds the categories and flags that only say in which range a number lies, such as an age group."""

import math
from collections.abc import Sequence

import numpy as np

from pellucid.toolkit import evenly_spaced_rows
from pellucid_counterfactuals.relations.chance import least_evidence
from pellucid_counterfactuals.relations.derived import Bands
from pellucid_counterfactuals.relations.groups import Group

_MAX_BANDS = 30
_SAMPLE_ROWS = 200  # On which nearly all pairs of columns fail, so that few are tried in full.


def find_bands(matrix: np.ndarray, sources: Sequence[int], variables: Sequence[Sequence[int]]) -> list[Bands]:
    """The variables that are bands of one of the `sources`. A variable is one column, or a group of them."""
    sample_rows = evenly_spaced_rows(len(matrix), _SAMPLE_ROWS)
    few_valued = [columns for columns in variables if len(np.unique(matrix[sample_rows, columns[0]])) <= _MAX_BANDS]
    groups = [Group.of(matrix, columns) for columns in few_valued]
    groups = [group for group in groups if 1 < len(group.combinations) <= _MAX_BANDS]
    if not groups:
        return []
    codes = np.array([group.codes(matrix) for group in groups], np.int8)
    sample_codes = codes[:, sample_rows].T.copy()
    sizes = np.array([len(group.combinations) for group in groups])
    needed = least_evidence(len(sources) * len(groups))
    found: list[Bands] = []
    used: set[int] = set()  # A column that bands are made of does not become bands itself, nor the other way round.
    computed: set[int] = set()
    for source in sources:
        numbers = matrix[sample_rows, source]
        in_order = sample_codes[np.argsort(numbers)[: (~np.isnan(numbers)).sum()]]
        switches = np.count_nonzero(np.diff(in_order, axis=0), axis=0)
        for place in np.flatnonzero(switches < sizes):
            group = groups[place]
            if source in computed or {source, *used, *computed} & set(group.columns):
                continue
            if (bands := _bands(matrix[:, source], source, group, codes[place], needed)) is not None:
                found.append(bands)
                used.add(source)
                computed.update(bands.columns)
    return found


def _bands(numbers: np.ndarray, source: int, group: Group, codes: np.ndarray, needed: float) -> Bands | None:
    present = ~np.isnan(numbers)
    numbers = numbers[present]
    seen, codes, counts = np.unique(codes[present], return_inverse=True, return_counts=True)
    ends = np.tile([np.inf, -np.inf], (len(seen), 1))
    np.minimum.at(ends[:, 0], codes, numbers)
    np.maximum.at(ends[:, 1], codes, numbers)
    order = np.argsort(ends[:, 0])
    ends = ends[order]
    # Of all the ways to arrange these codes along the number, one for each order of the bands keeps them apart.
    evidence = math.lgamma(len(numbers) + 1) - sum(map(math.lgamma, counts + 1)) - math.lgamma(len(seen) + 1)
    if (ends[1:, 0] <= ends[:-1, 1]).any() or evidence < needed:
        return None
    return Bands(group.columns.tolist(), source, ends, group.combinations[seen[order]])
