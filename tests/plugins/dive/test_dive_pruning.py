import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from pellucid_dive.auditing import control
from pellucid_dive.changes import detail, forms
from pellucid_dive.images import regions, visibility
from pellucid_dive.search import edits, pruning
from support import planted
from support.helpers import method

seeds = st.integers(0, 2**16)


def noise(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def images():
    return planted.with_traits(planted.add_red, planted.add_mark)


@pytest.fixture(scope="module")
def explain(images):
    generator = method("dive", planted.model_of(planted.sees_mark), epochs=5).fit(images).trained
    return lambda logit, **options: method("dive", planted.model_of(logit), generator=generator, **options).explain(
        images[:20]
    )


def changes(result):
    return np.concatenate([row.instances - row.original for row in result])


def test_places_that_the_model_cannot_see_are_left_alone(explain):
    result = explain(planted.sees_mark)
    assert result.found.all() and planted.share_on_mark(changes(result)) > 0.999


def test_colour_that_the_model_cannot_see_is_left_alone(explain):
    def sees_grey(images):
        return 60 * (images.mean((1, 2, 3)) - 0.5)

    colourfulness = [np.ptp(changes(explain(sees_grey, prune=prune)), axis=1).mean() for prune in (True, False)]
    assert colourfulness[0] < 0.05 * colourfulness[1]


def test_the_answers_for_one_image_differ_in_kind(explain):
    result = explain(lambda images: planted.sees_red(images) + 0.3 * planted.sees_mark(images))
    assert max(len(row.instances) for row in result) > 1
    for row in result:
        units = torch.nn.functional.normalize(torch.tensor(row.instances - row.original).flatten(1))
        assert (units @ units.T).triu(1).max() < 0.5001


def test_real_images_supply_the_mark_that_the_generator_cannot_draw(explain):
    assert explain(planted.sees_mark, steps=1).found.all()
    assert not explain(planted.sees_mark, steps=1, donors=0).found.any()


def test_a_flip_by_invisible_noise_is_not_found(images):
    class Itself:
        encode = decode = staticmethod(torch.clone)

    signs = noise(0, 3, planted.SIDE, planted.SIDE).sign()
    model = planted.model_of(lambda x: 2000 * ((x - torch.tensor(images[1])) * signs).mean((1, 2, 3)) - 2)
    options = {"generator": Itself(), "value_range": (0, 1), "step_size": 0.01}
    attack = method("dive", model, prune=False, **options).explain(images[1:2])
    assert attack.found.all() and np.abs(changes(attack)).mean() < 2 / 255
    row = method("dive", model, **options).explain(images[1:2])[0]
    assert not row.found and "too faint to see" in row.reason


@pytest.mark.parametrize("side", [16, 32, 224])
def test_a_small_mark_and_a_fine_texture_are_visible_and_faint_noise_is_not(side):
    image = torch.nn.functional.interpolate(0.3 * noise(0, 1, 3, 4, 4), side, mode="bilinear")
    mark = torch.zeros_like(image)
    mark[..., 5:8, 5:8] = 0.5
    stripes = 0.1 * (-1.0) ** torch.arange(side).expand_as(image)
    faint = 4 / 255 * noise(1, *image.shape).sign()
    assert visibility.is_visible(image.expand(3, -1, -1, -1), torch.cat([mark, stripes, faint])).tolist() == [1, 1, 0]


def test_a_change_that_hides_in_a_large_photos_detail_is_not_plain_to_see():
    image = 0.2 * noise(0, 1, 3, 128, 128)
    change = torch.zeros_like(image)
    change[..., 60:76, 60:76] = 0.12 * noise(1, 16, 16).sign()
    assert not visibility.is_plain_to_see(image, change) and visibility.is_plain_to_see(image, 3 * change)


@given(seeds, st.floats(0.01, 0.15), st.booleans())
def test_a_control_is_as_large_as_its_change(seed, size, blank):
    images = (0.4 * noise(seed, 6, 3, 16, 16)).clamp(-1, 1) * (not blank)
    mask = torch.zeros(1, 1, 16, 16)
    mask[..., 2:10, 4:12] = 1
    controls = control.blends(images, mask, torch.full((6,), size), torch.Generator().manual_seed(seed))
    assert_allclose(controls.square().mean((1, 2, 3)).sqrt() / 2, size, rtol=0.02)
    assert (controls != 0).any(1).sum((1, 2)).max() <= 64 and (images + controls).abs().max() <= 1 + 1e-6


@given(seeds)
def test_a_palette_gives_the_targets_mean_and_covariance_of_colour(seed):
    sources = 0.3 * noise(seed, 20, 3, 8, 8)
    targets = torch.einsum("dc,nchw->ndhw", torch.eye(3) + 0.2 * noise(seed, 3, 3), sources.flip(0)) + 0.1
    palette = next(edit for edit in edits.class_edits(sources, targets) if edit.kind == "palette")
    ours, theirs = (images.transpose(0, 1).flatten(1) for images in (palette.apply(sources, None), targets))
    assert_allclose(ours.mean(1), theirs.mean(1), atol=1e-5)
    assert_allclose(ours.cov(), theirs.cov(), atol=0.005)


def test_a_texture_carries_no_mark():
    sources = torch.tensor(2 * planted.scenes() - 1)
    targets = sources.clone()
    targets[planted.MARK_PLACE] = torch.tensor(2 * planted.MARK - 1)
    texture = next(edit for edit in edits.class_edits(sources, targets) if edit.kind == "texture")
    assert planted.share_on_mark(texture.change(sources).numpy()) < 2 * 9 / planted.SIDE**2


def test_masks_and_edits_stay_on_the_device_of_the_images():
    # Tensors on the meta device have no values, and cannot be mixed with those of the host.
    images = torch.empty(8, 3, 48, 48, device="meta")
    cells = regions.in_cells(images)
    mask = regions.widened(regions.smoothed(cells, 1.0))
    overlay = forms.Overlay.pasting(images[:3], regions.in_pixels(mask[:3], images))
    warp = forms.Warp(torch.empty(2, 2, 3, device="meta"), "zeros")
    made = [forms.added_by(change, images) for change in (overlay, warp, detail.Detail.of(images, images).texture(2))]
    made.append(regions.attended(images))
    made.append(regions.smallest_boxes(images, lambda masks: masks.mean((1, 2, 3)) > 0.5, 2))
    made += [*pruning.split_colour(images, images), visibility.is_visible(images, images)]
    made.append(control.control(images, images, torch.Generator()))
    assert {tensor.device.type for tensor in made} == {"meta"}
