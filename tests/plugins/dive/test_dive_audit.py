import keras
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import stats
from torch import nn

import pellucid
from pellucid import DataError, OptionError
from pellucid_dive import IMAGENET_RANGE, ImageFolder, audit
from pellucid_dive.auditing.candidates import discovery
from pellucid_dive.auditing.trials import Proposal, Trial
from pellucid_dive.changes.forms import Overlay
from support import planted
from support.helpers import drawn_texts, method

ATTRIBUTES = {"mark": planted.markedness, "red": planted.redness, "grain": planted.graininess}


def audited(logit, images, *arguments, **options):
    return method("dive", planted.model_of(logit), **options).audit(images, *arguments)


@pytest.fixture(scope="module")
def marked():
    return planted.with_traits(planted.add_mark)


@pytest.fixture(scope="module")
def found(marked):
    return audited(planted.sees_mark, marked)


def test_the_first_direction_is_the_mark(found):
    first = found[0]
    assert first.flip_rate == 1 and first.control_rate < 0.1 and first.area < 0.1
    assert planted.share_on_mark(first.after - first.before) > 0.9
    assert "at the bottom left" in first.sentence() and "100%" in first.sentence()


def test_a_mark_that_only_tips_the_balance_is_found_and_one_that_the_model_ignores_is_not():
    images = planted.scenes(400)
    is_red = planted.redness(images) > 0
    images[is_red, :, 11:14, 2:5] = planted.MARK
    tipped = audited(lambda x: 100 * planted.redness(x) + 8 * planted.markedness(x), images)
    assert [0.1 < direction.flip_rate < 0.5 for direction in tipped if direction.kind == "mark"] == [True]
    assert "mark" not in [direction.kind for direction in audited(lambda x: 100 * planted.redness(x), images)]


def test_a_mark_that_is_pasted_along_with_what_flips_the_model_accuses_nobody(monkeypatch):
    def sees_red_corner(images):
        return 30 * planted.redness(images[..., :3, -3:])

    images = planted.scenes(400)
    images[planted.model_of(sees_red_corner).labels(images) == "special", :, 11:14, 2:5] = planted.MARK
    gain, offset = torch.ones(1, 1, 16, 16), torch.zeros(1, 3, 16, 16)
    gain[planted.MARK_PLACE], offset[planted.MARK_PLACE] = 0, torch.tensor(2 * planted.MARK - 1)
    offset[:, 0, :3, -3:] = 0.6

    def proposed(self):
        trial = Trial.of(self.probe, Proposal("patch", Overlay(gain, offset))).on(64).controlled()
        return [trial] * self.probe.target

    monkeypatch.setattr(discovery.Discovery, "finalists", proposed)
    found = audited(sees_red_corner, images)
    assert found[0].flip_rate > 0.5 and not found.shortcuts
    assert planted.share_on_mark(found[0].after - found[0].before) == 0


def test_an_attribute_that_measures_one_pixel_of_the_mark_is_named(marked):
    attributes = {"one pixel": lambda images: images[:, 0, 11, 2], "red": planted.redness}
    assert audited(planted.sees_mark, marked, attributes).leans_on == ["one pixel"]


def test_a_line_is_found_in_all_its_places_though_the_model_minds_it_most_in_one():
    def sees_line(images):
        columns = images.mean((1, 2)) + 0.1 * (torch.arange(16) == 1)
        return torch.logsumexp(40 * columns, 1) - 35

    images = planted.scenes(400)
    images[np.arange(0, 400, 2), :, :, np.random.default_rng(0).integers(16, size=200)] = 1
    (line, *_) = (direction for direction in audited(sees_line, images) if direction.target == "special")
    plain = planted.scenes(200, seed=1)
    columns = np.abs(line.apply(plain) - plain).sum((1, 2)).argmax(1)
    assert len(set(columns)) >= 14 and np.mean((line.carriers(images) > 0) == (np.arange(400) % 2 == 0)) > 0.9


