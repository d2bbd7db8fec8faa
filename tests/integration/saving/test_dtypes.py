"""Whatever the dtype of a column, what is saved opens equal, and a result's frame can be written."""

import datetime
import io
import math
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings, strategies as st

import pellucid
from pellucid.storage import archive
from pellucid.toolkit.differences import first_difference
from support.helpers import method

ROWS = 12
DAYS = st.dates(datetime.date(1900, 1, 1), datetime.date(2200, 1, 1))
TICKS = st.integers(-(2**61), 2**61)
TEXTS = st.text("aé中 ,0", max_size=3)
DECIMALS = st.decimals(-9999, 9999, places=2)
SECONDS = st.integers(-(2**31), 2**31)
INTEGERS = {f"{sign}{bits}": np.iinfo(f"{sign}{bits}") for sign in ("int", "uint") for bits in (8, 32, 64)}


def integers(name):
    return st.integers(int(INTEGERS[name].min), int(INTEGERS[name].max))


def floats(bits):
    return st.floats(-60_000, 60_000, width=bits)


def series(dtype):
    return lambda values: pd.Series(values, dtype=dtype)


def arrow(kind):
    return lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


def counted(kind):
    """Dates or durations, from their numbers of ticks."""
    return lambda values: pd.Series(np.array([np.iinfo("int64").min if v is None else v for v in values]).view(kind))


def categorical(make, ordered=False):
    return lambda values: make(values).astype("category").cat.set_categories(make(values).dropna().unique(), ordered)


def periods(frequency):
    return lambda values: pd.Series(pd.to_datetime(values)).dt.to_period(frequency)


def zoned(zone):
    return lambda values: counted("M8[ns]")(values).dt.tz_localize("UTC").dt.tz_convert(zone)


def intervals(values):
    return pd.Series(
        pd.arrays.IntervalArray.from_tuples(
            [v if v is None else (v, v + 0.5) for v in values], "left", dtype="interval[float64]"
        )
    )


# For each dtype: its values, how to make a column of them, and whether they can be missing.
PANDAS = {
    **{name: (integers(name), series(name), False) for name in INTEGERS},
    **{f"nullable {name}": (integers(name), series(name.title().replace("Ui", "UI")), True) for name in INTEGERS},
    **{f"float{bits}": (floats(bits), series(f"float{bits}"), True) for bits in (16, 32, 64)},
    "nullable float": (floats(32), series("Float32"), True),
    "complex": (st.complex_numbers(max_magnitude=9), series(complex), False),
    "bool": (st.booleans(), series(bool), False),
    "nullable bool": (st.booleans(), series("boolean"), True),
    **{name: (TEXTS, series(name), True) for name in ("str", "string[python]", "string[pyarrow]")},
    "objects": (TEXTS | st.integers(0, 9) | st.binary(max_size=2), series(object), True),
    "huge objects": (st.integers(2**70, 2**71), series(object), True),
    "date objects": (DAYS, series(object), True),
    "time objects": (st.times(), series(object), True),
    "decimal objects": (DECIMALS, series(object), True),
    "uuid objects": (st.uuids(), series(object), True),
    "datetime ns": (TICKS, counted("M8[ns]"), True),
    "datetime s": (SECONDS, counted("M8[s]"), True),
    "timedelta ns": (TICKS, counted("m8[ns]"), True),
    "timedelta ms": (SECONDS, counted("m8[ms]"), True),
    "zoned": (TICKS, zoned(zoneinfo.ZoneInfo("Europe/Paris")), True),
    "offset": (TICKS, zoned(datetime.timezone(datetime.timedelta(hours=-3.5))), True),
    **{f"period {frequency}": (DAYS, periods(frequency), True) for frequency in ("M", "W", "Q-NOV")},
    "interval": (st.integers(0, 99), intervals, True),
    "sparse": (st.integers(0, 3), series(pd.SparseDtype("int64", 0)), False),
    "sparse with a fill": (st.integers(0, 3), series(pd.SparseDtype("float64", 2.0)), True),
    "categories of text": (TEXTS, categorical(series("string")), True),
    "categories of integers": (integers("int8"), categorical(series("int8"), True), False),
    "categories of dates": (TICKS, categorical(zoned("Asia/Tokyo")), True),
    "categories of periods": (DAYS, categorical(periods("M"), True), True),
    "categories of intervals": (st.integers(0, 99), categorical(intervals, True), True),
    **{f"arrow {name}": (integers(name), arrow(name), True) for name in ("int8", "int64", "uint64")},
    **{
        f"arrow {kind}": (values, arrow(kind), True)
        for kind, values in [
            (pa.float32(), floats(32)),
            (pa.bool_(), st.booleans()),
            (pa.string(), TEXTS),
            (pa.large_string(), TEXTS),
            (pa.binary(), st.binary(max_size=2)),
            (pa.binary(2), st.binary(min_size=2, max_size=2)),
            (pa.decimal128(6, 2), DECIMALS),
            (pa.decimal256(50, 2), DECIMALS),
            (pa.dictionary(pa.int8(), pa.string()), TEXTS),
            (pa.dictionary(pa.int32(), pa.int64(), ordered=True), st.integers(0, 5)),
            (pa.date32(), DAYS),
            (pa.time64("us"), st.times()),
            (pa.timestamp("ns"), TICKS),
            (pa.timestamp("s", "America/Lima"), SECONDS),
            (pa.duration("ns"), TICKS),
            (pa.null(), st.none()),
            (pa.list_(pa.int8()), st.lists(integers("int8"), max_size=2)),
            (pa.struct({"a": pa.string()}), st.fixed_dictionaries({"a": TEXTS})),
        ]
    },
}
POLARS = {
    **{getattr(pl, name.title().replace("Ui", "UI")): integers(name) for name in INTEGERS},
    pl.Int128: st.integers(-(2**100), 2**100),
    pl.Float32: floats(32),
    pl.Float64: floats(64),
    pl.Decimal(6, 2): DECIMALS,
    pl.Boolean: st.booleans(),
    pl.String: TEXTS,
    pl.Binary: st.binary(max_size=2),
    pl.Categorical: TEXTS,
    pl.Enum(["z", "a", "unused"]): st.sampled_from("za"),
    pl.Date: DAYS,
    pl.Time: st.integers(0, 86_399 * 10**9),
    pl.Datetime("ns"): TICKS,
    pl.Datetime("ms", "Europe/Paris"): SECONDS,
    pl.Datetime("ns", "Asia/Tokyo"): TICKS,
    pl.Duration("ns"): TICKS,
    pl.Duration("ms"): SECONDS,
    pl.Null: st.none(),
    pl.List(pl.Int8): st.lists(integers("int8"), max_size=2),
    pl.Array(pl.Float32, 2): st.lists(floats(32), min_size=2, max_size=2),
    pl.Struct({"a": pl.String}): st.fixed_dictionaries({"a": TEXTS}),
}
DTYPES = [*PANDAS, *POLARS]
CONTAINERS = [
    dtype
    for dtype in DTYPES
    if (dtype.startswith(("arrow list", "arrow struct")) if isinstance(dtype, str) else dtype.is_nested())
]
LONG_INTEGERS = [
    *(f"{kind}{name}" for kind in ("", "nullable ", "arrow ") for name in ("int64", "uint64")),
    *(pl.Int64, pl.UInt64, pl.Int128),
]
METHODS = {"recourse": {}, "kernel-shap": {}, "ale": {}, "anchor-tabular": {"max_samples": 100, "samples": 10}}


