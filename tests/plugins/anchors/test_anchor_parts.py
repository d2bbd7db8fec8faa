import numpy as np
import pandas as pd
import pytest

import pellucid
from pellucid import DataError, OptionError
from support.helpers import Spy, drawn_texts, method

rng = np.random.default_rng(0)


def on_texts(function, **options):
    return method(
        "anchor-text", pellucid.adapt(lambda texts: [function(t) for t in texts], returns="labels"), **options
    )


def on_images(function, **options):
    return method("anchor-image", pellucid.adapt(function, returns="labels"), **options)


def quarters(image):
    return np.kron([[5, 6], [7, 9]], np.ones((8, 8), int))


def test_two_equal_words_are_told_apart_by_their_offsets():
    text = "It isn't bad, bad is worse"
    result = on_texts(lambda t: "bad is" in t).explain([text])
    assert sorted((condition.start, condition.end) for condition in result[0].conditions) == [(14, 17), (18, 20)]
    assert all(text[condition.start : condition.end] == condition.value for condition in result[0].conditions)
    assert result[0].holds and result[0].coverage == 0.25 and '"bad" at 14' in str(result[0])
    assert {"isn't", "worse"} <= set(drawn_texts(result.plot())) and '+ "is"' in drawn_texts(result.plot(kind="steps"))


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("这部电影很好看", "好"),
        ("यह फ़िल्म अच्छी है", "अच्छी"),
        ("هذا الفيلم رائع", "رائع"),
        ("so good 👍🏽!", "👍🏽"),
        ("หนังดีมาก", "ดี"),
    ],
)
def test_any_script(text, word):
    (anchor,) = on_texts(lambda t: word in t).explain([text])
    assert anchor.holds and [condition.value for condition in anchor.conditions] == [word]


def test_a_blank_never_joins_a_kept_word():
    (anchor,) = on_texts(lambda t: "good" in t.replace(",", " ").replace("!", " ").split()).explain(["Well,good! Yes"])
    assert anchor.rule == 'the text keeps "good"' and anchor.precision == 1


def test_precision_agrees_with_the_closed_form():
    """With one of eight words kept, all that can go wrong is that the other seven are blank."""
    (anchor,) = on_texts(lambda t: t.count("w") >= 2, threshold=0.97, delta=1e-3).explain(["w " * 8])
    assert (
        len(anchor.conditions) == 1
        and anchor.precision_lower < 1 - 2**-7
        and abs(anchor.precision - (1 - 2**-7)) < 0.01
    )


def test_texts_of_different_lengths_share_a_batch_in_their_own_container():
    spy, texts = Spy(lambda batch: batch.str.contains("fine")), pd.Series(["fine day", "a " * 40 + "fine one"], [7, 3])
    result = method("anchor-text", pellucid.adapt(spy, returns="labels")).explain(texts)
    assert [rule.conditions[0].start for rule in result] == [0, 80]
    assert result.info.rows == sum(map(len, spy.batches))


def test_similar_words_and_protected_ones():
    vectors = {"good": [1, 0.1], "great": [1, 0], "film": [0, 1], "movie": [0.1, 1]}
    options = {"replace": "similar", "vectors": vectors, "candidates": 1, "protect": ["A"], "protect_punctuation": True}
    explainer = on_texts(lambda t: "film" in t, **options)
    (anchor,) = explainer.explain(["a good film."])
    assert set(explainer.perturb(["a good film."], anchor, 50)) == {"a good film.", "a great film."}


@pytest.mark.parametrize("options", [{"filling": "together"}, {"filling": "one-by-one"}, {"replace": "similar"}])
def test_a_language_model_fills_in_whole_words(options):
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##ing", "the", "film", "was", "good", "dull", "long"]
    tokenizer = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)})
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=len(words), **sizes)).eval()
    filler = transformers.pipeline("fill-mask", model=model, tokenizer=tokenizer)
    explainer = on_texts(lambda t: t.endswith("good"), language_model=filler, **{"replace": "language-model"} | options)
    (anchor,) = explainer.explain(["the film was good"])
    samples = explainer.perturb(["the film was good"], anchor, 200)
    assert anchor.rule == 'the text keeps "good"' and {len(sample.split()) for sample in samples} == {4}
    assert {"the"} < {sample.split()[0] for sample in samples} <= set(words[6:])