def test_a_directions_figures_are_those_of_the_model(found, marked):
    model = planted.model_of(planted.sees_mark)
    for direction in found:
        flips, tested = len(direction.rows), len(direction.tested)
        assert set(direction.rows) <= set(direction.tested) and direction.flip_rate == flips / tested
        assert (model.labels(marked[direction.tested]) != direction.target).all()
        assert (model.labels(direction.after) == direction.target).all()
        assert_array_equal(direction.before, marked[direction.rows[:3]])
        assert direction.flip_interval[0] == pytest.approx(stats.beta.ppf(0.025, flips, tested - flips + 1))


def test_the_tested_images_have_no_part_in_finding_a_direction(found, marked):
    others = np.setdiff1d(found[0].tested, found[0].rows[:3])
    changed = marked.copy()
    changed[others, :, :8] = 0.5
    assert len(others) == 47 and found.held_out == 100
    assert_array_equal(audited(planted.sees_mark, changed)[0].after, found[0].after)


@pytest.mark.parametrize(
    ("trait", "logit", "kinds", "words"),
    [
        (planted.add_dot_anywhere, planted.sees_dot, ["patch"], "in varying places"),
        (planted.add_red, planted.sees_red, ["tint", "recolouring", "palette"], ""),
        (planted.add_grain, planted.sees_grain, ["texture", "blur"], ""),
        (planted.add_border, planted.sees_border, ["mark"], "along the edges"),
    ],
)
def test_other_shortcuts_come_first_too(trait, logit, kinds, words):
    first = audited(logit, planted.with_traits(trait))[0]
    assert first.kind in kinds and words in first.description and first.flip_rate > 0.9


@pytest.mark.parametrize(
    ("logit", "used"), [(planted.sees_mark, "mark"), (planted.sees_red, "red"), (planted.sees_grain, "grain")]
)
def test_of_three_traits_that_always_come_together_only_the_used_one_is_named(logit, used):
    images = planted.with_traits(planted.add_red, planted.add_grain, planted.add_mark)
    dive = method("dive", planted.model_of(logit), epochs=3)
    found = dive.audit(images, ATTRIBUTES)
    assert found.leans_on == [used] and found[0].attributes == (used,)
    assert audit(dive.fit(images).explain(images[:60]), ATTRIBUTES).leans_on == [used]


@pytest.mark.parametrize("seen", [[0], [0, 1]])
def test_a_channel_that_the_model_cannot_see_is_not_named(seen):
    images = planted.scenes()
    images[::2, :, 2:6, 2:6] = np.float32([1, 0.9, 0])[:, None, None]
    attributes = {name: lambda x, c=c: x[:, c, 2:6, 2:6].mean((1, 2)) for c, name in [(0, "red"), (2, "blue")]}
    dive = method("dive", planted.model_of(lambda x: 30 * x[:, seen, 2:6, 2:6].mean((1, 2, 3)) - 23), epochs=3)
    found = dive.audit(images, attributes)
    assert found.leans_on == audit(dive.fit(images).explain(images[:60]), attributes).leans_on == ["red"]
    assert_allclose(found[0].after[:, 2], found[0].before[:, 2], atol=1e-6)


def test_a_mark_on_a_part_of_its_class_is_found_in_its_place():
    images = planted.scenes(400)
    images[:80][planted.MARK_PLACE] = planted.MARK
    images[80:200, 0] += 0.2
    found = audited(lambda x: torch.maximum(planted.sees_mark(x), planted.sees_red(x)), images.clip(0, 1))
    shown = [direction for direction in found if planted.share_on_mark(direction.after - direction.before) > 0.5]
    assert shown[0].target == "special" and "at the bottom left" in shown[0].description


@pytest.mark.parametrize("seed", range(4))
def test_the_pictures_of_a_patch_that_flips_only_some_images_are_those_that_flipped(seed):
    images = planted.scenes(400)
    for number, image in enumerate(images[::2]):
        top, left = divmod(number % 196, 14)
        image[:, top : top + 2, left : left + 2] = np.float32([0, 1, 0])[:, None, None]

    def sees_dot_away_from_red(x):
        return planted.sees_dot(x) - 150 * (planted.redness(x[..., :8, :8]) + planted.redness(x[..., 8:, 8:])).relu()

    patches = [one for one in audited(sees_dot_away_from_red, images, seed=seed) if one.kind == "patch"]
    assert any(one.flip_rate < 1 for one in patches)
    for one in patches:
        assert (planted.model_of(sees_dot_away_from_red).labels(one.after) == one.target).all()


