"""A time with a zone names the same instant in every result."""

import pandas as pd
import polars as pl
import pytest

import pellucid
from support.helpers import method

TIMES = pd.date_range("2024-03-01", periods=200, freq="h", tz="Asia/Tokyo", unit="us")
LATE = TIMES[100]
MODEL = pellucid.adapt(lambda frame: [time >= LATE for time in frame["at"]], returns="labels")

pytestmark = [
    pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame]),
    pytest.mark.filterwarnings("error:no explicit representation of timezones"),
]


def test_a_change_and_a_range(form, tmp_path):
    X = form(pd.DataFrame({"at": TIMES}))
    explainer = method("recourse", MODEL, stability=0).fit(X)
    explainer.explain(X[90:91]).save(tmp_path / "r")
    (change,) = pellucid.load(tmp_path / "r")[0].changes[0]
    assert (change.old, change.new) == (TIMES[90], LATE) and str(change).endswith("2024-03-04 19:00:00+00:00")
    assert explainer.explain(X[90:91], ranges={"at": (TIMES[120], None)})[0].changes[0][0].new == TIMES[120]


def test_a_rule(form, tmp_path):
    X = form(pd.DataFrame({"at": TIMES}))
    method("anchor-tabular", MODEL).fit(X).explain(X[150:151]).save(tmp_path / "a")
    (anchor,) = pellucid.load(tmp_path / "a")
    assert anchor.holds and anchor.rule.endswith("+00:00")
    assert anchor.covers(X).tolist() == (anchor.conditions[0].low < TIMES).tolist()