def frame_of(dtype, cells):
    """A column `c` of the dtype that repeats the cells, beside a plain one."""
    cells, plain = (cells * ROWS)[:ROWS], np.linspace(-1, 1, ROWS)
    if isinstance(dtype, str):
        return pd.DataFrame({"plain": plain, "c": PANDAS[dtype][1](cells)})
    return pl.DataFrame({"plain": plain, "c": pl.Series(cells, dtype=dtype)})


@st.composite
def frames(draw, dtype):
    values, _, gaps = PANDAS[dtype] if isinstance(dtype, str) else (POLARS[dtype], None, True)
    cells = draw(st.lists(values, min_size=3, max_size=3))
    return frame_of(dtype, cells + draw(st.lists(st.none() if gaps else values, max_size=1)))


def assert_same_frame(opened, saved):
    if isinstance(saved, pd.DataFrame):
        pd.testing.assert_frame_equal(opened, saved.reset_index(drop=True), check_exact=True)
    else:
        polars.testing.assert_frame_equal(opened, saved, check_exact=True)


def through_file(content, folder):
    archive.write_file(folder / "saved.pellucid", "result", content)
    return archive.read_file(folder / "saved.pellucid")[1]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(max_examples=5, phases=[Phase.generate])
@given(data=st.data())
def test_a_frame_opens_equal(dtype, data, tmp_path_factory):
    frame = data.draw(frames(dtype))
    for rows in (frame, frame[:0]):
        assert_same_frame(through_file(rows, tmp_path_factory.mktemp("frames")), rows)
        assert_same_frame(archive.from_json(archive.to_json("result", rows))[1], rows)


def refusal(name, dtype, frame):
    """The words with which a method must refuse the frame, if it must."""
    if dtype in CONTAINERS:
        return "holds lists or other containers"
    if dtype not in LONG_INTEGERS or name not in ("recourse", "anchor-tabular"):
        return None
    # These two compute in floats, counted from the least value if all then fit, and otherwise rounded up.
    present = frame["c"].dropna() if isinstance(frame, pd.DataFrame) else frame["c"].drop_nulls()
    values = {int(value) for value in present.to_list()}
    if not any(bounds.min <= min(values) and max(values) <= bounds.max for bounds in INTEGERS.values()):
        return None  # Still longer ones are categories.
    floats = {float(value) if float(value) >= value else math.nextafter(value, math.inf) for value in values}
    return "too close together" if max(values) - min(values) > 2**53 and len(floats) < len(values) else None


