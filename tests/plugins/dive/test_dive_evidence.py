import attrs
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image
from scipy import linalg
from torch import nn

import pellucid
from benchmarks.quality.dive import celeba
from pellucid import Counterfactual, Counterfactuals, OptionError
from pellucid.data import ImageLayout
from pellucid_dive import audit, measures, plot_success
from support.helpers import drawn_texts, method

rng = np.random.default_rng(0)


def made(changes, originals=None, targets=None):
    """A result in which each image has the given counterfactuals, and a change is its own latent change."""
    rows = []
    for number, moves in enumerate(changes):
        original = np.zeros((8, 8)) if originals is None else originals[number]
        moves, target = np.reshape(moves, (-1, 8, 8)), 1 if targets is None else targets[number]
        ones, extras = np.ones(len(moves)), {"latent_changes": moves.reshape(-1, 64)}
        fields = {"predictions": target * ones, "probabilities": ones, "distances": ones, "extras": extras}
        about = {"original": original, "original_prediction": 1 - target, "original_probability": 0.0}
        rows.append(Counterfactual(target=target, instances=original + moves, **about, **fields))
    info = pellucid.Info(method="dive", options={}, seed=0, versions={}, rows=0, seconds=0.0)
    return Counterfactuals(info=info, rows=tuple(rows), layout=ImageLayout(1, 8, 8, "none"), value_range=(0, 1))


def pixel(number):
    return np.eye(64)[number]


def says(number):
    return pellucid.adapt(lambda x: x.reshape(-1, 64)[:, number] - 0.5, returns="logits")


def flat(x):
    return x.reshape(-1, 64)


def test_the_shares_count_what_they_say():
    result = made([[pixel(0), pixel(0) + pixel(1)], [np.ones(64)], []])
    assert measures.validity(result) == pytest.approx(2 / 3)
    assert measures.success(result, says(1)) == pytest.approx(1 / 3)
    assert measures.twin_transfer(result, says(1)) == pytest.approx(2 / 3)
    assert measures.blur_survival(result, says(0), sigma=2) == pytest.approx(1 / 3)
    assert measures.attributes_changed(result, {"a": says(0), "b": says(5)}) == pytest.approx(4 / 3)
    assert measures.confounding(result, says(5)) == {1: {"changed": 1 / 3, "shares": {0: 2 / 3, 1: 1 / 3}}}
    with pytest.raises(OptionError, match="lacks the class 1"):
        measures.success(result, pellucid.adapt(says(1), classes=["no", "yes"]))


def test_the_measures_of_identity():
    result = made([pixel(2), 3 * pixel(0)], originals=np.eye(64)[:2].reshape(2, 8, 8))
    assert measures.similarity(result, flat) == pytest.approx((2**-0.5 + 10**-0.5) / 2)
    assert measures.verification_accuracy(result, flat) == 0.5
    assert measures.latent_closeness(result, flat) == 0.5
    assert "mine" in drawn_texts(plot_success({"mine": result}, says(0), flat))


def test_the_ground_truth_of_confounding():
    y, attribute = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    images = (np.outer(y, pixel(0)) + np.outer(attribute, pixel(1))).reshape(4, 8, 8)
    assert measures.confounding_truth(says(0), images, y, attribute) == {0: 0, 1: 0}
    assert measures.confounding_truth(says(1), images, y, attribute) == {0: 1, 1: 1}


def test_the_frechet_distance_and_its_split():
    a, b = rng.normal(size=(50, 4)), rng.normal(size=(70, 4)) @ rng.normal(size=(4, 4)) + 1
    first, second = np.cov(a.T), np.cov(b.T)
    expected = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(first + second - 2 * linalg.sqrtm(first @ second).real)
    assert_allclose(measures.frechet_distance(a, b), expected)
    real = rng.normal(size=(40, 64)) + np.outer(np.repeat([9, -9], 20), pixel(0))
    split = measures.frechet_split(made(real[:20] + 2 * pixel(3)), says(0), real.reshape(-1, 8, 8), flat)
    assert split["present"] == pytest.approx(4) and np.isnan(split["absent"]) and split["overall"] > 50


