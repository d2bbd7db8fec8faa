"""What counts as a table, and the kinds and names of its columns."""

import numpy as np
import pandas as pd
import pytest

from pellucid import DataError, OptionError, adapt
from pellucid.data import Table
from support.frames import PANDAS, POLARS

ANY = adapt(len)


def kinds(data, categorical=None):
    table = Table.of(data, ANY, categorical)
    return "".join(table.column(position).kind[0] for position in range(len(table.names)))


def test_column_kinds():
    assert kinds(PANDAS) == "nnnnccccccddddnn"
    assert kinds(POLARS, ["small"]) == "ncccccdd"
    assert kinds([[1, "a", 2.5, True], [2, "b", None, False]]) == "ncnc"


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
