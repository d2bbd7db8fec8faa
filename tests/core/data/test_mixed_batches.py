"""Batches that are mixed from a table's rows."""

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse

from pellucid import adapt
from pellucid.data import Swap, Table
from support.frames import PANDAS, POLARS

ANY = adapt(len)


def test_frames_are_copied_exactly():
    rows = np.array([3, 0, 1, 2])
    pd.testing.assert_frame_equal(
        Table.of(PANDAS, ANY).mix(rows, 2), PANDAS.iloc[rows.repeat(2)].reset_index(drop=True)
    )
    polars.testing.assert_frame_equal(Table.of(POLARS, ANY).mix(rows, 2), POLARS[rows.repeat(2)])


@given(
    data=arrays(np.float64, (5, 3), elements=st.sampled_from([0, 0, 1.5, -2])),
    donors=arrays(np.int64, (2, 2), elements=st.integers(0, 4)),
    form=st.sampled_from(
        [np.array, np.asfortranarray, pd.DataFrame, pl.DataFrame, sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
    ),
)
def test_every_container_mixes_like_a_loop(data, donors, form):
    expected = data[[4, 4, 4, 1, 1, 1]]
    for row, copy in np.ndindex(2, 2):
        expected[3 * row + 1 + copy, 0] = data[donors[row, copy], 0]
    expected[[0, 3], 2] = data[2, 2]
    swaps = [Swap(0, slice(1, 3), donors), Swap(2, slice(0, 1), np.array([[2]]))]
    batch = Table.of(form(data), ANY).mix(np.array([4, 1]), 3, swaps)
    assert type(batch) is type(form(data))
    assert_array_equal(batch.toarray() if sparse.issparse(batch) else batch, expected)


def test_sparse_rows_keep_stored_zeros_apart_from_absent_entries():
    matrix = sparse.csr_array(([0.0, 5.0], ([0, 2], [0, 0])), shape=(3, 1))
    batch = Table.of(matrix, ANY).mix(np.array([2]), 3, [Swap(0, slice(None), np.array([[0, 1, 2]]))])
    assert np.diff(batch.indptr).tolist() == [1, 0, 1]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("dtypes", [("f4", "f4", "f4"), ("i2", "i2", "i2"), ("f4", "i8", "f8")])
def test_frames_of_plain_numbers_give_the_batches_of_an_array_in_their_own_dtypes(library, dtypes):
    array = np.arange(12.0).reshape(4, 3)
    frame = library.DataFrame({f"c{column}": array[:, column].astype(dtype) for column, dtype in enumerate(dtypes)})
    rows = np.array([3, 0])
    for make in (
        lambda table: table.batch(),
        lambda table: table.mix(rows, 2),
        lambda table: table.extended({2: np.array([99], dtypes[2])}).mix(rows, 1, [Swap(2, [0], np.array([[4]]))]),
        lambda table: table.cross(rows, rows[::-1], np.array([[True, False, True], [False, False, True]])),
        lambda table: table.stacked(table.take(rows)).mix(rows + 1, 3, [Swap(1, slice(1, 3), np.array([[5, 2]]))]),
        lambda table: table.extended({2: np.array([99], dtypes[2])}).gather(np.array([[0, 1, 4], [2, 2, 2]])),
        lambda table: table.blend(rows, 1, np.array([0, 2]), np.array([[True, False], [True, True]])),
    ):
        batch = make(Table.of(frame, ANY))
        assert type(batch) is type(frame) and list(batch.dtypes) == list(frame.dtypes)
        assert list(batch.columns) == list(frame.columns)
        assert_array_equal(batch.to_numpy(), make(Table.of(array, ANY)))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("has_text", [False, True])
def test_a_wide_frame_of_several_dtypes_keeps_them_and_its_order(library, has_text):
    array = np.random.default_rng(0).integers(2, 100, size=(4, 100))
    columns = {f"c{column}": array[:, column].astype(["f8", "i2", "f4"][column % 3]) for column in range(100)}
    if has_text:
        columns["c7"] = [str(number) for number in array[:, 7]]
    frame = library.DataFrame(columns)
    swaps = [Swap(column, slice(1, 3), np.array([[1, 2]])) for column in (0, 4, 7, 98)]
    batch = Table.of(frame, ANY).mix(np.array([3, 0]), 3, swaps)
    assert list(batch.columns) == list(frame.columns) and list(batch.dtypes) == list(frame.dtypes)
    assert_array_equal(batch.to_numpy().astype(float), Table.of(array, ANY).mix(np.array([3, 0]), 3, swaps))
