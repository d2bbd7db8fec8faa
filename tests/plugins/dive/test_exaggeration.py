import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import special
from torch import nn

import pellucid
from pellucid import DataError, FileError, ModelError, NotFittedError, OptionError
from pellucid.data import ImageLayout
from pellucid_dive import measures
from pellucid_dive.exaggeration.networks import BINS, Redrawer
from pellucid_dive.exaggeration.trainer import real_images_by_bin
from pellucid_dive.images.classifier import Classifier
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.search.pruning import without_ignored
from support.helpers import drawn_texts, method

pytestmark = pytest.mark.filterwarnings("ignore:The generator has learnt little")

CLASSES = ["left", "middle", "right"]
rng = np.random.default_rng(0)
# A dim texture with one bright bar. The models go by the place of the bar, and never look at the last three rows.
PLACES = np.arange(300) % 3
IMAGES = 0.4 * rng.random((300, 1, 9, 9), np.float32)
for image, place in zip(IMAGES, PLACES, strict=True):
    image[0, :6, 3 * place : 3 * place + 3] += rng.uniform(0.1, 0.6)
FITTED, NEW = IMAGES[:240], IMAGES[240:]


def bar_finder(scale=1.0, places=(0, 1, 2)):
    layer = nn.Linear(81, len(places), bias=False)
    weights = torch.zeros(3, 9, 9)
    for place in range(3):
        weights[place, :6, 3 * place : 3 * place + 3] = 0.8 * scale
    layer.weight.data = weights[list(places)].flatten(1)
    classes = [CLASSES[place] for place in places]
    return pellucid.adapt(nn.Sequential(nn.Flatten(), layer), returns="logits", classes=classes)


MODEL = bar_finder()


def exaggeration(model=MODEL, **options):
    brief = {"label": "left", "epochs": 2, "filters": 2, "batch_size": 8}
    return method("progressive-exaggeration", model, **brief | options)


def weights(explainer):
    return nn.utils.parameters_to_vector(explainer.fitted.redrawer.parameters())


@pytest.fixture(scope="module")
def fitted():
    return exaggeration(epochs=20, filters=8, batch_size=16, learning_rate=4e-3).fit(FITTED)


def test_answers_are_what_the_model_says_of_them_and_lie_on_the_other_side(fitted):
    result = fitted.explain(NEW)
    assert result.found.mean() >= 0.9
    for row, image in zip(result, NEW, strict=True):
        was_left = MODEL.labels(image[None])[0] == "left"
        assert row.target == ("not left" if was_left else "left")
        if row.found:
            left = MODEL.probabilities(row.instances)[:, 0]
            assert_allclose(row.probabilities, 1 - left if was_left else left, atol=1e-5)
            assert_array_equal(row.predictions, MODEL.labels(row.instances))
            assert row.probabilities[0] >= 0.8 and (row.predictions[0] == "left") != was_left
            assert_allclose(row.distances, np.abs(row.instances - image).mean() / np.ptp(FITTED), rtol=1e-4)
    assert "not left" in " ".join(drawn_texts(result.plot()))


def test_a_mark_that_goes_with_the_class_but_that_the_model_cannot_see_stays_as_it_is():
    marked = IMAGES.copy()
    marked[PLACES == 0, :, 8] = 1
    explainer = exaggeration(epochs=10, filters=8, batch_size=16, learning_rate=4e-3).fit(marked[:240])
    unpruned = exaggeration(prune=False)
    unpruned.restore(explainer.dump())
    has_mark = pellucid.adapt(lambda images: images[:, 0, 8].mean(axis=1) > 0.6, returns="labels")
    table = measures.confounding(explainer.explain(marked[240:]), has_mark)
    assert {target: part["changed"] for target, part in table.items()} == {"left": 0, "not left": 0}
    pruned, whole = (np.abs(each.walk(marked[240:]).instances - marked[240:, None]) for each in (explainer, unpruned))
    assert pruned[..., 8, :].mean() < 0.2 * whole[..., 8, :].mean()


def test_for_a_model_of_brightness_erased_ink_is_not_recoloured():
    layer = nn.Linear(3 * 64, 1)
    layer.weight.data, layer.bias.data = torch.full((1, 3 * 64), 0.1), torch.tensor([-3.0])
    model = pellucid.adapt(nn.Sequential(nn.Flatten(), layer), returns="logits")
    classifier = Classifier(model, Pixels.of(ImageLayout.of((1, 3, 8, 8), "first"), (0, 1), "cpu"), whole=False)
    red, darker_blue = (torch.tensor(ink).view(1, 3, 1, 1).expand(1, 3, 8, 8) for ink in ([1.0, -1, -1], [-1, -1, 0.0]))
    change = without_ignored(classifier, red, darker_blue - red, torch.tensor([1]))
    assert_allclose((red + change).mean((0, 2, 3)), [0, -1, -1], atol=0.03)


