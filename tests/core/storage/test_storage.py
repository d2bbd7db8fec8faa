import datetime
import decimal
import io
import json
import zipfile
import zoneinfo

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_equal

import pellucid
from pellucid import FileError, OptionError
from pellucid.storage import archive
from pellucid.toolkit import first_difference
from pellucid_global import Metric
from support.helpers import ROOT, method, python

X = pd.DataFrame({"a": [1, 2, 3, 4], "town": ["x", None, "y", "x"], "day": pd.date_range("2020-01-01", periods=4)})


def model(frame):
    return frame["a"] * (1 + (frame["town"] == "x"))


def plain(value):
    """A record as nested lists and dicts, with each array's dtype."""
    if attrs.has(type(value)):
        return plain(attrs.asdict(value, recurse=False))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [type(value).__name__, *map(plain, value)]
    return [value.dtype.str, value.shape, value] if isinstance(value, np.ndarray) else value


@pytest.fixture
def saved(tmp_path):
    result = method("partial-dependence", model).explain(X, ["a", "day", ("a", "town")])
    result.save(tmp_path / "why.pellucid")
    return result, tmp_path / "why.pellucid"


def rewrite(path, change):
    with zipfile.ZipFile(path) as old:
        entries = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in (entries | change(entries)).items():
            new.writestr(name, content)


def test_a_result_comes_back_whole_from_a_file_and_from_json(saved):
    result, path = saved
    assert_equal(plain(pellucid.load(path)), plain(result))
    assert_equal(plain(pellucid.from_json(result.to_json())), plain(result))


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.binary(),
    st.dates(),
    st.datetimes(),
    st.timedeltas(),
)
numeric = arrays.arrays(
    st.sampled_from(["f2", "f8", "i1", "u8", "?", "M8[ns]", "m8[D]"]), arrays.array_shapes(min_side=0)
)


@given(
    st.recursive(
        scalars | numeric,
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner),
        max_leaves=8,
    )
)
def test_any_plain_value_survives(value):
    assert_equal(plain(archive.from_json(archive.to_json("test", value))[1]), plain(value))


def test_objects_that_look_like_structure_stay_data():
    value = {"array": np.array([{"record": 1}, decimal.Decimal("1.10"), datetime.time(1, 2)], object)}
    assert_equal(archive.from_json(archive.to_json("test", value))[1], value)


WITHOUT_GLOBAL = """
    import sys, pellucid
    installed = pellucid.discovery.plugins()
    installed.manager.unregister(name="global")
    installed.result_paths = {key: path for key, path in installed.result_paths.items() if key[0] != "global"}
    for path in sys.argv[1:]:
        try:
            print(type(pellucid.load(path)).__name__)
        except pellucid.FileError as error:
            print(error)
"""


def test_a_shared_result_opens_without_its_plugin_and_a_plugins_own_names_it(saved):
    old = ROOT / "tests" / "integration" / "saved" / "format-1"
    shared, own, own_of_then = python(
        WITHOUT_GLOBAL, old / "permutation-importance.pellucid", saved[1], old / "ale.pellucid"
    ).splitlines()
    assert shared == "Importance"
    assert "of the plugin 'global', which is not installed" in own
    assert "among 'pellucid-global'" in own_of_then


def test_an_explainer_is_saved_without_its_model_and_asks_for_its_code(tmp_path):
    metric = Metric(lambda y, p: np.abs(y - p).max(), higher_is_better=False)
    explainer = method("permutation-importance", lambda frame: model(frame), metrics=metric, repeats=3, seed=4).fit(X)
    explainer.save(path := tmp_path / "explainer.pellucid")
    with pytest.raises(OptionError, match="without its model"):
        pellucid.load(path)
    with pytest.raises(OptionError, match="'metrics'"):
        pellucid.load(path, model)
    loaded = pellucid.load(path, model, metrics=metric)
    assert first_difference(loaded.state, explainer.state) is None
    assert_allclose(loaded.explain(X, model(X)).values, explainer.explain(X, model(X)).values)


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.99])
def test_a_truncated_file_is_refused(saved, share):
    path = saved[1]
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(FileError, match="truncated"):
        pellucid.load(path)


def test_a_changed_byte_is_noticed(saved):
    result, path = saved
    path.write_bytes(path.read_bytes().replace(result["a"].values.tobytes(), np.zeros(4).tobytes()))
    with pytest.raises(FileError, match="damaged"):
        pellucid.load(path)


def test_foreign_and_absent_files_are_refused(tmp_path):
    np.savez(tmp_path / "other.npz", a=1)
    with pytest.raises(FileError, match="not a Pellucid file"):
        pellucid.load(tmp_path / "other.npz")
    with pytest.raises(FileError, match="No such file"):
        pellucid.load(tmp_path / "absent")
    with pytest.raises(FileError, match="not a whole result"):
        pellucid.from_json("[1]")


def test_a_newer_format_is_refused(saved):
    rewrite(
        saved[1], lambda old: {"manifest.json": json.dumps(json.loads(old["manifest.json"]) | {"pellucid_format": 99})}
    )
    with pytest.raises(FileError, match=r"newer format 99.*Upgrade"):
        pellucid.load(saved[1])


def test_a_file_that_unpacks_past_the_limit_is_refused(saved):
    rewrite(saved[1], lambda old: {"arrays/0.npy": bytes(10**7)})
    with pytest.raises(FileError, match="past the limit of 1,000,000"):
        pellucid.load(saved[1], max_bytes=10**6)


@pytest.mark.parametrize(("descr", "shape"), [("<f8", (10**12,)), ("|O", (1,))])
def test_an_array_that_lies_or_holds_a_pickle_is_refused(saved, descr, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_2_0(header, {"descr": descr, "fortran_order": False, "shape": shape})
    rewrite(saved[1], lambda old: {"arrays/0.npy": header.getvalue() + bytes(8)})
    with pytest.raises(FileError, match="damaged"):
        pellucid.load(saved[1])


@pytest.mark.parametrize(("failure", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError("full"), FileError)])
def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch, failure, raised):
    result, path = saved
    before = path.read_bytes()

    def fail(*arguments, **keywords):
        raise failure

    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(raised):
        result.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_over_a_private_file_keeps_it_private(saved):
    result, path = saved
    path.chmod(0o600)
    result.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_nanoseconds_survive_an_offset_with_seconds():
    moment = pd.Timestamp("1896-12-06 00:03:10.786306048", tz="UTC").tz_convert(zoneinfo.ZoneInfo("Europe/Paris"))
    assert archive.from_json(archive.to_json("date", moment))[1] == moment
