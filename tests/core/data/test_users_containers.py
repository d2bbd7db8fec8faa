"""The model is asked in the user's own container and dtypes, also about values that the data lacks."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
from numpy.testing import assert_array_equal

from pellucid import adapt
from pellucid.data import Reference, Table
from support.frames import PANDAS, POLARS
from support.helpers import Spy, method

ANY = adapt(len)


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