def check_every_method(dtype, frame, folder):
    first = str(frame["c"][0])

    def probability(rows):
        """It tells the first value of the column from all others, even by its last digit."""
        same = np.array([str(value) == first for value in rows["c"]])
        return 0.1 + 0.45 * (rows["plain"].to_numpy() > 0) + 0.3 * same

    model = pellucid.adapt(probability, returns="probabilities")
    for name, options in METHODS.items():
        explainer = method(name, model, **options)
        if cause := refusal(name, dtype, frame):
            with pytest.raises(pellucid.DataError, match=cause):
                explainer.fit(frame).explain(frame[:4])
            continue
        result = explainer.fit(frame).explain(frame[:4])
        opened = through_file(result, folder)
        assert first_difference(opened, result) is None and str(opened) == str(result)
        if name == "recourse":
            assert_same_frame(opened[0].original, frame[:1])
        result.to_frame().to_parquet(io.BytesIO())
        result.to_frame("polars").write_parquet(io.BytesIO())
        explainer.save(folder / "explainer.pellucid")
        again = pellucid.load(folder / "explainer.pellucid", model).explain(frame[:4])
        assert first_difference(again, result, 1e-12) is None


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(max_examples=2, phases=[Phase.generate])
@given(data=st.data())
def test_results_and_explainers_open_equal(dtype, data, tmp_path_factory):
    check_every_method(dtype, data.draw(frames(dtype)), tmp_path_factory.mktemp("results"))


@pytest.mark.parametrize("dtype", LONG_INTEGERS, ids=str)
def test_integers_that_floats_would_merge_are_refused_only_by_the_methods_that_compute_in_floats(dtype, tmp_path):
    frame = frame_of(dtype, [2**62 + 1, 2**62 + 2, 0])
    assert refusal("recourse", dtype, frame)
    check_every_method(dtype, frame, tmp_path)


def test_long_columns_of_numbers_open_equal(tmp_path):
    frame = pd.DataFrame({"a": np.arange(300, dtype="int32"), "b": np.where(np.arange(300) % 2, np.nan, 0.1)})
    for rows in (frame.assign(c=pd.Categorical(frame["a"])), pl.DataFrame(frame.to_dict("list"))):
        assert_same_frame(through_file(rows, tmp_path), rows)


def test_a_dtype_that_could_not_be_opened_is_not_saved(tmp_path):
    frame = pd.DataFrame({"c": arrow(pa.uuid())([b"0123456789abcdef"])})
    with pytest.raises(pellucid.FileError, match="'c' has the dtype"):
        through_file(frame, tmp_path)


@pytest.mark.parametrize("origin", [2**62, -(2**62), 2**63 + 5])
@pytest.mark.parametrize("library", [pd, pl])
def test_integers_past_the_precision_of_floats_stay_apart(origin, library):
    frame = library.DataFrame({"id": np.array([origin + step for step in range(40)])})
    model = pellucid.adapt(lambda rows: rows["id"].to_numpy() > origin + 20, returns="labels")
    explainer = method("recourse", model, stability=0).fit(frame)
    result = explainer.explain(frame[3:4])
    assert (result[0].changes[0][0].old, result[0].changes[0][0].new) == (origin + 3, origin + 21)
    assert result[0].instances["id"][0] == result.to_frame()["to"][0] == origin + 21
    assert explainer.explain(frame[3:4], ranges={"id": (origin + 25, None)})[0].instances["id"][0] == origin + 25
    anchor = method("anchor-tabular", model).fit(frame).explain(frame[30:31])[0]
    assert anchor.holds and anchor.covers(frame)[30] and not anchor.covers(frame)[:21].any()
    effect = method("ale", model).explain(frame)["id"]
    assert effect.grid[0] == origin and np.ptp(effect.values) == 1


def test_integers_too_far_apart_to_count_from_one_origin():
    ids = np.random.default_rng(0).integers(0, 2**63, 200)
    frame = pd.DataFrame({"id": ids})
    model = pellucid.adapt(lambda rows: rows["id"] > 2**62, returns="labels")
    for row, old in zip(method("recourse", model).fit(frame).explain(frame[:5]), ids, strict=False):
        assert (row.changes[0][0].old, row.changes[0][0].new) == (old, row.instances["id"][0])
    with pytest.raises(pellucid.DataError, match="precision of a float"):
        method("recourse", model).fit(pd.DataFrame({"id": np.append(2**62 + np.arange(40), 0)}))


def test_changes_of_numbers_and_of_categories_share_a_parquet_file():
    frame = pd.DataFrame({"pay": np.arange(40), "job": ["cook", "clerk"] * 20})
    model = pellucid.adapt(lambda rows: (rows["pay"] > 20) & (rows["job"] == "clerk"), returns="labels")
    method("recourse", model, stability=0).fit(frame).explain(frame[:1]).to_frame().to_parquet(file := io.BytesIO())
    assert pd.read_parquet(file)["to"].tolist() == ["21", "clerk"]