def test_a_walk_reaches_the_wanted_probabilities(fitted):
    walk = fitted.walk(NEW, "left")
    real = MODEL.probabilities(walk.instances.reshape(-1, 1, 9, 9))[:, 0].reshape(len(NEW), 5)
    assert_allclose(walk.probabilities, real, atol=1e-5)
    error = np.abs(real - walk.wanted).mean()
    assert error < 0.15 and fitted.error == pytest.approx(error, abs=0.05)
    mirrored = fitted.walk(NEW, "not left", probabilities=walk.wanted[::-1])
    assert_allclose(mirrored.instances, walk.instances, atol=1e-5)
    assert_allclose(mirrored.probabilities, 1 - real, atol=1e-5)


def test_each_stop_of_a_walk_is_drawn_once(fitted):
    drawn = []
    with fitted.fitted.redrawer.paint.register_forward_hook(lambda layer, given, change: drawn.append(len(change))):
        fitted.walk(NEW)
    assert sum(drawn) == 5 * len(NEW)


def test_the_measures_leave_out_images_that_were_on_their_side_already(fitted):
    result = fitted.explain(NEW, "not left")
    moved = [row for row in result if row.found and row.original_prediction == "left"]
    unmoved = [row for row in result if row.reason and row.found]
    assert moved and unmoved and all(row.distances[0] == 0 for row in unmoved)
    assert measures.twin_transfer(result, bar_finder(2.0)) == 1 and measures.success(result, MODEL) == 0
    assert measures.attributes_changed(result, [MODEL]) == 1
    swapped = pellucid.adapt(bar_finder(places=(0, 2, 1)).model, returns="logits", classes=CLASSES)
    assert measures.twin_transfer(result, swapped) == 1  # It names another class, which is not left either.


def test_a_generator_that_has_not_learnt_says_so_and_claims_nothing():
    with pytest.warns(UserWarning, match="learnt little"):
        untrained = exaggeration(bar_finder(30.0), learning_rate=1e-9).fit(FITTED[:12])
    missed = [row for row in untrained.explain(NEW) if not row.found]
    assert len(missed) > len(NEW) / 2 and all("more epochs" in row.reason and not len(row.instances) for row in missed)


def test_a_generator_that_cannot_move_an_undecided_model_says_so_too():
    with pytest.warns(UserWarning, match="learnt little"):
        exaggeration(bar_finder(0.001, places=(0, 2))).fit(FITTED[:12])


def test_a_change_too_faint_to_see_is_no_answer(monkeypatch):
    brittle = exaggeration(bar_finder(1000.0)).fit(FITTED[:12])
    monkeypatch.setattr(Redrawer, "redraw", lambda self, images, *_: images - 0.01 * (torch.arange(9) < 3))
    image = np.full((1, 1, 9, 9), 0.5, np.float32)
    image[..., :3] += 0.002
    row = brittle.explain(image)[0]
    assert not row.found and "too faint" in row.reason


def test_a_saved_explainer_answers_alike_and_refuses_another_model(fitted, tmp_path):
    fitted.save(path := tmp_path / "saved.pellucid")
    assert_array_equal(pellucid.load(path, MODEL).walk(NEW).instances, fitted.walk(NEW).instances)
    for other in (bar_finder(places=(0, 2)), bar_finder(places=(1, 0, 2)), bar_finder(1.5)):
        with pytest.raises(ModelError, match="another model"):
            pellucid.load(path, other).explain(NEW)


def test_a_keras_model_with_whole_pixels_trains_on_a_folder_as_on_an_array(tmp_path):
    import keras

    pixels = (255 * FITTED[:12].transpose(0, 2, 3, 1)).astype(np.uint8)
    for number, image in enumerate(pixels):
        Image.fromarray(image[..., 0]).save(tmp_path / f"{number:02}.png")
    model = keras.Sequential([keras.Input((9, 9, 1)), keras.layers.Flatten(), keras.layers.Dense(1, "sigmoid")])
    model.set_weights([np.tile(np.linspace(-0.003, 0.003, 9), 9)[:, None], np.zeros(1)])
    adapter = pellucid.adapt(model, returns="probabilities")
    from_array = exaggeration(adapter, label=None, value_range=(0, 255)).fit(pixels)
    from_folder = exaggeration(adapter, label=None, value_range=(0, 255), channels="last").fit(tmp_path)
    assert_allclose(from_array.walk(tmp_path).originals, pixels, atol=1e-3)
    assert_allclose(from_folder.history, from_array.history, atol=0.02)
    walk = from_array.walk(pixels[:2], 1)
    assert walk.instances.dtype == np.uint8
    assert_allclose(walk.probabilities.ravel(), model(walk.instances.reshape(-1, 9, 9, 1)).numpy()[:, 0], atol=1e-5)


def test_large_images_keep_their_size_and_their_detail():
    images = np.random.default_rng(0).random((4, 1, 70, 131), np.float32)
    images[:2] *= 0.5
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1, 1))
    model[2].weight.data, model[2].bias.data = torch.tensor([[8.0]]), torch.tensor([-3.0])
    walk = exaggeration(pellucid.adapt(model, returns="logits"), label=None, batch_size=2).fit(images).walk(images[3:])
    assert np.corrcoef(np.diff(walk.instances[0, 2]).ravel(), np.diff(images[3]).ravel())[0, 1] > 0.9


