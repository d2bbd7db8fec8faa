"""No argument is taken for something else."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from tokenizers import Tokenizer, models, pre_tokenizers

from pellucid import Explainer, OptionError, adapt
from support.helpers import method
from support.networks import perceptron

X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd"))
Y = (X["a"] > 0) * 1
MODEL = LogisticRegression().fit(X, Y)


@pytest.mark.parametrize("name", ["ale", "partial-dependence", "pd-variance"])
def test_labels_are_no_features(name):
    explainer = method(name, MODEL)
    for rows, labels in (
        (X, Y),
        (X, Y.tolist()),
        (X, Y.to_numpy()),
        (X, Y.to_frame()),
        (X[:2], np.array([1, 0])),
        (X, X["a"]),
    ):
        with pytest.raises(OptionError, match="seems to hold labels"):
            explainer.explain(rows, labels)
    with pytest.raises(OptionError, match="not a dict"):
        explainer.explain(X, {"a": [0, 1]})
    for features in ([1, 0], X.columns[:2], np.int64(1)):
        assert len(explainer.explain(X[:2], features).to_frame())


def test_labels_are_no_baseline():
    explainer = method("integrated-gradients", adapt(perceptron(4, 2), returns="logits"))
    for labels in ([1], np.array([0, 1, 1, 0])):
        with pytest.raises(OptionError, match="seems to hold labels"):
            explainer.explain(X[: len(labels)], labels)
    for baseline in (np.zeros(4, int), X.mean(), X.iloc[0].round().astype(int) + 1):
        assert explainer.explain(X[:4], baseline).converged.all()


@pytest.mark.parametrize(
    "classes", [{1: "dog", 0: "cat", 2: "fox"}, {"2": "fox", "0": "cat", "1": "dog"}, {"fox": 2, "cat": 0, "dog": 1}]
)
def test_a_dict_of_classes_gives_its_names_in_order(classes):
    assert adapt(len, returns="logits", classes=classes).classes == ("cat", "dog", "fox")


def test_dicts_that_rename_repeat_or_say_nothing():
    named = LogisticRegression().fit(X, Y.map({0: "n", 1: "y"}))
    assert adapt(named, classes={"y": "yes", "n": "no"}).classes == ("no", "yes")
    names = ["crane", "fox", "crane", *map(str, range(1000))]
    assert adapt(len, returns="logits", classes=dict(enumerate(names))).classes[:3] == ("crane (0)", "fox", "crane (2)")
    with pytest.raises(OptionError, match=r"^.{0,60}'crane' more than once.{0,100}$"):
        adapt(len, returns="logits", classes=names)
    with pytest.raises(OptionError, match="positions 0 to 1"):
        adapt(len, returns="logits", classes={1: "a", 2: "b"})
    with pytest.raises(OptionError, match="not dicts"):
        method("recourse", MODEL, frozen={"a": False})


def tokenizer(**settings):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(["?", "_", "a", "good", "bad"])}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, unk_token="?", **settings)


def gpt(pad):
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(vocab_size=5, initializer_range=0.5, pad_token_id=pad, **sizes)
    return transformers.GPT2ForSequenceClassification(config)


def xlnet():
    config = transformers.XLNetConfig(vocab_size=5, d_model=8, n_layer=1, n_head=1, d_inner=8, initializer_range=0.5)
    return transformers.XLNetForSequenceClassification(config)


@pytest.mark.parametrize("settings", [{}, {"pad_token": "_"}, {"pad_token": "_", "padding_side": "left"}], ids=str)
@pytest.mark.parametrize("make", [lambda: gpt(1), lambda: gpt(None), xlnet], ids=["GPT-2", "as GPT-2 ships", "XLNet"])
def test_a_texts_answer_is_the_one_that_it_gets_alone(make, settings):
    model, reader, texts = make().eval(), tokenizer(**settings), ["a good a", "bad", "a bad a", "good bad"]
    adapter = adapt(model, tokenizer=reader, returns="logits")
    alone = torch.cat([model(**reader([text], return_tensors="pt")).logits for text in texts]).detach()
    assert_allclose(adapter.predict(texts), alone, atol=1e-5)
    explainer = method("similarity", adapter).fit(texts, [0, 1, 1, 0])
    assert_allclose(explainer.scores(texts)[1], explainer.scores(texts[1:2])[0], atol=1e-5)
    assert_allclose(explainer.scores(["bad"], [1])[0, 1], 1, atol=1e-5)


def test_numpy_integers_membership_and_rows_of_text():
    result = method("kernel-shap", MODEL).fit(X[:3]).explain(X[:3])
    assert "rows" in result.info and "coalitions" in result.info and "nothing" not in result.info
    assert dict(result.info)["rows"] == result.info.rows and result.info.get("nothing") is None
    assert len(result.plot(np.int64(1)).axes) == len(result.plot(1).axes)
    explainer = Explainer(MODEL)
    draws = [explainer.row_random(np.array(row, object)).random() for row in (["a", 1], ["a", 1], ["b", 1])]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize("name", ["ale", "partial-dependence", "pd-variance"])
def test_a_grids_category_must_be_one_that_the_model_or_the_rows_know(name):
    towns = pd.DataFrame({"town": ["Bern", "Oslo", "Rome"] * 10})
    explainer = method(name, make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(towns, Y))
    assert len(explainer.explain(towns[:2], grid={"town": ["Bern", "Rome"]}).to_frame())
    with pytest.raises(OptionError, match="Did you mean 'Rome'"):
        explainer.explain(towns[:2], grid={"town": ["Bern", "Rom"]})
