"""Concepts of networks whose use of planted squares is known exactly."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import stats
from sklearn.linear_model import Ridge
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import pellucid
from pellucid import DataError, ModelError, OptionError
from pellucid.toolkit import first_difference
from pellucid_dive import ImageFolder
from pellucid_dive.images.phrase_scores import Phrases
from pellucid_dive.training.sources import ImageSource
from support.helpers import drawn_texts, method

SIDE, CELL = 32, 4
CLASSES = ["plain", "marked"]
RED, GREEN, BLUE = range(3)
WEIGHTS = np.float32([3, 1, 0])  # Of a square of each colour, in the log-odds of "marked".
# Each channel of the layer answers to one pure colour, and not to grey.
FILTERS = np.broadcast_to((2 * np.eye(3, dtype=np.float32) - 1)[..., None, None] / CELL**2, (3, 3, CELL, CELL))


def squares(count=200):
    """Grey noise with, for each colour, a square on every other image; and (images, colours) its cell or -1."""
    rng = np.random.default_rng(0)
    images = rng.integers(100, 156, (count, 1, SIDE, SIDE), dtype=np.uint8).repeat(3, axis=1)
    cells = np.full((count, 3), -1)
    for image, own in zip(images, cells, strict=True):
        for colour, corner in enumerate(rng.choice([9, 13, 41, 45], 3, replace=False)):
            if rng.random() < 0.5:
                own[colour] = corner + rng.choice([0, 1, 8, 9])
                top, left = (CELL * place for place in divmod(own[colour], SIDE // CELL))
                image[:, top : top + CELL, left : left + CELL] = 255 * np.eye(3)[colour, :, None, None]
    return images.astype(np.float32) / 255, cells


IMAGES, CELLS = squares()


def network(*last):
    convolution = nn.Conv2d(3, 3, CELL, CELL, bias=False)
    convolution.weight.data = torch.tensor(FILTERS)
    head = nn.Linear(3, 1)
    head.weight.data, head.bias.data = torch.tensor(WEIGHTS[None]) * (SIDE // CELL) ** 2, torch.tensor([-0.5])
    return nn.Sequential(convolution, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head, *last)


MODEL = pellucid.adapt(network(), returns="logits", classes=CLASSES)


def explained(images=IMAGES, model=MODEL, **options):
    return method("concepts", model, **options).explain(images)


@pytest.fixture(scope="module")
def result():
    return explained()


def carriers(colour):
    return np.flatnonzero(CELLS[:, colour] >= 0)


def assert_same_findings(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), atol=1e-4)
    assert [set(concept.rows) for concept in found] == [set(concept.rows) for concept in expected]


def test_each_square_that_counts_is_a_concept_with_its_images_places_and_crops(result):
    assert len(result["marked"]) == 2  # The layer sees the blue square too, but the answer ignores it.
    for colour, concept in enumerate(result["marked"]):
        assert_array_equal(np.sort(concept.rows), carriers(colour))
        cells = concept.places[:, ::2, ::2] & concept.places[:, 1::2, 1::2]
        assert_array_equal(np.argwhere(cells.reshape(len(cells), -1))[:, 1], CELLS[concept.rows, colour])
        assert_array_equal((concept.crops[:, colour] == 1).sum(axis=(1, 2)), [CELL**2] * 6)
        assert_array_equal(concept.example, IMAGES[concept.rows[0]])


def test_shares_and_effects_are_those_of_the_networks_weights(result):
    for weight, concept in zip(WEIGHTS, result["marked"], strict=False):
        assert concept.share == pytest.approx(weight / WEIGHTS.sum(), abs=0.05)
        assert concept.effect == pytest.approx(weight, abs=1e-3)
        assert concept.confirmed and concept.control < 0.3 * weight


@pytest.mark.parametrize("blue", ["speaks against it", "is in every image"])
def test_a_square_that_does_not_set_a_class_apart_is_no_concept_of_it(blue):
    module = network()
    images = IMAGES
    if blue == "speaks against it":
        module[-1].weight.data[0, BLUE] = -2 * module[-1].weight.data[0, GREEN]
    else:
        module[-1].weight.data[0, BLUE] = 5 * module[-1].weight.data[0, GREEN]
        module[-1].bias.data -= 5
        images = IMAGES[carriers(BLUE)]
    concepts = explained(images, pellucid.adapt(module, returns="logits"))[1]
    assert_allclose([concept.effect for concept in concepts], [3, 1], atol=1e-3)


def test_a_share_counts_what_the_model_is_too_sure_of_to_have_a_gradient():
    module = network()
    module.insert(1, nn.Hardtanh(0, 0.5))
    module.insert(1, nn.ReLU())
    module[-1].weight.data *= 2
    found = explained(model=pellucid.adapt(module, returns="logits"), layer="1")
    assert_allclose([concept.share for concept in found[1]], [0.75, 0.25], atol=0.1)


def test_the_effect_is_what_predict_says_of_the_painted_images():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.Tanh(), nn.Flatten(), nn.Linear(512, 3))
    module[-1].bias.data -= module(torch.tensor(IMAGES)).mean(0).detach()
    model = pellucid.adapt(module, returns="logits")
    found = explained(model=model)
    tested = [concept for concept in found if concept.effect is not None]
    assert {concept.target for concept in tested} == {0, 1, 2}
    for concept in tested:
        assert (model.labels(IMAGES[concept.rows]) == concept.target).all()
        assert len(concept.tested) <= (found.counts[concept.target] + 1) // 2
        is_tested = np.isin(concept.rows, concept.tested)
        images = IMAGES[concept.rows[is_tested]]
        covered = concept.places[is_tested].repeat(2, axis=1).repeat(2, axis=2)[:, None]
        painted = np.where(covered, found.colour[:, None, None], images)
        before, after = (model.probabilities(batch)[:, concept.target] for batch in (images, painted))
        falls = np.log(before / (1 - before)) - np.log(after / (1 - after))
        assert concept.effect == pytest.approx(falls.mean(), abs=1e-4)
        assert_allclose(concept.interval, stats.ttest_1samp(falls, 0).confidence_interval(), atol=1e-4)


def test_what_fills_the_image_is_not_credited_with_mere_damage():
    images = np.full((120, 3, SIDE, SIDE), 0.3, np.float32)
    images[:40, RED] = np.random.default_rng(0).uniform(0.8, 1, (40, 1, 1))
    (concept,) = explained(images, count=1)["marked"]
    assert concept.interval[0] > 5 and concept.control == pytest.approx(concept.effect, rel=1e-4)
    assert not concept.confirmed and "not confirmed" in concept.sentence()


def test_nothing_is_confirmed_of_a_network_that_hardly_heeds_its_images():
    module = network()
    module[-1].weight.data *= 1e-4
    module[-1].bias.data.fill_(1)
    found = explained(model=pellucid.adapt(module, returns="logits"))
    assert len(found[1]) == 2 and "confirms none of 2" in str(found)


def test_a_class_that_is_only_the_lack_of_the_other_has_no_concept(result):
    assert result["plain"] == () and "No concept was found for 'plain'" in str(result)
    nothing = explained(IMAGES[(CELLS[:, :2] < 0).all(axis=1)])
    assert not nothing.concepts and nothing.too_rare == ("marked",) and not len(nothing.to_frame())
    assert "too few images: 'marked'" in str(nothing) and "No concept was found." in drawn_texts(nothing.plot())


def test_a_concept_of_too_few_held_out_images_is_not_tested():
    rows = np.concatenate([np.setdiff1d(carriers(GREEN), carriers(RED)), carriers(RED)[:4]])
    found = explained(IMAGES[rows])
    (rare,) = (concept for concept in found if len(concept.rows) == 4)
    assert rare.effect is None and rare.confirmed is None and not len(rare.tested)
    assert "Too few" in rare.sentence() and "not tested" in str(found)
    assert any("too rare to test" in text for text in drawn_texts(found.plot()))


def test_the_result_prints_draws_and_saves(result, tmp_path):
    frame = result.to_frame()
    assert frame["class"].tolist() == ["marked"] * 2 and frame["concept"].tolist() == [0, 1]
    assert frame["images"].tolist() == [len(carriers(RED)), len(carriers(GREEN))]
    assert "from 200 images" in str(result) and "confirms 2 of 2" in result._repr_html_()
    assert sum("log-odds fall" in text for text in drawn_texts(result.plot())) == 2
    assert sum("log-odds fall 3.0" in text for text in drawn_texts(result.plot(1, classes="marked"))) == 1
    result.save(tmp_path / "concepts.pellucid")
    assert first_difference(pellucid.load(tmp_path / "concepts.pellucid"), result, 0) is None
    with pytest.raises(OptionError, match="no class 'other'"):
        result["other"]


def test_probabilities_and_a_layer_of_the_users(result):
    module = network(nn.Sigmoid())
    found = explained(model=pellucid.adapt(module, returns="probabilities", classes=CLASSES), layer=module[1])
    assert found.info["layer"] == "1"
    assert_same_findings(found, result)


def test_keras_with_bytes_and_the_channels_last(result):
    import keras

    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(3, CELL, CELL, activation="relu", use_bias=False)]
    layers += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1, "sigmoid")]
    model = keras.Sequential([keras.Input((SIDE, SIDE, 3)), *layers])
    model.set_weights([FILTERS.transpose(2, 3, 1, 0), WEIGHTS[:, None] * (SIDE // CELL) ** 2, np.float32([-0.5])])
    found = explained(as_bytes(IMAGES), pellucid.adapt(model, returns="probabilities", classes=CLASSES))
    assert_same_findings(found, result)
    assert found["marked"][0].crops.shape == (6, 13, 13, 3) and drawn_texts(found.plot())


@pytest.mark.parametrize("kind", ["ViT", "Swin"])
def test_a_transformer_whose_head_reads_the_red_square(kind):
    import transformers

    sizes = {
        "ViT": {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16},
        "Swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2, "drop_path_rate": 0.0},
    }
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(image_size=SIDE, patch_size=CELL, **sizes[kind])
    module = getattr(transformers, f"{kind}ForImageClassification")(config)
    patches = module.base_model.embeddings.patch_embeddings.projection
    patches.weight.data -= patches.weight.data.mean(1, keepdim=True)  # So that it is blind to grey.
    nn.init.normal_(patches.bias, std=0.05)
    module.classifier = nn.Identity()
    features = pellucid.adapt(module, returns="values").predict(IMAGES)
    head = Ridge(1e-6).fit(features, np.where(CELLS[:, RED] >= 0, 3, -3))
    module.classifier = nn.Linear(features.shape[1], 1)
    module.classifier.load_state_dict(
        {"weight": torch.tensor(head.coef_[None]), "bias": torch.tensor([head.intercept_])}
    )
    model = pellucid.adapt(module, returns="logits", classes=CLASSES)
    assert_array_equal(model.labels(IMAGES) == "marked", CELLS[:, RED] >= 0)
    first = explained(model=model)["marked"][0]
    assert first.confirmed and first.effect > 3 * abs(first.control)
    scale = SIDE // first.places.shape[-1]
    covered = first.places.repeat(scale, axis=1).repeat(scale, axis=2)
    assert covered[IMAGES[first.rows, RED] == 1].mean() > 0.9


def as_bytes(images):
    return (255 * images).round().astype(np.uint8).transpose(0, 2, 3, 1)


def as_input(photo):
    return np.float32(photo).transpose(2, 0, 1) / 255


class Stream(IterableDataset):
    def __iter__(self):
        return iter(IMAGES)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("squares")
    for number, image in enumerate(as_bytes(IMAGES)):
        Image.fromarray(image).save(folder / f"{number:03}.png")
    return sorted(folder.iterdir())


PREPARED = {
    "tensor": lambda: torch.tensor(IMAGES),
    "dataset": lambda: TensorDataset(torch.tensor(IMAGES), torch.zeros(len(IMAGES))),
    "loader": lambda: DataLoader(TensorDataset(torch.tensor(IMAGES)), 16, shuffle=True),
    "stream": Stream,
}
FROM_FILES = {
    "folder": lambda files: files[0].parent,
    "ImageFolder": lambda files: ImageFolder(files[0].parent),
    "paths": lambda files: list(map(str, files)),
    "column of paths": lambda files: pd.Series(files, range(1000, 1000 + len(files))),
}


@pytest.mark.parametrize("form", PREPARED)
def test_images_come_in_any_container(form, result):
    assert_same_findings(explained(PREPARED[form]()), result)


@pytest.mark.parametrize("preprocess", [None, as_input])
@pytest.mark.parametrize("form", FROM_FILES)
def test_images_come_from_files(form, preprocess, files, result):
    assert_same_findings(explained(FROM_FILES[form](files), pellucid.adapt(MODEL, preprocess=preprocess)), result)


def test_only_the_sample_is_preprocessed_and_memory_does_not_grow_with_the_rest(files):
    prepared = []

    def counted(photo):
        prepared.append(1)
        return as_input(photo)

    explainer = method("concepts", pellucid.adapt(MODEL, preprocess=counted), budget=100)
    explainer.explain(files)
    prepared.clear()
    tracemalloc.start()
    found = explainer.explain(files * 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(prepared) == 101 and peak < 100 * IMAGES.nbytes / 20  # One more shows their shape.
    assert "a random 100 of 20,000 images" in str(found)
    assert np.isin(found["marked"][0].rows % len(files), carriers(RED)).all()


def test_a_source_reads_by_number_through_an_adapter(files):
    adapter = pellucid.adapt(MODEL, preprocess=as_input)
    pictures = [(Image.fromarray(image), 0) for image in as_bytes(IMAGES)]
    for images in (files, files[0].parent, pictures, as_bytes(IMAGES)):
        source = ImageSource.of(images, None, adapter)
        assert len(source) == len(IMAGES) and not source.from_files
        assert_array_equal(source.take(np.array([7, 3])), IMAGES[[7, 3]])
        assert_array_equal(source.prepared_once().items, IMAGES)
    with pytest.raises(DataError, match="failed on photo 2"):
        ImageSource.of([*files[:2], np.zeros(3)], None, adapter).take(np.arange(3))


def test_a_word_names_a_concept_only_if_it_clearly_fits(monkeypatch):
    def colour_model(phrases, name, pixels):
        """Its score is the number of pixels in the phrase's colour, or 1 for a phrase without one."""

        def score(crops, phrase):
            colours = [colour for colour, word in enumerate(["red", "green", "blue"]) if word in phrase]
            return (crops[:, colours] == 1).sum(axis=(1, 2, 3)) if colours else np.ones(len(crops))

        return lambda crops: np.stack([score(crops, phrase) for phrase in phrases], axis=1)

    def names(words):
        return [concept.name for concept in method("concepts", MODEL).explain(IMAGES, words)]

    monkeypatch.setattr(Phrases, "of", colour_model)
    assert names(["blue", "green", "red", "red"]) == ["red", "green"]
    assert names(["red"]) == ["red", None]
    assert names(["red", "a red square", "snow"]) == [None, None]


def test_bad_input_is_refused_with_its_cause(tmp_path):
    flat = pellucid.adapt(nn.Sequential(nn.Flatten(), nn.Linear(3 * SIDE**2, 2)), returns="logits")
    with pytest.raises(ModelError, match="no layer to group"):
        explained(model=flat)
    with pytest.raises(ModelError, match="'3' does not lie over the image"):
        explained(layer="3")
    with pytest.raises(OptionError, match="no layer 'none'"):
        explained(layer="none")
    with pytest.raises(DataError, match=r"too few images.*of the 7.*Pass more"):
        explained(IMAGES[:7])
    with pytest.raises(DataError, match="Raise budget"):
        explained(budget=8)
    with pytest.raises(DataError, match="Image 5 has NaN"):
        explained(np.where(np.arange(len(IMAGES))[:, None, None, None] == 5, np.nan, IMAGES))
    for words in ("rock", [], ["rock", 1]):
        with pytest.raises(OptionError, match="words must be a list"):
            method("concepts", MODEL).explain(IMAGES, words)
    with pytest.raises(OptionError, match="needs the image-text model"):
        method("concepts", MODEL).explain(IMAGES, ["rock"], phrase_model=tmp_path)
