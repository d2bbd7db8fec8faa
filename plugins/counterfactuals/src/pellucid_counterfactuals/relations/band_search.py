"""Finds the categories and flags that only say in which range a number lies, such as an age group."""

import math
from collections.abc import Sequence

import numpy as np

from pellucid.toolkit import evenly_spaced_rows
from pellucid_counterfactuals.relations.chance import least_evidence
from pellucid_counterfactuals.relations.derivations import Bands
from pellucid_counterfactuals.relations.groups import Group

_MAX_BANDS = 30
_SAMPLE_ROWS = 200  # On which a column with many values shows itself.
_WITNESSES = 64  # Rows, shared among the bands, on which nearly all numbers fail, so that few are tried in full.


def find_bands(matrix: np.ndarray, sources: Sequence[int], variables: Sequence[Sequence[int]]) -> list[Bands]:
    """The variables that are bands of one of the `sources`. A variable is one column, or a group of them."""
    sample_rows = evenly_spaced_rows(len(matrix), _SAMPLE_ROWS)
    few_valued = [columns for columns in variables if len(np.unique(matrix[sample_rows, columns[0]])) <= _MAX_BANDS]
    groups = [Group.of(matrix, columns) for columns in few_valued]
    groups = [group for group in groups if 1 < len(group.combinations) <= _MAX_BANDS]
    if not groups:
        return []
    codes = np.array([group.codes(matrix) for group in groups], np.int8)
    numbers = np.ascontiguousarray(matrix[:, sources])
    may_be_bands = np.column_stack([_keeps_apart(numbers, group_codes) for group_codes in codes])
    needed = least_evidence(len(sources) * len(groups))
    found: list[Bands] = []
    used: set[int] = set()  # A column that bands are made of does not become bands itself, nor the other way round.
    computed: set[int] = set()
    for source, candidates in zip(sources, may_be_bands, strict=True):
        for place in np.flatnonzero(candidates):
            group = groups[place]
            if source in computed or {source, *used, *computed} & set(group.columns):
                continue
            if (bands := _bands(matrix[:, source], source, group, codes[place], needed)) is not None:
                found.append(bands)
                used.add(source)
                computed.update(bands.columns)
    return found


def _keeps_apart(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each column of numbers, whether its ranges do not overlap on a few rows of each code, however rare."""
    members = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    witnesses = [numbers[rows[evenly_spaced_rows(len(rows), _WITNESSES // len(members))]] for rows in members]
    # Where the ranges lie apart, their low ends and their high ends come in the same order.
    low = np.sort([np.fmin.reduce(values) for values in witnesses], axis=0)
    high = np.sort([np.fmax.reduce(values) for values in witnesses], axis=0)
    return np.count_nonzero(low[1:] <= high[:-1], axis=0) == 0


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
