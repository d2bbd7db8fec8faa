"""By default nothing that DiVE saves holds a fitted image, and it still finds marks."""

import io
import zipfile

import numpy as np
import pytest
import torch

import pellucid
from pellucid_dive import Generator
from pellucid_dive.search import stand_ins
from support import planted
from support.helpers import method

IMAGES = planted.with_traits(planted.add_mark)
MODEL = planted.model_of(planted.sees_mark)


class Itself:
    encode = decode = staticmethod(torch.clone)


def images_in(path):
    """How many fitted images the file holds, by their likeness to any of its rows of as many numbers."""
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
    size = IMAGES[0].size
    rows = [array.reshape(-1, size) for array in arrays if array.size and array.size % size == 0]
    # Without the mark and the scenes' mean, which many images share.
    own = np.delete(np.vstack([IMAGES.reshape(-1, size), *rows]), np.flatnonzero(IMAGES[::2].std(0) < 1e-4), axis=1)
    own = own[own.std(axis=1) > 0]
    return int((np.corrcoef(own)[: len(IMAGES), len(IMAGES) :] > 0.9).any(axis=1).sum())


def share_on_mark(result):
    return planted.share_on_mark(np.concatenate([row.instances - row.original for row in result]))


def test_no_file_holds_an_image_and_each_finds_the_mark_in_one_plain_image(tmp_path):
    explainer, generator, checkpoint = (tmp_path / name for name in ("explainer", "generator", "checkpoint"))
    fitted = method("dive", MODEL, epochs=1, steps=1).fit(IMAGES, checkpoint=checkpoint)
    fitted.save(explainer)
    fitted.trained.save(generator)
    assert [images_in(path) for path in (explainer, generator, checkpoint)] == [0, 0, 0]
    plain = planted.scenes(1, seed=1)
    for loaded in (pellucid.load(explainer, MODEL), method("dive", MODEL, generator=generator, steps=1)):
        assert share_on_mark(loaded.explain(plain)) > 0.999


@pytest.mark.parametrize("donors", [0, 2])
@pytest.mark.parametrize("keep_images", [False, True])
def test_codes_that_would_decode_to_the_images_are_kept_only_on_request(keep_images, donors, tmp_path):
    method("dive", MODEL, generator=Itself(), keep_images=keep_images, donors=donors).fit(IMAGES).save(tmp_path / "a")
    assert images_in(tmp_path / "a") == len(IMAGES) * keep_images


def test_real_images_that_were_kept_come_back(tmp_path):
    method("dive", MODEL, epochs=1, keep_images=True).fit(IMAGES).trained.save(tmp_path / "generator")
    assert len(Generator.load(tmp_path / "generator").donors) == images_in(tmp_path / "generator") == len(IMAGES)


def test_a_mark_that_moves_about_is_found():
    images = planted.with_traits(planted.add_dot_anywhere)
    dive = method("dive", planted.model_of(planted.sees_dot), epochs=1, steps=1).fit(images)
    assert dive.explain(planted.scenes(8, seed=1)).found.all()


def test_what_only_four_images_show_leaves_no_trace():
    images = torch.zeros(60, 1, 16, 16)
    images[..., 8:, :] = torch.rand(60, 1, 8, 16, generator=torch.Generator().manual_seed(0)) / 2 - 0.25
    images[:4, :, :3, :3] = 0.3

    def shows_corner():
        return bool((stand_ins.of(images, 0)[..., :8, :].abs().sum((1, 2, 3)) > 0)[:14].any())  # Those not rolled.

    assert not shows_corner()
    images[4:16] = images[0]
    assert not shows_corner()
    images[16, :, :3, :3] = 0.3
    assert shows_corner()


@pytest.mark.parametrize(
    "vary",
    [
        lambda image, number: image,
        lambda image, number: image * (1 - number / 40) + 0.2 * torch.randn_like(image),
        lambda image, number: image.roll((number % 3, number // 4), (1, 2)).flip([2] * (number % 2)),
    ],
)
def test_no_stand_in_shows_an_image_that_is_repeated(vary):
    torch.manual_seed(0)
    originals = torch.nn.functional.interpolate(torch.rand(20, 3, 8, 8) * 2 - 1, 32, mode="bilinear")
    made = stand_ins.of(torch.stack([vary(image, number) for image in originals for number in range(12)]), 0)
    correlations = np.corrcoef(made.flatten(1), originals.flatten(1))[: len(made), len(made) :]
    assert correlations.max() < 0.5  # Each of 20 equal parts has 0.22.
