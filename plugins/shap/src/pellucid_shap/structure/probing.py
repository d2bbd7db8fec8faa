"""Finds out which inputs each output of a user's transformer depends on, by changing them and watching."""

import collections
import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from pellucid import ModelError, PellucidError
from pellucid.adapters import structure
from pellucid.data import Column, NamedColumns, Table, batches, frames
from pellucid.toolkit import check_repeatable, quietly

_WALKS = 64  # From one row to another. A rare dependency that they miss is left to the confirmation.
_MAX_CELLS = 2**22  # Of one batch of walks.
_CONFIRMATIONS = 3  # Random mixes of all rows that must pass in a row.
_ROUNDING = 1e-6  # A vectorised function may round a value otherwise in another place of its batch.
_MAGNITUDES = np.outer([1, -1], 10.0 ** np.arange(7)).ravel()  # They reach both sides of most thresholds.


class _SparseGroups(NamedTuple):
    """Sparse rows that are mixed a whole group of columns at a time, such as all the words of one text."""

    form: type
    blocks: list[Any]
    places: np.ndarray  # Of each column, among those of the blocks.
    rows: int

    @classmethod
    def of(cls, batch: Any, groups: np.ndarray) -> Self:
        order = np.argsort(groups, kind="stable")
        by_column = batch.tocsc()
        blocks = [by_column[:, columns].tocsr() for columns in np.split(order, np.bincount(groups).cumsum()[:-1])]
        return cls(type(batch), blocks, np.argsort(order), batch.shape[0])

    def gather(self, donors: np.ndarray) -> Any:
        """From (rows, groups) donors."""
        taken = [block[rows] for block, rows in zip(self.blocks, donors.T, strict=True)]
        return self.form(sparse.hstack(taken, "csr")[:, self.places])


def traced(step: Any, origins: Sequence[structure.Origin], batch: Any) -> list[structure.Origin]:
    """The origins of the step's output columns."""
    output = _checked_output(step, batch)
    values = _as_matrix(output)
    distinct = list(dict.fromkeys(origins))  # The columns of one origin, such as one-hot ones, only move together.
    if len(distinct) == 1:
        return distinct * values.shape[1]
    groups = np.array(list(map({origin: number for number, origin in enumerate(distinct)}.__getitem__, origins)))
    names = _output_names(step, output)
    if batches.is_sparse(batch):
        depends = _dependencies(step, _SparseGroups.of(batch, groups), np.arange(len(distinct)), values, names)
    else:
        depends = _dependencies(step, Table.of(batch, NamedColumns()), groups, values, names)
    input_names = frames.column_names(batch) if batches.is_frame(batch) else ()

    outputs = []
    unnamed: collections.Counter[str] = collections.Counter()
    for position, name in enumerate(names):
        sources = [distinct[group] for group in np.flatnonzero(depends[:, position])]
        if not sources and name in input_names:  # No change moved it, but it keeps its column's name.
            sources = [origins[input_names.index(name)]]
        if len(sources) == 1:
            outputs.append(sources[0])
            continue
        if name is None:
            name = f"{_name_of(step)}({', '.join(str(source.name) for source in sources)})"
            unnamed[name] += 1
            name = name if unnamed[name] == 1 else f"{name} {unnamed[name]}"
        columns = frozenset(column for source in sources for column in source.columns)
        outputs.append(structure.Origin(columns, name, batches.as_array(values[:, [position]])[:, 0]))
    return outputs


def _checked_output(step: Any, batch: Any) -> Any:
    """The step's output for the batch, if it is a function of each row alone."""
    rows = batches.length(batch)
    output = _transformed(step, batch, np.arange(rows))
    values = _as_matrix(output)
    if (returned := values.shape[0]) != rows:
        raise ModelError(f"The transformer {_name_of(step)} returned {returned} rows for {rows}. It must keep each.")

    def answer(positions: np.ndarray) -> Any:
        return _as_matrix(_transformed(step, batch, positions))

    trials = np.arange(rows), np.arange(1), np.arange(rows)[::-2], np.array([rows - 1] * 3)
    check_repeatable(answer, values, trials, lambda a, b: not _agree(a, b), f"The transformer {_name_of(step)}")
    return output