@pytest.mark.parametrize("in_file", [False, True])
def test_an_interrupted_training_goes_on_to_the_same_weights(tmp_path, in_file):
    model = bar_finder()
    calls = []

    def interrupt(*_):
        calls.append(1)
        if len(calls) == 15:
            raise KeyboardInterrupt

    model.model.register_forward_hook(interrupt)
    checkpoint = tmp_path / "training.pellucid" if in_file else None
    explainer = exaggeration(model, epochs=3)
    with pytest.raises(KeyboardInterrupt):
        explainer.fit(FITTED[:24], checkpoint=checkpoint)
    explainer = (exaggeration(model, epochs=3) if in_file else explainer).fit(FITTED[:24], checkpoint=checkpoint)
    resumed = len(calls) - 15
    assert_array_equal(weights(explainer), weights(exaggeration(model, epochs=3).fit(FITTED[:24])))
    assert resumed < len(calls) - 15 - resumed


def test_a_checkpoint_of_another_class_or_method_is_refused(tmp_path):
    exaggeration().fit(FITTED[:12], checkpoint=(path := tmp_path / "training.pellucid"))
    with pytest.raises(FileError, match="other label"):
        exaggeration(label="right").fit(FITTED[:12], checkpoint=path)
    with pytest.raises(FileError, match="finished training with another learning_rate"):
        exaggeration(learning_rate=1e-4).fit(FITTED[:12], checkpoint=path)
    with pytest.raises(FileError, match="belongs to a training with other"):
        method("dive", MODEL).fit(FITTED[:12], checkpoint=path)


@pytest.mark.parametrize(("failure", "value"), [("diverged", torch.nan), ("collapsed", 100.0)])
def test_a_failing_training_says_so_and_keeps_its_last_good_state(tmp_path, monkeypatch, failure, value):
    step = torch.optim.Adam.step
    steps = []

    def spoil_the_fifth(optimiser):
        step(optimiser)
        steps.append([parameter.detach().clone() for parameter in optimiser.param_groups[0]["params"]])
        if len(steps) == 5:
            optimiser.param_groups[0]["params"][-1].data.fill_(value)  # The bias of the last layer

    explainer = exaggeration(epochs=3)
    with monkeypatch.context() as patch, pytest.raises(OptionError, match=f"{failure} in epoch 2.*learning_rate"):
        patch.setattr(torch.optim.Adam, "step", spoil_the_fifth)
        explainer.fit(FITTED[:24], checkpoint=tmp_path / "training.pellucid")
    assert_array_equal(weights(explainer), nn.utils.parameters_to_vector(steps[2]))
    assert np.isfinite(explainer.walk(NEW[:2]).instances).all()
    resumed = exaggeration(epochs=3).fit(FITTED[:24], checkpoint=tmp_path / "training.pellucid")
    assert_array_equal(weights(resumed), weights(exaggeration(epochs=3).fit(FITTED[:24])))


def test_images_that_differ_only_in_their_class_are_no_collapse():
    images = np.zeros((40, 1, 9, 9), np.float32)
    images[:20, :, :6, :3] = images[20:, :, :6, 6:] = 0.3
    explainer = exaggeration(epochs=20, filters=4, learning_rate=0.01).fit(images)
    assert explainer.explain(images[[0, -1]]).found.all()


@settings(max_examples=30, derandomize=True)
@given(st.lists(st.floats(-30, 30), min_size=2, max_size=300))
def test_each_bin_has_all_its_own_images_and_else_the_nearest(odds):
    probabilities = special.expit(np.array(odds))
    for number, chosen in enumerate(real_images_by_bin(probabilities)):
        inside = np.flatnonzero((number / BINS <= probabilities) & (probabilities <= (number + 1) / BINS))
        distances = np.abs(probabilities - (number + 0.5) / BINS)
        assert set(inside) <= set(chosen) and len(chosen) >= 2
        assert distances[chosen].max() <= np.delete(distances, chosen).min(initial=np.inf)


def test_what_cannot_be_done_is_refused_with_its_cause(fitted):
    with pytest.raises(OptionError, match=r"3 classes.*label='right'"):
        exaggeration(label=None).fit(FITTED)
    with pytest.raises(OptionError, match="'lfet' is not a class"):
        exaggeration(label="lfet").fit(FITTED)
    with pytest.raises(DataError, match=r"'left' over 0\.5 for none"):
        exaggeration().fit(FITTED[MODEL.labels(FITTED) != "left"])
    with pytest.raises(NotFittedError, match="fit"):
        exaggeration().explain(NEW)
    with pytest.raises(OptionError, match="cannot aim at 'right'"):
        fitted.explain(NEW, "right")
    with pytest.raises(OptionError, match="one for each of the 60"):
        fitted.explain(NEW, ["left", "not left"])
    with pytest.raises(DataError, match="trained on"):
        fitted.explain(NEW[..., :8])
    with pytest.raises(DataError, match="expected range"):
        fitted.explain(255 * NEW)
