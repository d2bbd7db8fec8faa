"""Frames with a column of each common dtype, most with a missing value."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.testing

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
