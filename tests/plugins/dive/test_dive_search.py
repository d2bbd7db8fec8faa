from concurrent.futures import ThreadPoolExecutor

import attrs
import keras
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import pellucid
from pellucid import DataError, NotFittedError, OptionError
from pellucid_dive import BASELINES, Generator
from support.helpers import drawn_texts, method, python


def confirm(result, model, least=0.8):
    """Every answer has its target's class by the model's own account."""
    for row in result:
        if row.found:
            shares = model.probabilities(row.instances)
            assert (model.labels(row.instances) == row.target).all() and (row.predictions == row.target).all()
            assert_allclose(shares.max(axis=1), row.probabilities, atol=1e-5)
            assert (row.probabilities >= least).all() and (np.diff(row.distances) >= 0).all()


@pytest.mark.parametrize("masks", ["none", "random", "fisher", "spectral"])
def test_answers_are_valid_and_within_the_range(dive, classifier, images, masks):
    result = dive(masks=masks, count=3).explain(images)
    assert result.found.mean() >= 0.9
    confirm(result, classifier)
    assert [row.original_prediction for row in result] == classifier.labels(images).tolist()
    answers = np.concatenate([row.instances for row in result])
    assert answers.dtype == images.dtype and answers.min() >= 0 and answers.max() <= 16
    row = result[0]
    assert_allclose(row.distances, np.abs(row.instances - images[0]).mean(axis=(1, 2, 3)) / 16, rtol=1e-5)


def test_spectral_explanations_move_separate_dimensions(dive, images):
    for row in dive(masks="spectral", count=3).explain(images):
        assert (row.extras["latent_changes"] != 0).sum(axis=0).max(initial=0) <= 1


@pytest.mark.parametrize("probability", [0.55, 0.9])
def test_the_search_stops_at_the_wanted_probability(dive, images, probability):
    reached = np.concatenate([row.probabilities for row in dive(probability=probability).explain(images)])
    assert reached.min() >= probability and np.mean(reached <= probability + 0.05) > 0.9


def test_each_penalty_does_its_job(dive, images):
    def figures(**options):
        plain = {"proximity": 0, "diversity": 0, "sparsity": 0, "step_size": 0.1, "prune": False}
        rows = [row for row in dive(**plain | options).explain(images) if row.found]
        units = [c / np.linalg.norm(c, axis=1, keepdims=True) for c in (row.extras["latent_changes"] for row in rows)]
        return {
            "distance": np.mean([row.distances.mean() for row in rows]),
            "cosine": np.mean([(u @ u.T).mean() for u in units]),
            "density": np.mean([np.abs(u).sum(axis=1).mean() for u in units]),
        }

    plain = figures()
    assert figures(proximity=30)["distance"] < 0.97 * plain["distance"]
    assert figures(diversity=3)["cosine"] < 0.9 * plain["cosine"]
    assert figures(proximity=1, sparsity=1)["density"] < 0.95 * plain["density"]


def test_adapting_the_weights_overcomes_penalties_that_are_too_strong(dive, images):
    found = [
        dive(proximity=500, adaptive=adaptive, prune=False).explain(images).found.mean() for adaptive in (False, True)
    ]
    assert found[0] < 0.5 and found[1] > 0.9


def test_targets_are_labels_and_a_row_that_has_its_target_comes_back_unchanged(dive, classifier, images):
    images = images[np.argsort(-classifier.probabilities(images).max(axis=1))]
    predicted = classifier.labels(images[:1])[0]
    result = dive().explain(images[:2], target=[predicted, "d8"])
    assert_array_equal(result[0].instances, images[:1])
    assert "already" in result[0].reason and result[1].target == "d8"
    confirm(result, classifier)
    with pytest.raises(OptionError, match="8 is not a class"):
        dive().explain(images, target=8)


def test_an_impossible_row_has_a_reason_and_costs_the_others_nothing(dive, classifier, images):
    class NeverNine(nn.Module):
        def forward(self, x):
            return classifier.model(x) - 100 * (torch.arange(10) == 9)

    result = dive(pellucid.adapt(NeverNine(), returns="logits")).explain(images[:2], target=[9, 8])
    assert result.found.tolist() == [False, True]
    assert result[0].instances.shape == (0, 1, 8, 8) and "50 steps" in result[0].reason
    assert any("None found" in text for text in drawn_texts(result.plot()))
    assert result.to_frame()["found"].tolist()[:2] == [False, True]


def test_a_row_depends_on_neither_batch_nor_workers_nor_threads(dive, images, monkeypatch):
    explainer = dive(steps=8, probability=0.55)  # A long descent amplifies rounding, which differs between batches.
    together = explainer.explain(images[:12])
    assert together.found.sum() >= 6
    with ThreadPoolExecutor(3) as pool:
        alone = [result[0] for result in pool.map(explainer.explain, images[:12, None])]
    monkeypatch.setattr("pellucid_dive.generator.latent_space.LatentSpace.batch_capacity", lambda self, layout: 8)
    for rows in (alone, dive(steps=8, probability=0.55, n_jobs=2).explain(images[:12])):
        for ours, theirs in zip(rows, together, strict=True):
            np.testing.assert_allclose(ours.instances / 16, theirs.instances / 16, atol=2e-4)


