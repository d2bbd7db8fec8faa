"""The pipelines of transformers, against their own answers."""

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image
from scipy import special
from tokenizers import Tokenizer, models, pre_tokenizers

import pellucid
from pellucid import DataError, ModelError, registry
from support.helpers import drawn_texts, method
from support.networks import WORDS, text_classifier

rng = np.random.default_rng(0)
EXPLAINERS = ["shap", "kernel-shap", "integrated-gradients"]


def text_pipeline(**settings):
    model, tokenizer = text_classifier()
    return transformers.pipeline("text-classification", model.eval(), tokenizer=tokenizer, top_k=None, **settings)


def image_pipeline():
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], num_labels=3)
    config.id2label = {0: "crane", 1: "duck", 2: "crane"}
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    model = transformers.ResNetForImageClassification(config).eval()
    return transformers.pipeline("image-classification", model, image_processor=processor)


def score_of(answers, label):
    return next(answer["score"] for answer in answers if answer["label"] == label)


def probabilities(name, pipeline, X, **arguments):
    options = {} if name == "kernel-shap" else {"space": "probability"}
    return method(name, pipeline, **options).explain(X, **arguments)


@pytest.mark.parametrize("name", EXPLAINERS)
def test_photos_as_paths_or_images_get_the_pipelines_own_answer(name, tmp_path):
    pipeline = image_pipeline()
    photo = Image.fromarray(rng.integers(256, size=(50, 70, 3), dtype=np.uint8))
    photo.save(tmp_path / "photo.png")
    result = probabilities(name, pipeline, [photo, tmp_path / "photo.png", str(tmp_path / "photo.png")], target="duck")
    assert_allclose(result.predictions, score_of(pipeline(photo), "duck"), rtol=1e-4)
    assert_allclose(result.data[2], pipeline.image_processor(photo)["pixel_values"][0], atol=1e-6)
    assert result.pixel_values().shape == (3, 32, 32)
    assert any("duck" in text for text in drawn_texts(result.plot()))


def test_an_image_pipeline_is_a_classifier_for_every_method(tmp_path):
    pipeline = image_pipeline()
    photo = Image.fromarray(rng.integers(256, size=(40, 40, 3), dtype=np.uint8))
    assert pellucid.adapt(pipeline).classes == ("crane (0)", "duck", "crane (2)")
    assert {"grad-cam", "anchor-image", "dive"} <= {entry.name for entry in registry.list(pipeline) if not entry.reason}
    (label,) = pellucid.adapt(pipeline).labels([photo])
    assert label.startswith(pipeline(photo)[0]["label"])
    assert method("anchor-image", pipeline).explain([photo])[0].prediction == label
    assert method("grad-cam", pipeline).explain(photo).targets[0] == label
    assert method("similarity", pipeline).fit([photo] * 2, ["duck"] * 2).explain([photo]).query_predictions[0] == label
    (tmp_path / "broken.jpg").write_text("no picture")
    for path in ("broken.jpg", "absent.jpg"):
        with pytest.raises(DataError, match=f"{path} cannot be read"):
            method("grad-cam", pipeline).explain([photo, tmp_path / path])


@pytest.mark.parametrize("name", EXPLAINERS)
def test_a_pair_in_any_form(name):
    pipeline = text_pipeline()
    pair = {"text": "good film", "text_pair": "unlikely !"}
    for X in ([pair], pair, [("good film", "unlikely !")], (["good film"], ["unlikely !"])):
        result = probabilities(name, pipeline, X, target="LABEL_1")
        assert_allclose(result.predictions, score_of(pipeline([pair])[0], "LABEL_1"), rtol=1e-4)
        assert result.names(0) == ["good", "film", "unlikely", "!"]
    assert list(result.to_shap().data[0]) == ["good ", "film ", "unlikely ", "!"]


@pytest.mark.parametrize("name", EXPLAINERS)
def test_the_pipelines_truncation_is_kept(name):
    pipeline = text_pipeline(truncation=True, max_length=6)
    long = "a good film ! " + "bad " * 30
    result = probabilities(name, pipeline, ["film", long], target="LABEL_0")
    assert_allclose(result.predictions[1], score_of(pipeline([long])[0], "LABEL_0"), rtol=1e-4)
    assert result.names(1) == ["a", "good", "film", "!"]


