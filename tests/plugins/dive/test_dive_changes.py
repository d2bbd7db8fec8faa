"""The changes that an audit estimates from two sets of images, and its words for them."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from pellucid_dive.auditing import wording
from pellucid_dive.auditing.candidates import alignment, proposals
from pellucid_dive.auditing.trials import Proposal
from pellucid_dive.changes import detail, forms, geometry, places
from support import planted

SIDE = 32


def flags(seed):
    """A pole with a flag at its top right, a little different in each image."""
    rng = np.random.default_rng(seed)
    images = np.zeros((96, 1, SIDE, SIDE), np.float32)
    for image in images:
        top, length = rng.integers(7, 9), rng.integers(8, 11)
        image[:, top:25, 11:14] = image[:, top : top + 6, 11 : 13 + length] = rng.uniform(0.6, 1)
    return images


def unit(images):
    return torch.tensor(2 * np.array(images, np.float32) - 1)


def shrunk(images):
    return np.pad(ndimage.zoom(images, (1, 1, 0.75, 0.75), order=1), [(0, 0), (0, 0), (4, 4), (4, 4)])


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (lambda x: np.roll(x, 4, axis=3), "Moving the image 12% to the right"),
        (lambda x: np.roll(x, -4, axis=2), "Moving the image 12% up"),
        (lambda x: x[:, :, ::-1], "Turning the image upside down"),
        (lambda x: x[..., ::-1], "Mirroring the image"),
        (lambda x: np.rot90(x, axes=(2, 3)), "Turning the image 90 degrees anticlockwise"),
        (lambda x: ndimage.rotate(x, -30, (2, 3), reshape=False, order=1), "degrees clockwise"),
        (shrunk, "Shrinking the image to 7"),
    ],
)
def test_a_movement_is_recovered_from_other_images_and_named(move, words):
    warp = geometry.warp(unit(flags(0)), unit(move(flags(1))))
    images, truth = unit(flags(2)), unit(move(flags(2)))
    changes = forms.added_by(warp, images)
    assert (images + changes - truth).square().mean() < 0.15 * (images - truth).square().mean()
    assert words in wording.description(Proposal("warp", warp), changes, "any")


def test_sets_that_differ_in_no_movement_get_no_warp():
    assert geometry.warp(unit(planted.scenes(seed=0)), unit(planted.scenes(seed=1))) is None


def test_a_smooth_shadow_is_recovered():
    light = np.linspace(1, 0.4, planted.SIDE)
    shadow, _ = places.shadings(unit(planted.scenes(600, seed=0)), unit(light * planted.scenes(600, seed=1)))
    images = planted.scenes(10, seed=2)
    assert_allclose(shadow(unit(images), torch.arange(10)), unit(light * images), atol=0.1)


def test_coarse_pixels_are_recovered():
    def coarse(images):
        return torch.nn.functional.avg_pool2d(images, 2).repeat_interleave(2, 2).repeat_interleave(2, 3)

    sources, targets, images = 0.3 * torch.randn(3, 200, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    assert_allclose(detail.block_map(sources, coarse(targets))(images, None), coarse(images), atol=0.1)


def test_every_change_is_the_same_once_restored_and_fits_any_shape():
    sources, targets = (unit(planted.scenes(40, seed)[..., :13]) for seed in (0, 1))
    made = [proposal.change for proposal in proposals.from_differences(sources, targets.flip(2) * 0.8)]
    made.append(forms.Warp(torch.eye(2, 3)[None] * 0.9, "border"))
    for change in made:
        restored = forms.restore(forms.dump(change), sources.device)
        assert torch.equal(forms.added_by(restored, sources), forms.added_by(change, sources))


@given(st.integers(0, 2**16))
def test_a_named_place_holds_most_of_the_change(seed):
    rng = np.random.default_rng(seed)
    changes = np.zeros((4, 1, 30, 30), np.float32)
    for _ in range(rng.integers(1, 4)):
        (top, bottom), (left, right) = (np.sort(rng.choice(31, 2, replace=False)) for _ in range(2))
        changes[..., top:bottom, left:right] = rng.uniform(0.1, 1)
    place = wording.place(torch.tensor(changes))
    halves = {
        "top": np.s_[..., :15, :],
        "bottom": np.s_[..., 15:, :],
        "left": np.s_[..., :15],
        "right": np.s_[..., 15:],
    }
    for side in set(place.split()) & set(halves):
        assert (changes[halves[side]] > 0).sum() >= 0.7 * (changes > 0).sum()


def test_a_background_all_round_is_not_at_the_top():
    changes = torch.full((4, 3, 30, 30), 0.1)
    changes[..., :10, :] = 0.5
    changes[..., 7:23, 7:23] = 0
    assert wording.place(changes) == "away from the middle"


def with_watermark(images, seed):
    """A white cross, half transparent, anywhere. Also how much it covers of each pixel."""
    centres = np.random.default_rng(seed).integers(2, planted.SIDE - 2, size=(len(images), 2))
    cover = torch.zeros_like(images[:, :1])
    for image, (down, across) in zip(cover, centres, strict=True):
        image[:, down, across - 2 : across + 3] = image[:, down - 2 : down + 3, across] = 0.5
    return images + cover * (1 - images), cover


def test_images_are_lined_up_on_a_moving_watermark():
    plain, others = (2 * torch.tensor(planted.scenes(200, seed)) - 1 for seed in (0, 1))
    marked, cover = with_watermark(plain, seed=0)
    mark = alignment.moving_mark(alignment.first_templates(marked, cover), marked, others)
    errors = mark(others, torch.arange(200)) - with_watermark(others, seed=0)[0]
    assert len(mark.gain) == 200 and errors.norm() < 0.25 * (marked - plain).norm()


def test_images_without_a_mark_cannot_be_lined_up():
    plain, others = (2 * torch.tensor(planted.scenes(60, seed)) - 1 for seed in (0, 1))
    assert alignment.moving_mark(alignment.first_templates(plain, plain[:, :1].abs()), plain, others) is None