def test_no_row_of_a_default_search_depends_on_its_batch(dive, images):
    explainer = dive()
    gaps = [
        np.abs(explainer.explain(image[None])[0].instances - row.instances).max() / 16
        for image, row in zip(images, explainer.explain(images), strict=True)
    ]
    assert np.median(gaps) < 1e-4 and max(gaps) < 0.01


def test_nothing_outside_is_touched(classifier, images):
    before, given = torch.get_rng_state(), images.copy()
    given.flags.writeable = False
    with torch.inference_mode():
        explainer = method("dive", classifier, epochs=1, masks="fisher", steps=2).fit(given)
        assert len(explainer.explain(torch.utils.data.TensorDataset(torch.tensor(images), torch.zeros(24)))) == 24
    assert torch.equal(torch.get_rng_state(), before)
    assert classifier.model.training and all(parameter.grad is None for parameter in classifier.model.parameters())


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype(np.uint8),
        lambda x: x[:, 0].astype(np.float64),
        lambda x: x.transpose(0, 2, 3, 1),
        lambda x: torch.tensor(x).bfloat16(),
    ],
)
def test_answers_come_in_the_inputs_own_form(dive, classifier, images, form):
    given = form(images)
    result = dive().explain(given)
    assert result.found.mean() >= 0.9
    answers = result[0].instances
    assert (type(answers), answers.dtype, answers.shape[1:]) == (type(given), given.dtype, given.shape[1:])
    confirm(result, classifier)


def test_a_keras_twin_gets_the_same_answers(dive, classifier, images):
    layers = [keras.layers.Flatten(), keras.layers.Dense(32, "tanh"), keras.layers.Dense(10, "softmax")]
    twin = keras.Sequential([keras.Input((8, 8, 1)), *layers])
    twin.set_weights([weight.detach().numpy().T for weight in classifier.model.parameters()])
    result = dive(pellucid.adapt(twin, returns="probabilities")).explain(images[:4].transpose(0, 2, 3, 1))
    for ours, theirs in zip(result, dive().explain(images[:4]), strict=True):
        assert_allclose(ours.instances[..., 0], theirs.instances[:, 0], atol=0.05)


@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_a_sigmoid_that_has_rounded_to_one_is_still_flipped(dive, images, framework):
    weights = 0.8 * np.repeat([1, -1], 32)[:, None].astype(np.float32)
    if framework == "torch":
        model = nn.Sequential(nn.Flatten(), nn.Linear(64, 1, bias=False), nn.Sigmoid(), nn.Flatten(0))
        model[1].weight.data = torch.tensor(weights.T)
    else:
        model = keras.Sequential(
            [keras.Input((1, 8, 8)), keras.layers.Flatten(), keras.layers.Dense(1, "sigmoid", False)]
        )
        model.set_weights([weights])
    adapter = pellucid.adapt(model, returns="probabilities")
    sure = images[:4] * np.repeat([1, 0.3], 4)[:, None].astype(np.float32)
    assert (adapter.predict(sure) == 1).all()
    result = dive(adapter).explain(sure)
    assert result.found.all()
    confirm(result, adapter)


def test_keras_works_when_tensorflow_is_imported_first():
    code = """
        import tensorflow, keras, numpy as np, pellucid
        model = keras.Sequential([keras.Input((8, 8)), keras.layers.Flatten(), keras.layers.Dense(2)])
        images = np.random.default_rng(0).random((8, 8, 8))
        dive = pellucid.registry.get("dive")(pellucid.adapt(model, returns="logits"), epochs=1, steps=2)
        print(len(dive.fit(images).explain(images)))
    """
    assert python(code).split() == ["8"]


def test_the_walk_reports_what_the_model_says(dive, classifier, images, tmp_path):
    predicted = classifier.labels(images[:3])
    for target in (None, predicted):
        walk = dive().walk(images[:3], target, probabilities=[0.2, 0.5, 0.8])
        for row, label in enumerate(walk.targets):
            real = classifier.probabilities(walk.instances[row])[:, classifier.classes.index(label)]
            assert_allclose(walk.probabilities[row], real, atol=1e-5)
        assert_allclose(walk.probabilities, [[0.2, 0.5, 0.8]] * 3, atol=0.01)
    walk.save(tmp_path / "walk.pellucid")
    assert f"towards {predicted[0]}" in drawn_texts(pellucid.load(tmp_path / "walk.pellucid").plot())


def test_the_explainer_the_generator_and_the_result_are_saved(fitted, classifier, images, tmp_path):
    expected = fitted.explain(images[:2])
    for name, thing in {"explainer": fitted, "generator": fitted.trained, "result": expected}.items():
        thing.save(tmp_path / f"{name}.pellucid")
    by_path = method("dive", classifier, generator=tmp_path / "generator.pellucid")
    by_path.save(tmp_path / "by_path.pellucid")
    by_object = method("dive", classifier, generator=Generator.load(tmp_path / "generator.pellucid"))
    (tmp_path / "generator.pellucid").unlink()
    loaded = [pellucid.load(tmp_path / f"{name}.pellucid", classifier) for name in ("explainer", "by_path")]
    for result in (pellucid.load(tmp_path / "result.pellucid"), *(e.explain(images[:2]) for e in (*loaded, by_object))):
        assert_array_equal(result[1].instances, expected[1].instances)


