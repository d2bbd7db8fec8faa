import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image

from pellucid import DataError
from pellucid.data import photos

RAMP = np.tile(np.linspace(0, 0.5, 16), (8, 1))
DEEP = (RAMP * 65535).round().astype(np.uint16)


def save(path, form="PNG"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (4, 4)).save(path, form)


def names(paths, root):
    return [path.relative_to(root).as_posix() for path in paths]


def test_a_folder_is_read_through_links_and_whatever_is_left_out_is_counted(tmp_path):
    root = tmp_path / "photos"
    for name in ("cat/a.png", "cat/b.JFIF", "cat/no ending", "cat/.hidden.png", ".git/c.png", "../store/d.png"):
        save(root / name)
    (root / "dog").symlink_to(tmp_path / "store")
    (root / "cat" / "loop").symlink_to(root)
    (root / "cat" / "up").symlink_to(tmp_path)
    (root / "cat" / "gone.png").symlink_to(tmp_path / "nowhere")
    for name in ("e.heic", "f.HEIC"):
        (root / "dog" / name).write_bytes(b"\0\0\0\x18ftypheic")
    folder = photos.PhotoFolder.of(root)
    assert names(folder.paths, root) == ["cat/a.png", "cat/b.JFIF", "cat/no ending", "dog/d.png"]
    assert names(folder.left_out, root) == ["cat/gone.png", "dog/e.heic", "dog/f.HEIC"]
    assert "2 .heic, 1 .png" in folder.notice


def test_a_folder_without_pictures_says_what_it_holds(tmp_path):
    (tmp_path / "a.heic").write_text("?")
    with pytest.raises(DataError, match=r"no pictures.*1 \.heic"):
        photos.PhotoFolder.of(tmp_path)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_grey_tiff_is_read_as_it_looks(dtype, byteorder, photometric, compression, tmp_path):
    stored = ((RAMP if photometric == "minisblack" else 1 - RAMP) * np.iinfo(dtype).max).round().astype(dtype)
    upside_down = [(274, "H", 1, 3)]
    settings = {"byteorder": byteorder, "photometric": photometric, "compression": compression}
    tifffile.imwrite(tmp_path / "scan.tif", stored[::-1, ::-1], extratags=upside_down, **settings)
    assert_allclose(photos.opened(tmp_path / "scan.tif"), 255 * RAMP, atol=0.51)
    with Image.open(tmp_path / "scan.tif") as picture:
        assert_allclose(photos.opened(picture), 255 * RAMP, atol=0.51)


@pytest.mark.parametrize("byteorder", "<>")
def test_a_colour_tiff_of_16_bits(byteorder, tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", np.dstack([DEEP] * 3), byteorder=byteorder, photometric="rgb")
    assert_allclose(np.asarray(photos.opened(tmp_path / "scan.tif"))[..., 1], 255 * RAMP, atol=1)


@pytest.mark.parametrize("ending", ["png", "pgm"])
def test_other_greys_of_16_bits(ending, tmp_path):
    Image.fromarray(DEEP).save(tmp_path / f"scan.{ending}")
    assert_allclose(photos.opened(tmp_path / f"scan.{ending}"), 255 * RAMP, atol=0.51)


def test_a_transparent_grey_of_16_bits_shows_white(tmp_path):
    Image.fromarray(DEEP).save(tmp_path / "scan.png", transparency=0)
    assert_allclose(photos.opened(tmp_path / "scan.png"), np.where(RAMP, 255 * RAMP, 255), atol=0.51)


def test_a_tiff_of_several_pages_is_refused_but_a_preview_is_no_page(tmp_path):
    path = tmp_path / "scan.tif"
    tifffile.imwrite(path, DEEP)
    tifffile.imwrite(path, DEEP[::2, ::2], append=True, subfiletype=1)
    assert_allclose(photos.opened(path), 255 * RAMP, atol=0.51)
    tifffile.imwrite(path, DEEP, append=True)
    with pytest.raises(DataError, match="2 pages"):
        photos.opened(path)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.float32])
def test_pixels_without_a_fixed_range_are_refused(dtype, tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", DEEP.astype(dtype))
    with pytest.raises(DataError, match="no fixed range"):
        photos.opened(tmp_path / "scan.tif")