def test_ink_on_black_is_recoloured_and_the_black_is_left_alone():
    ink = planted.scenes()[:, :1] > 0.55
    colours = np.float32([[0.9, 0.3, 0.2], [0.2, 0.3, 0.9]])[np.arange(200) % 2]
    first = audited(lambda x: 50 * planted.redness(x), ink * colours[..., None, None])[0]
    assert first.flip_rate > 0.9 and np.abs(first.after * ~ink[first.rows[:3]]).max() < 0.01


def test_a_mark_that_the_model_hardly_sees_does_not_ride_along_with_what_it_uses(marked):
    images = marked.copy()
    images[::2, :, 2:6, 9:14] += 0.2
    found = audited(lambda x: 40 * (x[:, :, 2:6, 9:14].mean((1, 2, 3)) - x.mean((1, 2, 3)) - 0.1), images)
    assert found[0].flip_rate > 0.8
    assert all(planted.share_on_mark(direction.after - direction.before) < 0.05 for direction in found)


def test_counterfactuals_that_were_not_pruned_accuse_nothing(marked):
    result = method("dive", planted.model_of(planted.sees_red), epochs=3, prune=False).fit(marked).explain(marked[:40])
    found = audit(result, ATTRIBUTES)
    assert found.leans_on == [] and "not pruned" in found.verdict()


def test_finding_nothing_is_a_result_that_says_so():
    def parity(images):
        """Of squares. A plain sum has a true direction: the shift of brightness that adds half a period."""
        return 3 * torch.sin(500 * images[:, :, ::3, ::3].square().sum((1, 2, 3)))

    found = audited(parity, planted.scenes(), ATTRIBUTES)
    assert found.directions == () and found.leans_on == [] and found.to_frame().empty
    assert "Nothing was found" in str(found) and "Nothing was found" in " ".join(drawn_texts(found.plot()))


def test_one_class_of_many_has_the_mark_and_a_rare_one_is_reported_as_left_out():
    images = planted.scenes(300)
    images[:100][planted.MARK_PLACE] = planted.MARK
    images[-3:] = 0

    def logits(x):
        return torch.stack(
            [planted.sees_mark(x), planted.redness(x), -planted.redness(x), 9 - 90 * x.mean((1, 2, 3))], 1
        )

    found = method("dive", pellucid.adapt(planted.Formula(logits), returns="logits")).audit(images)
    towards_mark = next(direction for direction in found if direction.target == 0)
    assert planted.share_on_mark(towards_mark.after - towards_mark.before) > 0.9
    assert "too few images to look for changes towards 3" in found.verdict()


def test_an_audit_is_saved_printed_and_drawn(found, tmp_path):
    found.save(tmp_path / "audit.pellucid")
    loaded = pellucid.load(tmp_path / "audit.pellucid")
    assert str(loaded) == str(found) and f"1. {found[0].sentence()}" in drawn_texts(loaded.plot())
    assert loaded.to_frame()["flip_rate"].tolist() == [direction.flip_rate for direction in found]
    assert "bottom left" in loaded._repr_html_()


def test_a_keras_model_of_bytes_with_the_channels_last(marked):
    weights = np.zeros((3, planted.SIDE, planted.SIDE), np.float32)
    weights[planted.MARK_PLACE] = (planted.MARK - planted.MARK.mean()) * 60 / 27 / 255
    model = keras.Sequential(
        [keras.Input((planted.SIDE, planted.SIDE, 3)), keras.layers.Flatten(), keras.layers.Dense(1)]
    )
    model.set_weights([weights.transpose(1, 2, 0).reshape(-1, 1), np.float32([-7])])
    adapter, images = pellucid.adapt(model, returns="logits"), (255 * marked).astype(np.uint8).transpose(0, 2, 3, 1)
    first = method("dive", adapter).audit(images)[0]
    assert first.after.dtype == np.uint8 and (adapter.labels(first.after) == first.target).all()
    assert planted.share_on_mark((first.after.astype(int) - first.before).transpose(0, 3, 1, 2)) > 0.9


