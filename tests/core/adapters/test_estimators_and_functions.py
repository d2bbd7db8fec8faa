import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from pellucid import DataError, ModelError, OptionError, adapt
from support.helpers import Spy

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b b", "c"])
y = np.where(X["a"] + 0.3 * X["b b"] > 0, "yes", "no")


def test_a_search_over_a_pipeline_keeps_its_columns_and_labels():
    frame = X.assign(town=rng.choice(["x", "y"], 120))
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    search = GridSearchCV(make_pipeline(encoder, LogisticRegression()), {"logisticregression__C": [1, 9]}, cv=2)
    adapter = adapt(search.fit(frame, y))
    shuffled = frame[["town", "c", "b b", "a"]].assign(extra=1)
    assert adapter.classes == ("no", "yes")
    assert_allclose(adapter.probabilities(shuffled), search.predict_proba(frame))
    assert_array_equal(adapter.labels(shuffled), search.predict(frame))


def test_labels_follow_a_tuned_threshold():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(X, y)
    assert (model.predict(X) != model.classes_[model.predict_proba(X).argmax(axis=1)]).any()
    assert_array_equal(adapt(model).labels(X), model.predict(X))


def test_a_classifier_without_probabilities_gives_its_scores():
    model = LinearSVC().fit(X, y)
    assert_allclose(adapt(model).outputs(X)[:, 0], model.decision_function(X))
    with pytest.raises(OptionError, match="can return 'scores', 'labels'"):
        adapt(model, returns="probabilities")


def test_a_clusterer_returns_labels():
    model = KMeans(3, random_state=0).fit(X)
    assert_array_equal(adapt(model).predict(X), model.predict(X))


def test_classes_may_be_renamed_but_not_swapped():
    model = LogisticRegression().fit(X, y)
    assert_array_equal(adapt(model, classes=["bad", "good"]).labels(X) == "good", model.predict(X) == "yes")
    with pytest.raises(OptionError, match="in that order"):
        adapt(model, classes=["yes", "no"])


@pytest.mark.parametrize(
    "model",
    [RandomForestClassifier(), make_pipeline(StandardScaler(), LinearRegression()), GridSearchCV(LinearSVC(), {})],
)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(ModelError, match="not fitted"):
        adapt(model)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (object(), "No adapter knows"),
        (LinearRegression, "is a class"),
        (StandardScaler().fit(X), "no predict"),
        (RandomForestClassifier(2).fit(X, np.c_[y, y]), "several targets"),
    ],
)
def test_what_is_no_usable_model_is_refused(model, cause):
    with pytest.raises(ModelError, match=cause):
        adapt(model)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (X[["a", "c"]], "lacks the column 'b b'"),
        (pl.from_pandas(X[["a", "c"]]), "lacks the column 'b b'"),
        (X[["a", "a", "b b", "c"]], "more than one column named 'a'"),
        (X.to_numpy()[:, :2], "takes 3 columns"),
        (X[:0], "empty"),
    ],
)
def test_data_that_does_not_match_is_refused(data, cause):
    with pytest.raises(DataError, match=cause):
        adapt(LogisticRegression().fit(X, y)).predict(data)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda x: np.full(len(x), np.nan), {}, "NaN"),
        (lambda x: np.zeros(3), {}, r"shape \(3,\) for 120 rows"),
        (lambda x: np.zeros((len(x), 2, 2)), {}, r"shape \(120, 2, 2\)"),
        (lambda x: None, {}, "must return one array"),
        (lambda x: y, {}, "returns='labels'"),
        (lambda x: x, {"returns": "probabilities"}, "returns='logits'"),
        (lambda x: np.full((len(x), 2), 0.9), {"returns": "probabilities"}, "add up to 1"),
        (lambda x: x, {"returns": "logits", "classes": ["a", "b"]}, "3 logits a row, but there are 2 classes"),
        (lambda x: x, {"returns": "labels"}, "labels have shape"),
        (lambda x: y, {"returns": "labels", "classes": ["no", "maybe"]}, "'yes', which is not among"),
        (lambda x: 1 / 0, {}, "ZeroDivisionError"),
    ],
)
def test_unusable_answers_are_refused(function, options, cause):
    with pytest.raises(ModelError, match=cause):
        adapt(function, **options).predict(X)


@pytest.mark.parametrize(
    "options",
    [{"returns": "proba"}, {"batch_size": 0}, {"classes": [0, 1]}, {"returns": "logits", "classes": "ab"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError):
        adapt(sum, **options)


def test_logits_become_probabilities_and_two_classes_have_one_output():
    x = X.to_numpy()
    assert_allclose(adapt(lambda b: b, returns="logits").outputs(x), softmax(x, axis=1))
    single = adapt(lambda b: b[:, 0], returns="logits", classes=[7, "x"])
    assert_allclose(single.outputs(x), expit(x[:, :1]))
    assert single.name_outputs(1) == ("x",)
    assert single.labels(x).tolist() == ["x" if value > 0 else 7 for value in x[:, 0]]


def test_the_batch_size_is_a_hard_bound():
    spy = Spy(lambda batch: batch["a"])
    assert_array_equal(adapt(spy, batch_size=50).predict(X)[:, 0], X["a"])
    assert [len(batch) for batch in spy.batches] == [50, 50, 20]


def test_a_target_is_a_label_and_never_a_position():
    adapter = adapt(sum, returns="logits", classes=[5, 1, 0])
    assert adapter.class_positions(0, 3, 2).tolist() == [2, 2]
    assert adapter.class_positions([1, 5], 3, 2).tolist() == [1, 0]
    with pytest.raises(OptionError, match="2 is not a class"):
        adapter.class_positions(2, 3, 2)