@pytest.mark.parametrize("name", [*EXPLAINERS, "anchor-text"])
def test_a_text_that_is_too_long_costs_the_others_nothing(name, tmp_path):
    explainer = method(name, text_pipeline())
    with pytest.warns(UserWarning, match="Text 0 has 32 tokens"):
        result = explainer.explain(["bad " * 30, "a good film"])
    result.save(tmp_path / "texts.pellucid")
    gap, explained = pellucid.load(tmp_path / "texts.pellucid").to_records()
    assert explained | {"id": 0} == explainer.explain(["a good film"]).to_records()[0]
    assert gap["prediction"] is None
    assert "Shorten it" in str(result)
    assert drawn_texts(result.plot())
    with pytest.raises(DataError, match="Text 0 has 32 tokens"):
        explainer.explain(["bad " * 30])


@pytest.mark.parametrize("name", EXPLAINERS)
def test_of_many_labels_the_likeliest_is_explained(name):
    pipeline = text_pipeline(function_to_apply="sigmoid")
    result = method(name, pipeline).explain(["a good film"])
    best = pipeline(["a good film"])[0][0]
    assert (result.targets[0], result.space) == (best["label"], "logit")
    assert_allclose(special.expit(result.predictions), best["score"], rtol=1e-4)


@pytest.mark.parametrize("name", EXPLAINERS)
def test_one_words_label(name):
    classifier, tokenizer = text_classifier()
    model = transformers.BertForTokenClassification(classifier.config).eval()
    pipeline = transformers.pipeline("token-classification", model, tokenizer=tokenizer)
    text = "a unlikely film"
    for word, token in (("film", 4), (2, 1)):
        result = probabilities(name, pipeline, [{"text": text, "word": word}])
        expected = pipeline(text)[token]
        assert result.targets[0] == expected["entity"]
        assert_allclose(result.predictions, expected["score"], rtol=1e-4)
    assert result.names(0) == text.split()
    assert "'unlikely'" in result.caption(0, 0)
    with pytest.raises(DataError, match="no word 'good'"):
        method(name, pipeline).explain([{"text": text, "word": "good"}])


@pytest.mark.parametrize("name", EXPLAINERS)
def test_a_prompts_words_explain_the_log_probability_of_its_continuation(name):
    splitter = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    splitter.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, eos_token="[SEP]", unk_token="[UNK]")
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 16, "initializer_range": 0.5}
    config = transformers.GPT2Config(vocab_size=len(WORDS), bos_token_id=3, eos_token_id=3, **sizes)
    model = transformers.GPT2LMHeadModel(config).eval()
    pipeline = transformers.pipeline("text-generation", model, tokenizer=tokenizer, max_new_tokens=1)
    result = method(name, pipeline).explain([{"text": "a good", "continuation": " film !"}, "a bad"])
    with torch.no_grad():
        given = model(torch.tensor([[5, 6, 8, 12]])).logits[0].log_softmax(dim=1)
        likeliest = model(torch.tensor([[5, 7]])).logits[0, -1].log_softmax(dim=0).max()
    assert_allclose(result.predictions[:, 0], [given[1, 8] + given[2, 12], likeliest], rtol=1e-4)
    assert_allclose(result.residual, 0, atol=0.02)
    assert (result.names(0), result.space) == (["a", "good"], "log-probability")


@pytest.mark.parametrize("name", EXPLAINERS)
def test_a_pipelines_prefix_is_read_but_gets_no_credit(name):
    _, tokenizer = text_classifier()
    config = transformers.GPT2Config(vocab_size=len(WORDS), n_embd=8, n_layer=1, n_head=2, initializer_range=0.5)
    model = transformers.GPT2LMHeadModel(config).eval()
    settings = {"tokenizer": tokenizer, "add_special_tokens": False}
    pipeline = transformers.pipeline("text-generation", model, prefix="a bad ", **settings)
    result = method(name, pipeline).explain([{"text": "good film", "continuation": " !"}])
    with torch.no_grad():
        expected = model(torch.tensor([[5, 7, 6, 8]])).logits[0, -1].log_softmax(dim=0)[12]
    assert result.names(0) == ["good", "film"]
    assert_allclose(result.predictions, expected, rtol=1e-4)
    assert_allclose(result.residual, 0, atol=0.02)