def test_bad_texts():
    for texts, message in (
        ([" "], "Text 0 is empty"),
        (["a", None], "not a string"),
        ("a", "list of texts"),
        (["a " * 5001], "limit"),
    ):
        with pytest.raises(DataError, match=message):
            on_texts(bool).explain(texts)
    with pytest.raises(OptionError, match="returns='labels'"):
        method("anchor-text", lambda texts: [1] * len(texts)).explain(["a"])


@pytest.mark.parametrize("shape", [(16, 16), (16, 16, 3), (1, 16, 16)])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_mask_is_the_segment_that_the_model_reads(shape, dtype):
    def model(images):
        assert images.shape[1:] == shape and images.dtype == dtype
        return (images[:, 0] if shape[0] == 1 else images)[:, :8, 8:].reshape(len(images), -1).std(axis=1) > 30

    result = on_images(model, segmenter=quarters).explain(rng.integers(256, size=(1, *shape)).astype(dtype))
    assert result[0].holds and (result[0].mask == (quarters(None) == 6)).all() and result[0].masked.shape == shape
    assert "4 segments" in drawn_texts(result.plot())


def test_hidden_segments_take_their_mean_or_a_background():
    image, backgrounds = rng.random((1, 16, 16)), np.stack([np.full((16, 16), 5.0), np.full((16, 16), 7.0)])
    for background, values in ((None, {image[0, :8, :8].mean()}), (3, {3}), (backgrounds, {5, 7})):
        explainer = on_images(lambda x: np.zeros(len(x), int), segmenter=quarters, background=background)
        corner = explainer.perturb(image, explainer.explain(image)[0], 100)[:, 0, 0]
        np.testing.assert_allclose(np.unique(corner), sorted({image[0, 0, 0], *values}))


@pytest.mark.parametrize("segmenter", ["slic", "quickshift", "felzenszwalb"])
@pytest.mark.parametrize("grey", [False, True])
def test_each_segmenter_finds_a_bright_square(segmenter, grey):
    image = 0.2 * rng.random((1, 48, 48, 3))
    image[:, 12:24, 24:36] += 0.8
    explainer = on_images(
        lambda x: x[:, 16:20, 28:32].reshape(len(x), -1).mean(axis=1) > 0.7, segmenter=segmenter, background=0
    )
    (anchor,) = explainer.explain(image[..., 0] if grey else image)
    assert anchor.holds and anchor.mask[16:20, 28:32].mean() > 0.7 and anchor.mask.mean() < 0.3


def test_bad_images():
    images = rng.random((1, 16, 16))
    with pytest.raises(DataError, match="only one segment"):
        on_images(len, segmenter=lambda image: np.zeros((16, 16))).explain(images)
    with pytest.raises(OptionError, match=r"shape \(16, 16\)"):
        on_images(len, segmenter=lambda image: np.eye(3)).explain(images)
    with pytest.raises(OptionError, match="refused its segmenter_options"):
        on_images(len, segmenter_options={"segments": 3}).explain(images)


@pytest.mark.parametrize("background", [-1, 300, 0.5, np.nan, "black", np.empty((0, 16, 16))])
def test_a_background_that_the_images_cannot_hold_is_refused(background):
    with pytest.raises(OptionError, match="background"):
        on_images(len, background=background).explain(np.zeros((1, 16, 16), "uint8"))


@pytest.mark.parametrize("seed", range(10))
def test_remembered_answers_do_not_hide_an_unsteady_model(seed):
    noise = np.random.default_rng(seed)
    with pytest.raises(pellucid.ModelError, match="changed between calls"):
        on_texts(lambda t: ("bad" in t) ^ (noise.random() < 0.1), seed=seed).explain(["bad film"])
