import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pellucid
from pellucid import OptionError
from support.helpers import drawn_texts, method

HOSTILE = r"<b>$\x$ & $"
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": np.r_[rng.normal(size=59), np.nan],
        "b": rng.normal(size=60),
        HOSTILE: rng.choice([HOSTILE, "_y"], 60),
        "day": pd.date_range("2020-01-01", periods=60),
        "same": 1,
    }
)
MODEL = pellucid.adapt(
    lambda f: np.c_[f["a"].fillna(3), f["b"] * (f[HOSTILE] == "_y"), 0 * f["b"]],
    returns="logits",
    classes=[HOSTILE, "_two", "three"],
)
FEATURES = [*X.columns, ("a", "b"), ("b", "day"), ("b", HOSTILE), ("same", "b")]


@pytest.fixture(scope="module", params=["ale", "partial-dependence", "pd-variance"])
def result(request):
    return method(request.param, MODEL).explain(X, FEATURES)


def test_users_text_stays_text(result):
    assert HOSTILE in str(result)
    page = result._repr_html_()
    assert HOSTILE not in page and "&lt;b&gt;" in page
    texts = drawn_texts(result.plot())
    assert HOSTILE.replace("$", r"\$") in texts and "_two" in texts


def test_the_frame_holds_every_value(result):
    frame = result.to_frame()
    ours = frame[(frame["feature"] == "b") & (frame["output"] == "_two")]
    if isinstance(result, pellucid.Effects):
        ours = ours[ours["feature_2"].isna()]
        assert_allclose(ours["grid"].astype(float), result["b"].grid)
        assert_allclose(ours["value"], result["b"].values[:, 1])
    else:
        assert_allclose(ours["value"], result["b"][1])


def test_a_frame_names_its_missing_library(result, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(pellucid.MissingPackageError, match="pip install polars"):
        result.to_frame("polars")


def test_effects_are_found_by_name_position_or_either_order():
    result = method("partial-dependence", MODEL).explain(X, ["b", ("a", "b")])
    assert result[1] is result["b"]
    assert_array_equal(result["b", "a"].values, result["a", "b"].values.swapaxes(0, 1))
    with pytest.raises(OptionError, match="no effect of 'a'"):
        result["a"]
    with pytest.raises(OptionError, match="no output 'four'"):
        result.plot(outputs=["four"])


def test_curves_are_drawn_where_they_belong():
    dependence = method("partial-dependence", MODEL).explain(X, ["b"])
    lines = dependence.plot(outputs=["_two"], individual=[7], centre=True).axes[0].lines
    single, mean = dependence["b"].individual[7, :, 1], dependence["b"].values[:, 1]
    drawn = [line.get_ydata() for line in lines if len(line.get_ydata()) == len(mean)]
    assert_allclose(drawn, [single - single[0], mean - mean[0]])

    ale = method("ale", MODEL).explain(X, ["b"])
    line = ale.plot(outputs=["_two"], offset=True).axes[0].lines[0]
    assert_allclose(line.get_ydata(), ale["b"].values[:, 1] + MODEL.probabilities(X)[:, 1].mean())


def test_bars_are_ranked_and_cut():
    result = method("pd-variance", lambda x: x @ [1, 3, 2]).explain(rng.normal(size=(200, 3)))
    assert [label.get_text() for label in result.plot(top=2).axes[0].get_yticklabels()] == ["x1", "x2"]
