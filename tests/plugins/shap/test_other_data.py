"""Words, segments and variables as players, against brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import pellucid
from pellucid import NotFittedError, OptionError
from support.helpers import drawn_texts, method
from support.shapley import brute_force

rng = np.random.default_rng(0)
BOTH = pytest.mark.parametrize("name", ["shap", "kernel-shap"])
VOCABULARY = ["warm", "funny", "long", "dull", "film"]
MODEL = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression()).fit(
    ["warm funny film", "long dull film"], ["good", "bad"]
)


@BOTH
@given(words=st.lists(st.sampled_from(VOCABULARY), min_size=1, max_size=6))
def test_a_text_pipeline_takes_raw_strings(name, words):
    def value(members):
        return MODEL.predict_proba([" ".join(np.array(words)[kept]) for kept in members])[:, 1]

    result = method(name, MODEL).fit([""]).explain(pd.Series([" ".join(words)], ["r1"]), target="good")
    assert (result.names(0), result.index[0], result.info["exact"]) == (words, "r1", True)
    assert_allclose(result.values[0], brute_force(value, len(words))[0], atol=1e-12)


def test_sampled_words_have_intervals_that_hold():
    words = [f"w{number}" for number in range(12)]
    weights = rng.normal(size=12)

    def value(members):
        return np.tanh(members @ weights)

    def model(strings):
        return value(np.array([np.isin(words, text.split()) for text in strings]))

    truth = brute_force(value, 12)[0]
    results = [method("shap", model, budget=300, seed=seed).explain([" ".join(words)]) for seed in range(30)]
    assert 0.9 <= np.mean([np.abs(result.values[0] - truth) <= 1.96 * result.stderr[0] for result in results]) <= 0.99


@BOTH
@pytest.mark.parametrize("returns", ["labels", "probabilities"])
def test_a_planted_word_or_its_sentence_comes_first(name, returns):
    model = pellucid.adapt(lambda strings: np.array(["zebra" in text for text in strings], int), returns=returns)
    text = "Nothing to see here. " * 20 + "A zebra walks by! " + "Nothing to see here. " * 9
    by_word = method(name, model).explain([text])
    assert by_word.reasons(1)["reason"].tolist() == ["zebra"]
    by_sentence = method(name, model, budget=200).explain([text])
    assert by_sentence.reasons(1)["reason"].tolist() == ["A zebra walks by!"]
    assert "zebra" in drawn_texts(by_sentence.plot())
    assert_allclose(method(name, model).explain(["Nothing to see here."]).values, 0)


@BOTH
@pytest.mark.parametrize(("hide", "level"), [(0, 0), (None, 0.25)])
def test_segments_of_an_image(name, hide, level, tmp_path):
    quarters = np.kron([[0, 1], [2, 3]], np.ones((4, 4), int))
    image = rng.random((1, 8, 8))

    def model(images):
        return images[:, :4].mean(axis=(1, 2)) * images[:, :, :4].max(axis=(1, 2))

    explainer = method(name, model, players=lambda _: quarters, hide=hide).fit(np.full((2, 8, 8), 0.25))
    explainer.explain(image).save(tmp_path / "image.pellucid")
    result = pellucid.load(tmp_path / "image.pellucid")
    truth, _ = brute_force(lambda members: model(np.where(members[:, quarters], image, level)), 4)
    assert_allclose(result.values[0], truth, atol=1e-12)
    assert_allclose(result.pixel_values().sum(), truth.sum())
    assert result.to_frame()["feature"].tolist() == [f"segment {number}" for number in range(4)]


SEQUENCES = rng.normal(size=(40, 4, 3))
FORECASTER = pellucid.adapt(lambda x: x[:, -1, 1] * x[:, 0, 0] + x[:, -1, 1], feature_names=["rain", "heat", "wind"])


@BOTH
@pytest.mark.parametrize(
    ("players", "names"), [(None, ("rain", "heat", "wind")), ("steps", ("t-3", "t-2", "t-1", "t"))]
)
def test_variables_or_steps_of_sequences(name, players, names, tmp_path):
    def value(members):
        shown = members[:, None, :] if players is None else members[:, :, None]
        return [FORECASTER.predict(np.where(flags, SEQUENCES[0], SEQUENCES)).mean() for flags in shown]

    method(name, FORECASTER, players=players).fit(SEQUENCES).save(tmp_path / "shap.pellucid")
    result = pellucid.load(tmp_path / "shap.pellucid", FORECASTER).explain(SEQUENCES[:6])
    assert result.feature_names == names
    assert_allclose(result.values[0], brute_force(value, len(names))[0], atol=1e-12)
    assert set(names) <= set(drawn_texts(result.plot()))


def test_permutation_importance_shuffles_each_variable_whole():
    X = rng.normal(size=(3000, 4, 3))
    model = pellucid.adapt(lambda x: x[:, -1, 1] - x[:, 0, 1], feature_names=["rain", "heat", "wind"])
    result = method("permutation-importance", model).explain(X, model.predict(X)[:, 0])
    assert result.feature_names == ("rain", "heat", "wind")
    assert_allclose(result.values[:, 0], [0, 4, 0], rtol=0.1)


def test_what_does_not_suit_the_data_is_refused():
    with pytest.raises(NotFittedError, match="typical sequences"):
        method("shap", FORECASTER).explain(SEQUENCES)
    with pytest.raises(OptionError, match="'steps' does not suit texts"):
        method("shap", MODEL, players="steps").explain(["a film"])
    with pytest.raises(OptionError, match="hide is 'blur'"):
        method("shap", lambda x: x.sum(axis=(1, 2)), hide="fog").explain(rng.random((1, 8, 8)))