def _dependencies(
    step: Any, table: Table | _SparseGroups, groups: np.ndarray, values: Any, names: Sequence[Any]
) -> np.ndarray:
    """(groups of inputs, outputs): whether the output depends on the group."""
    rng = np.random.default_rng(0)
    width = len(groups)
    starts, ends = rng.integers(table.rows, size=(2, _WALKS, 1))
    depends = _walk(step, table, groups, starts.repeat(width, 1), ends.repeat(width, 1))
    if isinstance(table, Table):
        depends |= _of_made_up_rows(step, table, groups, names, starts, rng)

    # An output must stay as it is when only groups are mixed in that it does not depend on.
    passed = 0
    rows = np.arange(table.rows)[:, None].repeat(width, 1)
    while passed < _CONFIRMATIONS:
        is_mixed = rng.random((table.rows, len(depends))) < 0.5
        mixes = np.where(is_mixed[:, groups], rng.permutation(table.rows)[:, None], rows)
        moved_rows, moved = _differences(values, _as_matrix(step.transform(table.gather(mixes))))
        has_cause = (np.packbits(is_mixed, axis=1)[moved_rows] & np.packbits(depends.T, axis=1)[moved]).any(axis=1)
        surprising = np.unique(moved_rows[~has_cause])[:_WALKS]
        passed += 1
        if len(surprising):
            found = _walk(step, table, groups, rows[surprising], mixes[surprising])
            if not (found & ~depends).any():
                raise ModelError(f"The transformer {_name_of(step)} is random, or depends on the other rows.")
            depends |= found
            passed = 0
    return depends


