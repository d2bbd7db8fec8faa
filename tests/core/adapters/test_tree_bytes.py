import json

import numpy as np
import pandas as pd
import xgboost
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from pellucid.adapters.xgboost import ubjson
from pellucid.toolkit import transpose_bits


def assert_same(binary, text):
    if isinstance(text, dict):
        assert binary.keys() == text.keys()
        for name in text:
            assert_same(binary[name], text[name])
    elif isinstance(binary, list):
        for part, other in zip(binary, text, strict=True):
            assert_same(part, other)
    elif isinstance(text, str):
        assert binary == text
    else:
        assert_allclose(binary, text, rtol=1e-6, atol=1e-37)


def test_a_boosters_binary_form_reads_as_its_text_form():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"größe": rng.normal(size=200), "town": pd.Categorical(rng.choice(["Ulm", "Bonn", "Hof"], 200))})
    y = X["größe"] + (X["town"] == "Ulm")
    booster = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True).fit(X, y).get_booster()
    assert_same(ubjson.loads(bytes(booster.save_raw("ubj"))), json.loads(booster.save_raw("json")))


@given(arrays(np.uint64, st.tuples(st.just(16), st.integers(1, 9))))
def test_planes_of_bits_become_numbers_and_back(planes):
    bits = np.unpackbits(planes.view(np.uint8), axis=1, bitorder="little")
    turned = planes.copy()
    transpose_bits(turned, planes.shape[1])
    assert_array_equal(turned.view(np.uint16).T.ravel(), 2 ** np.arange(16) @ bits)
    transpose_bits(turned, planes.shape[1])
    assert_array_equal(turned, planes)
