"""Finds the values that imply or exclude others, from how often each two occur together."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from pellucid import Run
from pellucid.data import batches
from pellucid.toolkit import evenly_spaced_rows
from pellucid_counterfactuals.relations.chance import least_evidence, row_keys
from pellucid_counterfactuals.relations.pairs import NO_STATE, ForbiddenPairs, States, states_of

_NEXT_TO_NEVER = 0.02  # As a share of how often a pair would occur if its columns were independent.
_SCARCE = 0.1  # The same, for the pairs that an implication rules out all together.
_FEW_NUMBERS = 12
_VERY_COMMON = 0.2  # The share of the rows from which one number, such as 0, is a state of its own.
_TOLD_APART = 0.8  # The share of the rows that would differ in their states, were the columns independent.
_MAX_LEVELS = 500  # The commonest categories of a column.
_MAX_STATES = 3000
_MAX_WORK = 1e11  # Rows times pairs of states. Past that, a sample of the rows is counted.
_ROWS_AT_ONCE = 2048


def find_pairs(matrix: np.ndarray, is_category: Mapping[int, bool], run: Run) -> ForbiddenPairs | None:
    """The forbidden pairs among the columns that `is_category` has as keys."""
    columns: list[States] = []
    total = 0
    for column, category in is_category.items():
        states = _states(matrix[:, column], column, category, total)
        if len(states.numbers) > 1 and total + len(states.numbers) <= _MAX_STATES:
            columns.append(states)
            total += len(states.numbers)
    if len(columns) < 2:
        return None
    rows = matrix[evenly_spaced_rows(len(matrix), int(_MAX_WORK / total**2))]
    rows = _once_each(states_of(rows, columns))
    together = _counts_together(rows, total, run)
    sizes = np.array([len(states.numbers) for states in columns])
    forbidden = _rare(together, len(rows)) | _against_implication(together, len(rows), sizes)
    owner = np.arange(len(columns)).repeat(sizes)
    forbidden = (forbidden | forbidden.T) & (owner[:, None] != owner)
    involved = tuple(states for states in columns if forbidden[states.numbers].any())
    return ForbiddenPairs(involved, np.pad(forbidden, (0, 1)), together.diagonal().copy()) if involved else None


def _states(values: np.ndarray, column: int, is_category: bool, first: int) -> States:
    """A column's states, numbered from `first`."""
    gaps = np.isnan(values)
    levels, counts = np.unique(values[~gaps], return_counts=True)
    is_rest = np.zeros(len(levels), bool)
    if is_category:
        edges = np.arange(levels.max(initial=0) + 1) + 0.5
        level_of_range = np.full(len(edges) + 1, NO_STATE)
        level_of_range[levels.astype(int)] = np.arange(len(levels))
    elif 0 < len(levels) <= _FEW_NUMBERS:
        edges = (levels[1:] + levels[:-1]) / 2
        level_of_range = np.arange(len(levels))
    elif counts.max(initial=0) >= _VERY_COMMON * len(values):
        common = levels[counts.argmax()]
        others = values[~gaps & (values != common)]
        edges = np.array([np.nextafter(common, -np.inf), common])
        level_of_range = np.array([1, 0, 1])
        levels = np.array([common, np.percentile(others, 50, method="nearest")])
        counts = np.array([counts.max(), len(others)])
        is_rest = np.array([False, True])
    else:  # All numbers are one state, which only a gap sets apart.
        edges = np.empty(0)
        level_of_range = np.zeros(1, int)
        levels = levels[[len(levels) // 2]] if len(levels) else np.zeros(1)
        counts = np.array([(~gaps).sum()])
        is_rest = np.array([True])
    levels, counts, is_rest = np.append(levels, np.nan), np.append(counts, gaps.sum()), np.append(is_rest, False)
    kept = np.argsort(-counts, kind="stable")[: min(_MAX_LEVELS, np.count_nonzero(counts))]
    numbers = np.full(len(levels) + 1, NO_STATE)
    numbers[kept] = first + np.arange(len(kept))
    return States(column, edges, numbers[level_of_range], int(numbers[-2]), numbers[kept], levels[kept], is_rest[kept])


def _once_each(states: np.ndarray) -> np.ndarray:
    """Where the states are many enough to tell people apart, rows that share them all may be one person's months."""
    shuffled = np.random.default_rng(0).permuted(states, axis=0)
    tells_apart = len(np.unique(row_keys(shuffled))) >= _TOLD_APART * len(states)
    return states[np.unique(row_keys(states), return_index=True)[1]] if tells_apart else states


def _counts_together(all_states: np.ndarray, total: int, run: Run) -> np.ndarray:
    together = np.zeros((total + 1, total + 1))
    for part in run.steps(list(batches.slices(len(all_states), _ROWS_AT_ONCE)), "looks for pairs"):
        states = all_states[part]
        has_state = np.zeros((len(states), total + 1), np.float32)
        np.put_along_axis(has_state, states, 1, axis=1)
        together += has_state.T @ has_state
    return together[:-1, :-1]


def _is_next_to_never(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    needed = least_evidence(observed.size)
    is_rare = (observed <= _NEXT_TO_NEVER * expected) & (expected >= needed)
    is_rare[is_rare] = special.pdtr(observed[is_rare], expected[is_rare]) <= np.exp(-needed)
    return is_rare


def _rare(together: np.ndarray, rows: int) -> np.ndarray:
    counts = together.diagonal()
    return _is_next_to_never(together, np.outer(counts, counts) / rows)


def _against_implication(together: np.ndarray, rows: int, sizes: np.ndarray) -> np.ndarray:
    """Where the first state implies another one of the second's column.

    A rare state is too little evidence by itself. It counts if every state of its column implies one, as each town
    does its country.
    """
    starts = sizes.cumsum() - sizes
    counts = together.diagonal()
    most = np.maximum.reduceat(together, starts, axis=1)  # (states, columns)
    is_usual = together == most.repeat(sizes, axis=1)
    usual_share = np.maximum.reduceat(is_usual * counts, starts, axis=1).clip(1) / rows
    exceptions = counts[:, None] - most
    implies = _is_next_to_never(exceptions, counts[:, None] * (1 - usual_share))
    evidence = np.add.reduceat((counts[:, None] - 1).clip(0) * -np.log(usual_share), starts)
    determines = (np.add.reduceat(exceptions, starts) == 0) & (evidence >= least_evidence(len(sizes) ** 2))
    implies |= determines.repeat(sizes, axis=0)
    # The few exceptions may be most of the rows of a rare state, which is then no exception.
    is_scarce = together <= _SCARCE * np.outer(counts, counts) / rows
    return implies.repeat(sizes, axis=1) & ~is_usual & is_scarce
