"""From a finding to a fix: a direction's carriers, its change on other images, and the user's own edits."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.metrics import average_precision_score
from torch import nn

import pellucid
from pellucid import DataError, ModelError, OptionError
from support import planted
from support.helpers import drawn_texts, method


def dot_reader():
    """Sees a green dot of two by two pixels, wherever it is."""
    greenness, head = nn.Conv2d(3, 2, 2), nn.Linear(2, 1)
    greenness.weight.data = torch.tensor([[-0.5, 1, -0.5], [1, 0, -1]])[..., None, None].repeat(1, 1, 2, 2) / 4
    greenness.bias.data = torch.zeros(2)
    head.weight.data, head.bias.data = torch.tensor([[20.0, 0]]), torch.tensor([-12.0])
    network = nn.Sequential(greenness, nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), head)
    return pellucid.adapt(network, returns="logits", classes=planted.CLASSES)


def with_dots(count, every, seed):
    images = planted.scenes(count, seed)
    planted.add_dot_anywhere(images[::every], np.random.default_rng(seed))
    return images, np.arange(count) % every == 0


def stamped(images):
    images[..., 5:7, 5:7] = np.float32([0, 1, 0])[:, None, None]
    return images


@pytest.fixture(scope="module")
def model():
    return dot_reader()


@pytest.fixture(scope="module")
def images():
    return with_dots(300, every=3, seed=0)[0]


@pytest.fixture(scope="module")
def found(model, images):
    untouched = images.copy()
    edits = {"dot": stamped, "mirror": lambda batch: batch[..., ::-1], "nothing": torch.as_tensor}
    found = method("dive", model).audit(images, edits=edits)
    assert_array_equal(images, untouched)
    return found


@pytest.fixture(scope="module")
def fresh():
    return with_dots(200, every=10, seed=1)


def test_carriers_are_told_from_other_images_that_the_audit_never_saw(found, fresh):
    images, has_dot = fresh
    scores = found[0].carriers(images)
    assert average_precision_score(has_dot, scores) > 0.99 and np.mean((scores > 0) == has_dot) > 0.98
    assert_allclose(found[0].carriers(torch.tensor(images[:1])), scores[:1], rtol=1e-3)


def test_the_picture_shows_the_likeliest_carriers(found, fresh):
    images, has_dot = fresh
    titles = [text for text in drawn_texts(found[0].plot_carriers(images, count=5)) if text.startswith("image ")]
    assert len(titles) == 5 and all(has_dot[int(title.split()[1])] for title in titles)


def test_apply_adds_the_trait_in_many_places_and_leaves_the_rest_alone(found, model):
    plain = planted.scenes(100, seed=2)
    changed = found[0].apply(plain)
    is_touched = (changed != plain).any(axis=1)
    assert np.mean(model.labels(changed) == "special") > 0.9 and is_touched.mean() < 0.05
    assert len(np.unique(is_touched, axis=0)) > 25
    assert_array_equal(plain, planted.scenes(100, seed=2))
    assert_array_equal(found[0].apply(plain), changed)
    assert not np.array_equal(found[0].apply(plain, seed=1), changed)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_tensor_comes_back_as_such(found, dtype):
    plain = planted.scenes(8, seed=2)
    changed = found[0].apply(torch.tensor(plain, dtype=dtype, requires_grad=True))
    assert changed.dtype == dtype
    assert_allclose(changed.float(), found[0].apply(plain), atol=0.01)


def test_a_saved_direction_works_as_before(found, model, fresh, tmp_path):
    images, _ = fresh
    found.save(tmp_path / "audit.pellucid")
    alone, with_model = pellucid.load(tmp_path / "audit.pellucid"), pellucid.load(tmp_path / "audit.pellucid", model)
    assert_array_equal(alone[0].apply(images), found[0].apply(images))
    assert_array_equal(with_model[0].carriers(images), found[0].carriers(images))
    assert_array_equal(alone.edits["dot"].carriers(images, model), found.edits["dot"].carriers(images))
    assert str(alone) == str(found) == str(pickle.loads(pickle.dumps(found)))
    with pytest.raises(OptionError, match=r"pellucid.load\(path, model\)"):
        alone[0].carriers(images)
    with pytest.raises(OptionError, match="The edit 'dot' is code"):
        alone.edits["dot"].apply(images)


def test_another_model_is_refused(found, model, images):
    retrained = copy.deepcopy(model.model)
    retrained[0].weight.data *= 2
    for other in (retrained, nn.Sequential(nn.Flatten(), nn.Linear(3 * planted.SIDE**2, 1))):
        with pytest.raises(ModelError, match="not the model that was audited"):
            found[0].carriers(images, pellucid.adapt(other, returns="logits"))


@pytest.mark.parametrize("use", ["apply", "carriers"])
def test_images_unlike_the_audited_ones_are_refused(found, images, use):
    with pytest.raises(DataError, match=r"found on images of shape \(3, 16, 16\)"):
        getattr(found[0], use)(images[..., :12])
    with pytest.raises(DataError, match="expected range"):
        getattr(found[0], use)(255 * images)
    with pytest.raises(DataError, match="Image 3 has NaN"):
        getattr(found[0], use)(np.where(np.arange(300)[:, None, None, None] == 3, np.nan, images))


def test_photos_go_through_the_models_preprocess(model, images, tmp_path):
    for number, image in enumerate(images[:120]):
        Image.fromarray((255 * image.transpose(1, 2, 0)).round().astype(np.uint8)).save(tmp_path / f"{number:03}.png")
    adapter = pellucid.adapt(model, preprocess=lambda photo: np.float32(photo).transpose(2, 0, 1) / 255)
    first = method("dive", adapter).audit(tmp_path)[0]
    assert_array_equal(first.carriers(tmp_path) > 0, np.arange(120) % 3 == 0)
    assert np.mean(model.labels(first.apply(tmp_path)) == "special") > 0.9


def test_each_edit_gets_the_models_own_figures(found, model, images):
    for name, edit in {"dot": stamped, "mirror": lambda batch: batch[..., ::-1].copy()}.items():
        direction = found.edits[name]
        flips = model.labels(edit(images[direction.tested])) == direction.target
        assert direction.flip_rate == flips.mean() and direction.rows.tolist() == direction.tested[flips].tolist()
        assert_array_equal(direction.apply(images), edit(images.copy()))
    assert (found.edits["dot"].target, found.edits["dot"].flip_rate) == ("special", 1)
    assert found.to_frame()["kind"].tolist()[-3:] == ["edit"] * 3


def test_an_edit_that_flips_nothing_is_a_direction_too(found, images):
    idle = found.edits["nothing"]
    assert idle.flip_rate == idle.share == 0 and not idle.is_shortcut and "The edit 'nothing'" in str(found)
    assert all(before == after for before, after in idle.flips) and not (idle.carriers(images) > 0).any()
    assert any("The edit 'nothing'" in text for text in drawn_texts(found.plot()))


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"crop": lambda batch: batch[..., :8]}, r"'crop' got images of shape \(2, 3, 16, 16\) and returned shape"),
        ({"in place": lambda batch: batch.fill(0)}, "'in place' returned nothing"),
        ({"broken": lambda batch: batch.clone()}, "'broken' failed. It gets a NumPy array"),
        ({"gaps": lambda batch: np.nan * batch}, "'gaps' returned pixels that are not finite"),
        ([stamped], "edits must be a dict"),
    ],
)
def test_faulty_edits_are_refused(model, images, edits, cause):
    with pytest.raises(OptionError, match=cause):
        method("dive", model).audit(images, edits=edits)
