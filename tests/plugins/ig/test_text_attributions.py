import keras
import numpy as np
import pytest
import torch
import transformers
from captum.attr import LayerIntegratedGradients
from numpy.testing import assert_allclose
from torch import nn

import pellucid
from pellucid import DataError, adapt
from support.helpers import drawn_texts, method
from support.networks import Function, text_classifier

MODEL, TOKENIZER = text_classifier()
ADAPTER = adapt(MODEL.eval(), returns="logits", tokenizer=TOKENIZER)
TEXTS = ["A  good film, unlikely!", "bad <b>", ""]


def ig(model, **options):
    return method("integrated-gradients", model, **options)


def test_a_word_gets_the_sum_of_its_tokens_as_captum_finds_them():
    result = ig(ADAPTER, steps=30).explain(TEXTS, target=1)
    assert [result.names(row) for row in range(3)] == [
        ["A", "good", "film", ",", "unlikely", "!"],
        ["bad", "<", "b", ">"],
        [],
    ]
    ids = TOKENIZER(TEXTS[:1], return_tensors="pt")["input_ids"]
    blank = torch.where((ids == 2) | (ids == 3), ids, 0)
    peer = LayerIntegratedGradients(lambda x: MODEL(x).logits, MODEL.get_input_embeddings())
    tokens = peer.attribute(ids, blank, target=1, n_steps=30)[0].sum(1).numpy()
    assert_allclose(result.values[0, :, 0], np.add.reduceat(tokens[1:-1], [0, 1, 2, 3, 4, 7]), atol=1e-5)
    assert_allclose(result.base_values[0], MODEL(blank).logits[0, 1].item(), atol=1e-5)
    assert not result.values[1, 4:].any() and not result.values[2].any()


def test_a_pipeline_is_enough_and_its_text_stays_text(tmp_path):
    pipeline = transformers.pipeline("text-classification", model=MODEL, tokenizer=TOKENIZER, device="cpu")
    ig(pipeline).explain([*TEXTS, r"$\x$"], baseline="[MASK]").save(tmp_path / "result.pellucid")
    result = pellucid.load(tmp_path / "result.pellucid")
    assert result.targets[:3].tolist() == [answer["label"] for answer in pipeline(TEXTS)] and result.converged.all()
    assert (np.abs(result.residual[:, 0]) <= 0.005 * np.abs(result.values).sum(axis=(1, 2)) + 1e-5).all()
    assert "<b>" not in result._repr_html_() and "&lt;" in result._repr_html_()
    assert "unlikely" in drawn_texts(result.plot()) and "unlikely" in drawn_texts(result.plot(kind="bars"))
    assert result.to_frame()["feature"].tolist()[:7] == [*result.names(0), "bad"]


def test_a_tokenizers_mask_is_the_same_all_along_the_path():
    encoded, masks = TOKENIZER(TEXTS[:2], padding=True, return_tensors="pt"), set()
    with MODEL.register_forward_pre_hook(
        lambda _, a, k: masks.update(map(tuple, k["attention_mask"].tolist())), with_kwargs=True
    ):
        result = ig(adapt(MODEL, returns="logits"), layer="bert.embeddings").explain(encoded, target=0)
    assert masks == set(map(tuple, encoded["attention_mask"].tolist()))
    ends = [
        MODEL(**{**encoded, "input_ids": ids}).logits[:, 0].detach()
        for ids in (encoded["input_ids"], 0 * encoded["input_ids"])
    ]
    assert_allclose(result.values.sum(axis=(1, 2, 3)) + result.residual[:, 0], ends[0] - ends[1], atol=1e-5)
    assert result.converged.all()


def test_a_keras_embedding_inside_a_nested_model_that_takes_strings():
    inner = keras.Sequential(
        [keras.layers.Embedding(4, 1, mask_zero=True, name="words"), keras.layers.GlobalAveragePooling1D()],
        name="inner",
    )
    words = keras.layers.TextVectorization(vocabulary=["good", "bad"], output_sequence_length=3)
    model = keras.Sequential([keras.Input((), dtype="string"), words, inner])
    inner.set_weights([np.array([[0], [0], [4], [-2]])])
    explainer = ig(model, layer=inner.layers[0])
    assert explainer.layer == "inner/words"
    assert_allclose(explainer.explain(["good bad"]).values.ravel(), [2, -1], atol=1e-6)
    assert "call" not in vars(inner.layers[0]) or inner.layers[0].call.__self__ is inner.layers[0]


@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_tokens_are_followed_through_an_embedding_that_runs_twice(framework):
    if framework == "torch":
        model = Function(lambda a, b: model.words(a).sum((1, 2)) + model.words(b).sum((1, 2)))
        model.words = nn.Embedding(3, 2)
    else:
        inputs, words = [keras.Input((4,)), keras.Input((6,))], keras.layers.Embedding(3, 2, name="words")
        model = keras.Model(inputs, sum(keras.ops.sum(words(x), axis=(1, 2)) for x in inputs))
    tokens = np.ones((2, 4), int), np.ones((2, 6), int)
    for layer in (None, "words"):
        result = ig(model, layer=layer).explain(tokens)
        assert result.shapes == {0: (4,), 1: (6,)}
        assert_allclose(result.values[..., 0], np.tile((result.predictions - result.base_values) / 10, 10), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "texts", "cause"),
    [
        (ADAPTER, ["a " * 20], "22 tokens.*at most 16"),
        (ADAPTER, "good", "list of texts"),
        (ADAPTER, ["a", None], "Text 1"),
        (MODEL, ["a"], "tokenizer="),
    ],
)
def test_unusable_texts_are_refused(model, texts, cause):
    with pytest.raises(DataError, match=cause):
        ig(model).explain(texts)
