import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torch import nn

import pellucid
from pellucid import DataError, FileError, OptionError
from pellucid_dive import ImageFolder
from support.helpers import method

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 9, 13, 3), np.uint8)
FLOATS = PIXELS.astype(np.float32) / 255
torch.manual_seed(0)
MODEL = pellucid.adapt(nn.Sequential(nn.Flatten(), nn.Linear(351, 2)), returns="logits")


def dive(**options):
    return method("dive", MODEL, **{"epochs": 3, "batch_size": 4, "filters": 2} | options)


def weights(explainer):
    return nn.utils.parameters_to_vector(explainer.trained.network.parameters())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a").mkdir()
    for number, image in enumerate(PIXELS):
        Image.fromarray(image).save(tmp_path / "a" / f"{number:02}.PNG")
    for stray in ("notes.txt", "._00.png"):
        (tmp_path / stray).write_text("no picture")
    return tmp_path


class Interrupted(torch.utils.data.Dataset):
    def __init__(self, after):
        self.left = after

    def __len__(self):
        return len(FLOATS)

    def __getitem__(self, number):
        self.left -= 1
        if self.left == 0:
            raise KeyboardInterrupt
        return torch.tensor(FLOATS[number]), "a label"


def test_the_generator_learns_to_reconstruct(fitted, images):
    unit = torch.tensor(images) / 8 - 1
    error = (fitted.trained.decode(fitted.trained.encode(unit)[0]) - unit).square().mean()
    assert error < 0.5 * unit.var(dim=0).mean()


def test_arrays_datasets_and_folders_train_alike(folder):
    expected = weights(dive().fit(FLOATS))
    for source in (Interrupted(-1), folder, str(folder), FLOATS.transpose(0, 3, 1, 2), torch.tensor(FLOATS)):
        assert_array_equal(weights(dive().fit(source)), expected)
    assert not torch.equal(weights(dive(seed=1).fit(FLOATS)), expected)


def test_a_folders_generator_serves_any_range_but_guesses_none(folder):
    generator = dive().fit(folder).trained
    assert dive(generator=generator, steps=1).explain(PIXELS).value_range[1].tolist() == [255] * 3
    with pytest.raises(DataError, match="value_range"):
        dive(generator=generator).explain(FLOATS * 2 - 1)
    assert len(dive(generator=generator, value_range=(-1, 1), steps=1).explain(FLOATS * 2 - 1)) == 12


@pytest.mark.parametrize("in_file", [False, True])
def test_an_interrupted_training_goes_on_to_the_same_weights(tmp_path, in_file):
    checkpoint = tmp_path / "training.pellucid" if in_file else None
    explainer = dive()
    with pytest.raises(KeyboardInterrupt):
        explainer.fit(Interrupted(55), checkpoint=checkpoint)
    resumed, whole = Interrupted(-1), Interrupted(-1)
    explainer = (dive() if in_file else explainer).fit(resumed, checkpoint=checkpoint)
    assert_array_equal(weights(explainer), weights(dive().fit(whole)))
    assert resumed.left - whole.left == 2 * len(FLOATS)


def test_a_checkpoint_of_another_training_is_neither_used_nor_overwritten(tmp_path):
    dive().fit(FLOATS, checkpoint=(path := tmp_path / "training.pellucid"))
    before = path.read_bytes()
    with pytest.raises(FileError, match="other pixels"):
        dive().fit(FLOATS[::-1], checkpoint=path)
    assert path.read_bytes() == before


def test_diverging_training_keeps_the_last_good_checkpoint(tmp_path):
    with pytest.raises(OptionError, match=r"diverged.*learning_rate"):
        dive(learning_rate=1e30).fit(FLOATS, checkpoint=tmp_path / "training.pellucid")
    assert_array_equal(
        weights(dive().fit(FLOATS, checkpoint=tmp_path / "training.pellucid")), weights(dive().fit(FLOATS))
    )


def test_a_users_perceptual_module_sees_images_as_the_model_does():
    seen = []

    class Features(nn.Module):
        def forward(self, images):
            seen.append(images.detach())
            return [images.diff(dim=1), images.mean((1, 2))]

    trained = weights(dive(perceptual=Features()).fit(PIXELS))
    assert_allclose(seen[0], PIXELS, atol=1e-3)
    assert not torch.equal(trained, weights(dive().fit(PIXELS)))


@pytest.mark.parametrize("kind", ["ResNet", "ViT"])
def test_a_transformers_network_as_the_perceptual_loss(tmp_path, kind):
    import transformers

    sizes = {
        "ResNet": {"embedding_size": 4, "hidden_sizes": [8, 8], "depths": [1, 1]},
        "ViT": {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 8},
    }
    getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**sizes[kind])).save_pretrained(
        tmp_path
    )
    assert not torch.equal(weights(dive(perceptual=tmp_path).fit(FLOATS)), weights(dive().fit(FLOATS)))


@pytest.mark.parametrize("option", ["perceptual", "generator"])
def test_a_pretrained_network_that_cannot_be_loaded_is_named(tmp_path, option):
    with pytest.raises(OptionError, match=f"{tmp_path.name}.*cannot be loaded"):
        dive(**{option: tmp_path}).fit(FLOATS)


def test_an_unreadable_or_odd_sized_picture_is_named(folder):
    Image.new("RGB", (20, 20)).save(folder / "large.jpg")
    with pytest.raises(DataError, match=r"large.jpg has shape.*size="):
        dive().fit(folder)
    assert dive().fit(ImageFolder(folder, size=(9, 13))).trained.network.design.width == 13
    (folder / "cut.png").write_bytes((folder / "a" / "00.PNG").read_bytes()[:200])
    with pytest.raises(DataError, match=r"cut.png cannot be read"):
        dive().fit(folder)


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    grey = PIXELS[0, :, :, 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.dstack([0 * grey, 255 - grey])).save(tmp_path / "transparent.png")
    pictures = ImageFolder(tmp_path)
    for number in range(3):
        assert_allclose(pictures[number], grey[None] / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (FLOATS[:, :7], "sides from 8 to 512"),
        (FLOATS[:1], "at least two"),
        (FLOATS * 0, "Every pixel"),
        (FLOATS + np.inf, "NaN or infinite"),
        (iter(FLOATS), "Dataset with a length"),
        ("no such folder", "not a folder"),
    ],
)
def test_unusable_training_images_are_refused(images, cause):
    with pytest.raises(DataError, match=cause):
        dive().fit(images)