def test_the_audit_ranks_directions_and_tells_shift_from_drift(tmp_path):
    targets = np.arange(100) % 2
    main = np.outer(2 * targets - 1, pixel(0))
    changes = np.where(np.arange(100)[:, None] < 70, main, pixel(9)) + 0.3 * pixel(20) + rng.normal(0, 0.02, (100, 64))
    attributes = {"tint": lambda x: flat(x)[:, 0], "haze": lambda x: flat(x)[:, 20]}
    found = audit(made(changes, rng.normal(size=(100, 8, 8)), targets), attributes, directions=3)
    assert [direction.share for direction in found] == [0.7, 0.3]
    assert sorted(found[1].rows) == list(range(70, 100)) and found[0].attributes == ("tint",)
    assert found.leans_on == ["tint"]
    shifts = {(shift.attribute, shift.target): shift for shift in found.shifts}
    assert shifts["tint", 1].low < 0.7 < shifts["tint", 1].high
    assert_allclose([shifts["haze", 1].mean, shifts["haze", 1].drift], [0, 0.3], atol=0.01)
    found.save(tmp_path / "audit.pellucid")
    loaded = pellucid.load(tmp_path / "audit.pellucid")
    assert str(loaded) == str(found) and "Direction 1: 70% of images; moves tint" in drawn_texts(loaded.plot())


def test_the_audits_intervals_hold_as_often_as_they_claim():
    held = []
    for _ in range(100):
        shared = rng.normal(size=(30, 1, 64)) + rng.normal(0, 0.1, (30, 3, 64))
        found = audit(
            made(shared, targets=np.arange(30) % 2), {"any": lambda x: flat(x)[:, :3]}, directions=1, confidence=0.8
        )
        held.append(all(shift.low <= 0 <= shift.high for shift in found.shifts))
    assert 0.78 <= np.mean(held) < 1


def test_a_planted_background_is_found_for_the_model_that_uses_it(digits):
    images, labels = (values[digits[1] < 2] for values in digits)
    images = images / 16
    images[:, :, :, [0, 7]] = rng.random((len(images), 1, 1, 1))
    shape = images[labels == 1].mean(axis=0) - images[labels == 0].mean(axis=0)
    shape[:, :, [0, 7]] = 0
    border = np.broadcast_to(np.isin(range(8), [0, 7]), shape.shape)
    explainer, verdicts = None, []
    for weights in (0.2 * shape + border, shape):
        model = nn.Sequential(nn.Flatten(), nn.Linear(64, 1))
        model[1].weight.data = torch.tensor(weights, dtype=torch.float32).view(1, 64)
        model[1].bias.data = -(model[1].weight @ torch.tensor(images.mean(axis=0)).flatten()).detach()
        adapter = pellucid.adapt(model, returns="logits")
        explainer = explainer or method("dive", adapter, epochs=25).fit(images)
        result = attrs.evolve(explainer, adapter=adapter, generator=explainer.trained).explain(images[:100])
        verdicts.append(audit(result, {"background": lambda x: x[:, 0, :, 0].mean(axis=1)}))
    assert verdicts[0].leans_on == ["background"] and verdicts[0][0].attributes == ("background",)
    assert verdicts[1].leans_on == []


def test_the_celeba_benchmark_reads_its_folder(tmp_path):
    (tmp_path / "img_align_celeba").mkdir()
    for number in (1, 2, 3):
        Image.new("RGB", (178, 218), (80 * number, 0, 0)).save(tmp_path / "img_align_celeba" / f"00000{number}.jpg")
    lines = ["3", "Male Smiling ", "000003.jpg -1 -1", "000001.jpg  1 -1", "000002.jpg -1  1"]
    (tmp_path / "list_attr_celeba.txt").write_text("\n".join(lines))
    images, attributes = celeba.load(tmp_path, size=16)
    assert images[2].shape == (3, 16, 16) and images[2][0].mean() == pytest.approx(240 / 255, abs=0.01)
    assert attributes["Smiling"].tolist() == [False, True, False] and attributes["Male"].tolist() == [
        True,
        False,
        False,
    ]
