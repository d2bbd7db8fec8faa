"""Image sets with a planted bias, and small classifiers for them. All images are 32 x 32, from 0 to 1."""

import functools
import subprocess

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont, ImageOps
from sklearn.cluster import KMeans
from torch import nn

import pellucid
from benchmarks.support.files import data

FONT_PACKAGES = (
    "fonts-aenigma fonts-ukij-uyghur fonts-lmodern fonts-cmu fonts-linex fonts-tiresias fonts-texgyre fonts-paratype"
)
# The paper's split of its 48 characters.
EXPLAINED = "chkosuvwxâìíïóôü"
OTHERS = "abdefgijlmnpqrtyzàáãåèéêëîñòöùúû"


def classifier(images, labels, seed, epochs=6, filters=16):
    """A small convolutional network, trained, as an adapter. `model[:-1]` is its embedding."""
    torch.manual_seed(seed)
    model = nn.Sequential(
        *(nn.Conv2d(images.shape[1], filters, 3, 2, 1), nn.ReLU()),
        *(nn.Conv2d(filters, 2 * filters, 3, 2, 1), nn.ReLU()),
        *(nn.Conv2d(2 * filters, 2 * filters, 3, 2, 1), nn.ReLU(), nn.Flatten()),
        *(
            nn.Linear(2 * filters * images.shape[2] * images.shape[3] // 64, 64),
            nn.ReLU(),
            nn.Linear(64, int(labels.max()) + 1),
        ),
    )
    return trained(model, images, labels, epochs)


def model_and_twin(images, labels, seed):
    """Two classifiers that differ only in the seed of their training."""
    return classifier(images, labels, 10 * seed), classifier(images, labels, 10 * seed + 1)


def oracle_of(images, labels, seed):
    """A larger classifier, for more images, whose answers stand in for the truth."""
    return classifier(images, labels, 10 * seed + 2, epochs=4, filters=24)


def trained(model, images, labels, epochs):
    images, labels = torch.as_tensor(images), torch.as_tensor(labels).long()
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimiser.step()
    return pellucid.adapt(model.eval(), returns="logits")


def padded(name, part):
    """The images and labels of one part of an MNIST-like file."""
    with np.load(data(name)) as file:
        return np.pad(file[f"x_{part}"], ((0, 0), (2, 2), (2, 2)))[:, None].astype(np.float32) / 255, file[f"y_{part}"]


def digits_and_classifier(count):
    """A briefly trained classifier of MNIST, and so many training digits as a tensor, with their labels."""
    images, labels = padded("mnist-30k.npz", "train")
    return classifier(images[:4000], labels[:4000], 0, epochs=2), torch.tensor(images[:count]), labels[:count]


def coloured_digits(part, rows, agreement, seed):
    """MNIST digits, whether each is 5 or more, and whether it is blue rather than red.

    For the share `agreement` of the digits, the colour says which class it is; 0.5 is no bias.
    """
    rng = np.random.default_rng([seed, rows.start])
    images, digits = (values[rows] for values in padded("mnist-30k.npz", part))
    high = digits >= 5
    blue = high == (rng.random(len(high)) < agreement)
    hue = np.where(blue, 0.5, 0) + 0.5 * rng.random(len(high))
    ink = np.stack([1 - hue, np.full_like(hue, 0.3), hue], axis=1).astype(np.float32)
    return images * ink[:, :, None, None], high.astype(int), blue


def blueness(images):
    """From 0 for red ink to 1 for blue."""
    red, _, blue = images.sum(axis=(2, 3)).T
    return blue / (red + blue)


def _glyph(font, character):
    canvas = Image.new("L", (160, 160))
    ImageDraw.Draw(canvas).text((40, 30), character, 255, font)
    box = canvas.getbbox()
    return box and np.asarray(ImageOps.expand(ImageOps.pad(canvas.crop(box), (26, 26)), 3), np.float32) / 255


@functools.cache
def glyphs():
    """(fonts, 48, 1, 32, 32): the explained characters, then the others, in every font that has them all."""
    listed = subprocess.run(["dpkg", "-L", *FONT_PACKAGES.split()], capture_output=True, text=True)
    if listed.returncode:
        raise SystemExit(f"The glyphs need these fonts: apt-get install {FONT_PACKAGES}")
    drawn = []
    for path in sorted(set(listed.stdout.splitlines())):
        if path.endswith((".ttf", ".otf")) and not path.rpartition("/")[2].startswith("elle"):
            font = ImageFont.truetype(path, 64)
            images = [_glyph(font, character) for character in EXPLAINED + OTHERS]
            # A font draws the same sign, or nothing, for each character that it lacks.
            if all(image is not None for image in images) and len({image.tobytes() for image in images}) == 48:
                drawn.append(images)
    return np.unique(np.array(drawn), axis=0)[:, :, None]


def jittered(images, rng):
    """Each image slightly turned, scaled and moved."""
    turn, scale = rng.normal(0, 0.08, len(images)), rng.uniform(0.95, 1.15, len(images))
    cos, sin, (x, y) = scale * np.cos(turn), scale * np.sin(turn), rng.normal(0, 0.04, (2, len(images)))
    maps = torch.tensor(np.stack([cos, -sin, x, sin, cos, y], 1).reshape(-1, 2, 3), dtype=torch.float32)
    grid = nn.functional.affine_grid(maps, list(images.shape), align_corners=False)
    return nn.functional.grid_sample(torch.from_numpy(images), grid, align_corners=False).numpy()


class Glyphs:
    """Fonts in 16 clusters by their look, one for each explained character. A fifth of the fonts is held out."""

    def __init__(self, seed):
        self.images, self.rng = glyphs(), np.random.default_rng(seed)
        self.clusters = KMeans(16, n_init=3, random_state=seed).fit_predict(self.images.reshape(len(self.images), -1))
        self.held_out = self.rng.permutation(len(self.images)) % 5 == 0

    def draw(self, count, characters=range(16), bias=0.0, held_out=False):
        """Images and their characters. The share `bias` has a font of its character's own cluster."""
        labels, fonts = self.rng.choice(characters, count), []
        for label in labels:
            usable = self.held_out == held_out
            tied = usable & (self.clusters == label)
            fonts.append(self.rng.choice(np.flatnonzero(tied if tied.any() and self.rng.random() < bias else usable)))
        return jittered(self.images[fonts, labels], self.rng), labels
