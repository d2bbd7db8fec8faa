import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse

from helpers import Spy, method
from pellucid import DataError, OptionError, adapt
from pellucid.data import ImageLayout, Reference, Swap, Table

ANY = adapt(len)
DAYS = pd.to_datetime(["2020-01-01", None, "2020-01-03", "2020-01-02"])
PANDAS = pd.DataFrame(
    {
        "float": np.array([0.1, np.nan, 2, 3], np.float32),
        "huge": [2**62 + 1, 2**62, 3, 4],
        "nullable": pd.array([1, None, 3, 3], "Int16"),
        "arrow": pd.array([1, None, 3, 3], "int32[pyarrow]"),
        "flag": [True, False, True, True],
        "maybe": pd.array([True, None, False, True], "boolean"),
        "text": ["007", None, "Yes", "007"],
        "object": pd.Series(["a", 1, None, "a"], dtype=object),
        "category": pd.Categorical(["lo", "hi", None, "lo"], ["lo", "mid", "hi"], ordered=True),
        "interval": pd.cut([1, 5, 9, 9], [0, 4, 10]),
        "date": DAYS,
        "zoned": DAYS.tz_localize("Europe/Paris"),
        "day": DAYS.date,
        "duration": DAYS - DAYS[0],
        "money": [decimal.Decimal("1.10"), decimal.Decimal(2), None, decimal.Decimal(3)],
        "empty": np.nan,
    }
).set_axis([9, 3, 3, 1])
POLARS = pl.DataFrame(
    {
        "float": pl.Series([0.1, float("nan"), None, 3], dtype=pl.Float32),
        "small": pl.Series([1, None, 3, 3], dtype=pl.UInt8),
        "flag": [True, None, False, True],
        "text": ["007", None, "Yes", "007"],
        "category": pl.Series(["lo", "hi", None, "lo"], dtype=pl.Categorical),
        "enum": pl.Series(["lo", "hi", None, "lo"], dtype=pl.Enum(["lo", "mid", "hi"])),
        "day": [datetime.date(2020, 1, 1), None, datetime.date(2020, 1, 3), datetime.date(2020, 1, 2)],
        "zoned": pl.Series(DAYS.tz_localize("Europe/Paris")),
    }
)


def kinds(data, categorical=None):
    table = Table.of(data, ANY, categorical)
    return "".join(table.column(position).kind[0] for position in range(len(table.names)))


def test_column_kinds():
    assert kinds(PANDAS) == "nnnnccccccddddnn"
    assert kinds(POLARS, ["small"]) == "ncccccdd"
    assert kinds([[1, "a", 2.5, True], [2, "b", None, False]]) == "ncnc"


def test_frames_are_copied_exactly():
    rows = np.array([3, 0, 1, 2])
    pd.testing.assert_frame_equal(
        Table.of(PANDAS, ANY).mix(rows, 2), PANDAS.iloc[rows.repeat(2)].reset_index(drop=True)
    )
    polars.testing.assert_frame_equal(Table.of(POLARS, ANY).mix(rows, 2), POLARS[rows.repeat(2)])


@pytest.mark.parametrize("name", ["ale", "partial-dependence", "pd-variance", "permutation-importance"])
@pytest.mark.parametrize("frame", [PANDAS, POLARS], ids=["pandas", "polars"])
def test_the_model_gets_the_users_own_form(frame, name, tmp_path):
    spy = Spy(lambda batch: np.zeros(len(batch)))
    result = method(name, spy).explain(frame, *([np.zeros(4)] if name.startswith("perm") else []))
    for batch in spy.batches:
        assert type(batch) is type(frame)
        assert list(batch.columns) == list(frame.columns)
        assert list(batch.dtypes) == list(frame.dtypes)
    result.save(tmp_path / "result.pellucid")
    assert len(result.to_frame()) == len(result.to_frame("polars"))


@pytest.mark.parametrize("frame", [PANDAS, POLARS], ids=["pandas", "polars"])
def test_new_points_keep_the_dtype(frame):
    spy = Spy(lambda batch: np.zeros(len(batch)))
    grid = {"float": [7], "zoned": ["2021-06-01T12:00"], "day": ["2021-06-01"]}
    grid |= {"enum": ["mid"], "small": [200]} if frame is POLARS else {"category": ["mid"], "nullable": [200]}
    method("partial-dependence", spy, individual=False).explain(frame, list(grid), grid=grid)
    batch = spy.batches[-1]  # Earlier ones may test that the model ignores the index.
    assert list(batch.dtypes) == list(frame.dtypes)
    expected = [7, datetime.datetime(2021, 6, 1, 12, tzinfo=datetime.UTC), datetime.date(2021, 6, 1), "mid", 200]
    assert [batch[name][row] for row, name in enumerate(grid)] == expected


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


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.empty((0, 3)), "empty"),
        (pd.DataFrame(), "empty"),
        ([], "empty"),
        (np.ones(3), r"shape \(3,\)"),
        (np.ones((2, 8, 8)), "takes a table"),
        ("data.csv", "not a str"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column"),
    ],
)
def test_what_is_no_table_is_refused(data, cause):
    with pytest.raises(DataError, match=cause):
        Table.of(data, ANY)


def test_a_number_is_a_name_where_columns_are_named_by_numbers():
    table = Table.of(pd.DataFrame([[1, 2]], columns=[1, 5]), ANY)
    assert table.position(1) == 0
    with pytest.raises(OptionError, match="no feature 0"):
        table.position(0)


@pytest.mark.parametrize(
    ("shape", "channels", "axis"),
    [
        ((2, 3, 8, 9), None, "first"),
        ((2, 8, 9, 1), None, "last"),
        ((2, 8, 9), None, "none"),
        ((2, 8, 9, 5), "last", "last"),
    ],
)
def test_image_layouts(shape, channels, axis):
    images = np.random.default_rng(0).random(shape)
    layout = ImageLayout.of(shape, channels)
    assert (layout.axis, layout.shape) == (axis, shape[1:])
    assert layout.to_first(images).shape == (2, layout.channels, 8, 9)
    assert_array_equal(layout.from_first(layout.to_first(images)), images)


@pytest.mark.parametrize(
    ("shape", "cause"), [((2, 3, 8, 3), "channels="), ((8, 8, 3), "one image"), ((2, 64), "shape")]
)
def test_unclear_images_are_refused(shape, cause):
    with pytest.raises(DataError, match=cause):
        ImageLayout.of(shape)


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
@pytest.mark.parametrize("dtypes", [("f4", "f4", "f4"), ("f8", "f8", "f8"), ("f4", "i8", "f8")])
def test_changed_points_become_rows_with_the_users_order_of_columns_and_dtypes(library, dtypes):
    array = np.arange(12.0).reshape(4, 3)
    fitted = library.DataFrame({f"c{column}": array[:, column].astype(dtype) for column, dtype in enumerate(dtypes)})
    frame = fitted[["c2", "c0", "c1"]]
    rows = Reference.of(Table.of(fitted, ANY), seed=0).coded(Table.of(frame, ANY))
    batch = rows.decode(np.array([[0.5, 1, 2], [9, 70, -0.25]]), np.array([0, 3]))
    assert list(batch.columns) == list(frame.columns) and list(batch.dtypes) == list(frame.dtypes)
    assert_array_equal(batch.to_numpy(), [[2, 0.5, 1], [-0.25, 9, 70]])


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