def _of_made_up_rows(
    step: Any, table: Table, groups: np.ndarray, names: Sequence[Any], starts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A few rows show little, so made-up values are tried too, if the transformer takes them."""
    width = len(groups)
    depends = np.zeros((groups.max() + 1, len(names)), bool)
    for wild in (False, True):
        with contextlib.suppress(Exception), quietly(), np.errstate(all="ignore"):
            made_up = {column: _made_up_values(table.column(column), wild) for column in range(width)}
            counts = np.array([len(new) for new in made_up.values()])
            donors = table.rows + (rng.random((2, _WALKS, width)) * counts).astype(int)
            donors = np.where(counts > 0, donors, starts)
            extended = table.extended({column: new for column, new in made_up.items() if len(new)})
            depends |= _walk(step, extended, groups, *donors)
    with contextlib.suppress(Exception), quietly(), np.errstate(all="ignore"):
        depends |= _of_named_categories(step, table, groups, names)
    return depends


def _of_named_categories(step: Any, table: Table, groups: np.ndarray, names: Sequence[Any]) -> np.ndarray:
    """An output such as "status_A14" suggests a category of "status" that no row has shown. Each of those is tried."""
    depends = np.zeros((groups.max() + 1, len(names)), bool)
    for position, column in enumerate(table.names):
        suffixes = [name.partition(f"{column}_")[2] for name in map(str, names) if f"{column}_" in name]
        if not suffixes or table.column(position).kind != "category":
            continue
        donors = np.zeros((1 + len(suffixes), len(groups)), int)
        donors[1:, position] = table.rows + np.arange(len(suffixes))
        values = _as_matrix(step.transform(table.extended({position: np.array(suffixes, object)}).gather(donors)))
        _, moved = _differences(values, values[np.zeros(len(donors), int)])
        depends[groups[position], moved] = True
    return depends


def _walk(
    step: Any, table: Table | _SparseGroups, groups: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Change (walks, columns) donors from `starts` to `ends`, one group at a time, and see which outputs each moves."""
    count = groups.max() + 1
    has_changed = groups < np.arange(count + 1)[:, None]
    moves = []
    for part in batches.slices(len(starts), max(1, _MAX_CELLS // has_changed.size)):
        donors = np.where(has_changed, ends[part, None], starts[part, None])
        values = _as_matrix(step.transform(table.gather(donors.reshape(-1, len(groups)))))
        moves.append(_differences(values[:-1], values[1:]))
    points, outputs = np.hstack(moves)
    depends = np.zeros((count + 1, values.shape[1]), bool)
    depends[points % (count + 1), outputs] = True
    return depends[:count]  # After the last group comes the start of another walk.


def _made_up_values(column: Column, wild: bool) -> np.ndarray:
    """Other values for a column: near its own, or if `wild`, of any size."""
    if column.kind == "category":
        is_text = all(isinstance(level, str) for level in column.levels)
        foreign = ["?"] if wild and is_text and not column.allowed else []
        return np.array([*(column.allowed or column.levels), *foreign], object)
    if not len(column.levels):
        return column.levels
    typical = column.levels[len(column.levels) // 2]
    if column.kind == "date":
        return typical + np.array([-1000, -40, 0, 3, 500], "timedelta64[D]")
    values = np.append(_MAGNITUDES, 0) if wild else np.append(typical * np.array([0.5, 1, 1.5, 2]), typical + 1)
    return values.astype(column.levels.dtype)


def _transformed(step: Any, batch: Any, rows: np.ndarray) -> Any:
    """Of a copy of these rows, since a transformer may write to its input."""
    copy = batches.rows_of(batch, rows)
    frames.set_index(copy, np.arange(len(rows)))  # A join would multiply the rows that share a label.
    try:
        return step.transform(copy)
    except PellucidError:
        raise
    except Exception as error:
        raise ModelError(f"The transformer {_name_of(step)} failed on {len(rows)} of the rows: {error}") from error


def _as_matrix(output: Any) -> Any:
    """An array of (rows, outputs). A sparse one stays sparse."""
    if batches.is_sparse(output):
        return output.tocsr()
    values = Table.of(output, NamedColumns()).plain() if batches.is_frame(output) else batches.as_array(output)
    return values.reshape(len(values), -1)


def _agree(a: Any, b: Any) -> bool:
    return a.shape == b.shape and not _differences(a, b).size


def _differences(a: Any, b: Any) -> np.ndarray:
    """(2, cells): the rows and the columns of the cells in which two matrices differ."""
    if not (batches.is_sparse(a) and batches.is_sparse(b)):
        return np.array(np.nonzero(_differ(batches.as_array(a), batches.as_array(b))))
    unequal = np.array((a != b).nonzero())
    if not unequal.size:
        return unequal
    return unequal[:, _differ(*(np.asarray(matrix[tuple(unequal)]).ravel() for matrix in (a, b)))]


def _differ(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Cell by cell. Two missing values are the same."""
    if a.dtype.kind == b.dtype.kind == "f":
        return ~np.isclose(a, b, rtol=_ROUNDING, atol=0, equal_nan=True)
    differ = np.asarray((a != b) & ((a == a) | (b == b)), bool)
    if a.dtype == object:
        pairs = zip(a[differ], b[differ], strict=True)
        differ[differ] = [not (type(x) is type(y) is float and abs(x - y) <= _ROUNDING * abs(y)) for x, y in pairs]
    return differ


def _output_names(step: Any, output: Any) -> Sequence[Any]:
    if batches.is_frame(output):
        return frames.column_names(output)
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        if hasattr(step, "feature_names_in_"):  # Otherwise they are made of x0, x1, ..., which are not the user's.
            return list(step.get_feature_names_out())
    return [None] * _as_matrix(output).shape[1]


def _name_of(step: Any) -> str:
    """That of a FunctionTransformer's function, unless it is a lambda."""
    name = getattr(getattr(step, "func", None), "__name__", "")
    return name if name.isidentifier() else type(step).__name__