@pytest.mark.parametrize("name", EXPLAINERS)
def test_a_pipelines_padding_on_the_left_moves_the_words(name):
    pipeline = text_pipeline(padding="max_length", max_length=9)
    pipeline.tokenizer.padding_side = "left"
    result = probabilities(name, pipeline, ["a good film"], target="LABEL_0")
    assert_allclose(result.predictions, score_of(pipeline(["a good film"])[0], "LABEL_0"), rtol=1e-4)
    assert result.names(0) == ["a", "good", "film"]


@pytest.mark.parametrize("name", EXPLAINERS)
def test_padding_that_a_pipeline_does_not_mask_is_read(name):
    pipeline = text_pipeline(padding="max_length", max_length=9, return_attention_mask=False)
    result = probabilities(name, pipeline, ["a good film"], target="LABEL_0")
    assert_allclose(result.predictions, score_of(pipeline(["a good film"])[0], "LABEL_0"), rtol=1e-4)
    assert result.names(0) == ["a", "good", "film"]


@pytest.mark.parametrize("strategy", ["average", "max"])
def test_a_words_label_over_its_tokens_has_gradients(strategy):
    classifier, tokenizer = text_classifier()
    model = transformers.BertForTokenClassification(classifier.config).eval()
    model.config.id2label = {number: f"B-{number}" for number in range(model.config.num_labels)}
    pipeline = transformers.pipeline("token-classification", model, tokenizer=tokenizer, aggregation_strategy=strategy)
    result = probabilities("integrated-gradients", pipeline, [{"text": "a unlikely film", "word": "unlikely"}])
    assert_allclose(result.predictions, pipeline("a unlikely film")[1]["score"], rtol=1e-4)
    assert result.values.any()


def test_another_pipeline_is_refused_by_name():
    classifier, tokenizer = text_classifier()
    pipeline = transformers.pipeline("fill-mask", transformers.BertForMaskedLM(classifier.config), tokenizer=tokenizer)
    with pytest.raises(ModelError, match="FillMaskPipeline is not supported"):
        pellucid.adapt(pipeline)


def test_a_photo_is_drawn_in_its_own_colours():
    foggy = Image.fromarray(rng.integers(170, 200, size=(32, 32, 3), dtype=np.uint8))
    pipeline = image_pipeline()
    pipeline.image_processor.image_mean, pipeline.image_processor.image_std = (
        [0.485, 0.456, 0.406],
        [0.229, 0.224, 0.225],
    )
    drawn = method("grad-cam", pipeline).explain([foggy]).plot().axes[0].images[0].get_array()
    assert_allclose(drawn.mean(axis=(0, 1)), 184.5 / 255, atol=0.01)
    with pytest.raises(DataError, match="Multiply it by 255"):
        method("grad-cam", pipeline).explain([np.asarray(foggy) / 255])


def test_only_methods_for_its_data_are_listed_for_a_pipeline():
    suited = {entry.name for entry in registry.list(text_pipeline()) if not entry.reason}
    assert {"shap", "anchor-text"} <= suited and not {"ale", "recourse", "grad-cam"} & suited


@pytest.mark.parametrize("name", ["shap", "kernel-shap", "anchor-text"])
def test_an_empty_text_costs_the_others_nothing(name):
    text = " ".join(WORDS[-3:])
    with pytest.warns(UserWarning, match="Text 0 is empty"):
        result = method(name, text_pipeline()).explain([" ", text])
    assert (result.holds if name == "anchor-text" else result.converged).tolist() == [False, True]
    assert any("is empty" in drawn for drawn in drawn_texts(result.plot()))


def test_anchors_of_a_text_that_only_just_fits():
    pipeline = text_pipeline()
    words = pellucid.adapt(pipeline).token_limit - 2
    (anchor,) = method("anchor-text", pipeline, max_samples=100).explain([" ".join([WORDS[-1]] * words)])
    assert anchor.samples


def test_anchors_keep_the_likeliest_of_independent_labels():
    pipeline = text_pipeline(function_to_apply="sigmoid")
    text = " ".join(WORDS[-3:])
    (anchor,) = method("anchor-text", pipeline).explain([text])
    assert anchor.prediction == max(pipeline([text])[0], key=lambda answer: answer["score"])["label"]
