"""What holds for every method on tables."""

import random
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from pellucid import DataError, Importance
from support.helpers import method

pytestmark = pytest.mark.parametrize("name", ["ale", "partial-dependence", "pd-variance", "permutation-importance"])

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"], index=rng.permutation(80))


def by_position(data):
    return np.asarray(data)[:, 0] ** 3 * np.asarray(data)[:, 1] + np.asarray(data)[:, 0]


Y = by_position(X)


def explain(explainer, data, y=Y):
    return explainer.explain(data, y) if explainer.name.startswith("permutation") else explainer.explain(data)


def numbers(result, feature):
    return result[feature] if isinstance(result, Importance) else result[feature].values


def test_columns_are_matched_to_those_of_fit_by_name(name):
    explainer = method(name, by_position).fit(X)
    swapped = explain(explainer, X[["b", "a"]])
    assert swapped.feature_names == ("b", "a")
    assert_allclose(numbers(swapped, "a"), numbers(explain(explainer, X), "a"))
    with pytest.raises(DataError, match="lacks the column 'b'"):
        explain(explainer, X[["a"]])


def test_the_input_and_the_global_random_state_are_untouched(name):
    def vandal(batch):
        answer = by_position(batch)
        batch[:] = 0
        return answer

    array, frame = X.to_numpy().copy(), X.copy()
    array.flags.writeable = False
    states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    assert_allclose(
        numbers(explain(method(name, vandal), array), "x0"), numbers(explain(method(name, vandal), frame), "a")
    )
    pd.testing.assert_frame_equal(frame, X)
    assert states == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_change_nothing(name, backend, monkeypatch):
    monkeypatch.setattr("pellucid_global.sweeps.by_model._MAX_ROWS", 100)

    def model(frame):
        return frame["a"] ** 3 * frame["b"]

    alone = explain(method(name, model, n_jobs=1), X)
    with joblib.parallel_config(backend=backend):
        together = explain(method(name, model, n_jobs=2), X)
    assert_array_equal(numbers(together, "a"), numbers(alone, "a"))
    assert together.info.rows == alone.info.rows


def test_one_explainer_serves_several_threads(name):
    explainer, parts = method(name, by_position), [slice(0, 40), slice(40, 80)] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda part: explain(explainer, X[part], Y[part]), parts))
    for part, result in zip(parts, results, strict=True):
        assert_array_equal(numbers(result, "a"), numbers(explain(explainer, X[part], Y[part]), "a"))


def test_a_pipeline_on_adult_is_explained_in_its_own_columns(name, real_data):
    frame = pd.read_csv(real_data("adult.csv.gz"), nrows=3000).astype({"education": "category"})
    data, y = frame.drop(columns=["income", "split"]), frame["income"]
    encoder = make_column_transformer(
        (OrdinalEncoder(), list(data.select_dtypes(exclude="number"))), remainder="passthrough"
    )
    model = make_pipeline(encoder, HistGradientBoostingClassifier(max_iter=20, random_state=0)).fit(data, y)
    result = explain(method(name, model), frame[:400], y[:400])
    assert result.feature_names == tuple(data.columns)

    def size(feature):
        return numbers(result, feature).max() if isinstance(result, Importance) else np.ptp(numbers(result, feature))

    assert size("capital-gain") > 5 * size("race")