class Projection:
    """A user's generator, in the model's own layout and range."""

    def __init__(self, images):
        flat = torch.tensor(images).flatten(1)
        self.mean, self.axes = flat.mean(0), torch.linalg.svd(flat - flat.mean(0), full_matrices=False)[2][:12]

    def encode(self, images):
        return (images.flatten(1) - self.mean) @ self.axes.T

    def decode(self, codes):
        return (codes @ self.axes + self.mean).view(-1, 1, 8, 8)


def test_a_users_generator(classifier, digits, images, tmp_path):
    generator = Projection(digits[0])
    explainer = method("dive", classifier, generator=generator, masks="fisher")
    with pytest.raises(NotFittedError, match="value_range"):
        explainer.explain(images)
    result = explainer.fit(digits[0]).explain(images)
    assert result.found.mean() >= 0.9
    confirm(result, classifier)
    unpruned = attrs.evolve(explainer, prune=False).fit(digits[0]).explain(images)[0]
    moved = (unpruned.extras["latent_changes"] @ generator.axes.numpy()).reshape(-1, 1, 8, 8)
    assert_allclose(unpruned.instances, (images[0] + moved).clip(0, 16), atol=1e-3)
    explainer.save(tmp_path / "dive.pellucid")
    with pytest.raises(OptionError, match="'generator'"):
        pellucid.load(tmp_path / "dive.pellucid", classifier)
    again = pellucid.load(tmp_path / "dive.pellucid", classifier, generator=generator).explain(images)
    assert_array_equal(again[0].instances, result[0].instances)


def test_a_diffusers_autoencoder_on_grey_images_of_odd_size(tmp_path):
    from diffusers import AutoencoderKL

    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    torch.manual_seed(0)
    AutoencoderKL(block_out_channels=[8, 8], norm_num_groups=2, **blocks).save_pretrained(tmp_path)
    model = pellucid.adapt(nn.Sequential(nn.Flatten(), nn.Linear(99, 2)), returns="logits")
    model.model[1].weight.data *= 10
    result = method("dive", model, generator=tmp_path, value_range=(0, 1), count=2).explain(torch.rand(2, 9, 11))
    assert result.found.all()
    confirm(result, model)


@pytest.mark.parametrize("name", ["xGEM", "xGEM+", "xGEM++", "DiVE--"])
def test_the_papers_baselines_give_decoded_images(classifier, digits, images, name):
    explainer = method("dive", classifier, epochs=4, **BASELINES[name]).fit(digits[0][:600])
    result = explainer.explain(images)
    confirm(result, classifier)
    row = next(row for row in result if row.found)
    code = explainer.trained.encode(torch.tensor(row.original[None]) / 8 - 1)[0]
    decoded = explainer.trained.decode(code + torch.tensor(row.extras["latent_changes"]))
    assert_allclose(row.instances, (decoded.clamp(-1, 1) + 1) * 8, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x[:, :, :7], r"trained on \(1, 8, 8\)"),
        (lambda x: x.repeat(3, axis=1), r"trained on \(1, 8, 8\)"),
        (lambda x: np.where(np.arange(24)[:, None, None, None] == 5, np.nan, x), "Image 5 has NaN"),
        (lambda x: x * 16, "run from 0 to 256"),
        (lambda x: x[:0], "empty"),
    ],
)
def test_images_that_do_not_suit_the_generator_are_refused(dive, images, change, cause):
    with pytest.raises(DataError, match=cause):
        dive().explain(change(images))


def test_explaining_before_fitting_is_refused(classifier, images):
    with pytest.raises(NotFittedError, match=r"fit\(images\)"):
        method("dive", classifier).explain(images)


@pytest.mark.parametrize("side", [8, 64])
def test_a_step_is_no_longer_in_a_large_code(side):
    class Itself:
        encode = decode = staticmethod(torch.clone)

    spied = []

    class Mean(nn.Module):
        def forward(self, x):
            spied.append(x.detach())
            return 10 * (x.mean((1, 2)) - 0.9)

    model, image = pellucid.adapt(Mean(), returns="logits"), torch.full((1, side, side), 0.5)
    plain = {"proximity": 0, "diversity": 0, "adaptive": False, "count": 1, "steps": 1}
    method("dive", model, generator=Itself(), value_range=(0, 1), **plain).explain(image)
    assert (spied[-1] - spied[-2]).norm().item() == pytest.approx(0.2 * 0.5 * 32**0.5, rel=0.01)


def test_the_range_may_be_an_array(dive, images):
    results = [dive(value_range=ends, steps=2).explain(images[:2]) for ends in ((0, 16), np.array([0, 16]))]
    np.testing.assert_array_equal(*(result[0].instances for result in results))