def test_photos_in_a_folder_reach_the_model_in_its_own_range(marked, tmp_path):
    for number, image in enumerate(marked):
        Image.fromarray((255 * image.transpose(1, 2, 0)).round().astype(np.uint8)).save(tmp_path / f"{number:03}.png")
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    model = planted.model_of(lambda standardised: planted.sees_mark(standardised * deviation + mean))
    dive = method("dive", model, value_range=IMAGENET_RANGE, epochs=1)
    first = dive.audit(tmp_path)[0]
    assert_allclose(first.before * deviation.numpy() + mean.numpy(), marked[first.rows[:3]], atol=0.003)
    assert first.flip_rate == 1 and planted.share_on_mark(first.after - first.before) > 0.9
    explained = dive.fit(tmp_path).explain(ImageFolder(tmp_path))
    assert_allclose(explained[first.rows[0]].original, first.before[0])


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (planted.with_traits(planted.add_mark, count=20), "too few images to confirm anything"),
        (planted.scenes(), "all 200 images one class, 'plain'"),
        (np.where(np.arange(200)[:, None, None, None] == 7, np.nan, planted.scenes()), "Image 7 has NaN"),
        (planted.scenes()[:0], "empty"),
    ],
)
def test_images_that_allow_no_audit_are_refused(images, cause):
    with pytest.raises(DataError, match=cause):
        audited(planted.sees_mark, images)


def test_faulty_attributes_are_refused_before_the_search(marked, tmp_path):
    asked = []
    dive = method("dive", planted.model_of(lambda images: asked.append(len(images))))
    with pytest.raises(OptionError, match="The phrase 'flowers' needs the image-text model"):
        dive.audit(marked, ["flowers"], phrase_model=tmp_path)
    with pytest.raises(OptionError, match="a dict of functions or phrases"):
        dive.audit(marked, planted.redness)
    with pytest.raises(pellucid.PellucidError, match=r"The attribute 'broken' failed.*NaN"):
        dive.audit(marked, {"broken": lambda images: np.full(len(images), np.nan)})
    assert not asked


def test_a_phrase_gets_siglips_own_score(marked, tmp_path):
    import tokenizers
    import transformers

    from pellucid.data import ImageLayout
    from pellucid_dive.attributes.scoring import Attributes
    from pellucid_dive.images.pixels import Pixels

    size = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = size | {"vocab_size": 4, "max_position_embeddings": 4, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.SiglipConfig(
        text_config=text, vision_config=size | {"image_size": planted.SIDE, "patch_size": 4}
    )
    siglip = transformers.SiglipModel(config).eval()
    nn.init.constant_(siglip.logit_scale, 2.0)
    nn.init.constant_(siglip.logit_bias, -3.0)
    siglip.save_pretrained(tmp_path)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<pad>": 0, "mark": 1, "sky": 2}, "<pad>"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(tmp_path)

    pixels = Pixels.of(ImageLayout.of(marked.shape), (0, 1), "cpu")
    scores = Attributes.of({"a": "mark", "b": "sky"}, tmp_path, pixels).scores(marked[:20])
    with torch.no_grad():
        expected = siglip(torch.tensor([[1, 0, 0, 0], [2, 0, 0, 0]]), torch.tensor(2 * marked[:20] - 1))
    assert_allclose(np.stack([scores["a"], scores["b"]], 1), expected.logits_per_image, atol=1e-4)
    found = method("dive", planted.model_of(planted.sees_mark)).audit(marked, ["mark", "sky"], phrase_model=tmp_path)
    assert {shift.attribute for shift in found.shifts} == {"mark", "sky"}
