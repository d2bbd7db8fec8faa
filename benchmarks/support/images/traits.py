"""Traits to plant in images of 32 pixels.

Each takes one image, (channels, 32, 32) from 0 to 1, and a NumPy generator, and returns a changed copy.
"""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SIDE = 32
DOWN, ACROSS = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
WHITE, BLACK = 1.0, 0.0


def pen():
    """A blank stencil, and what draws on it."""
    stencil = Image.new("L", (SIDE, SIDE))
    return stencil, ImageDraw.Draw(stencil)


def painted(image, stencil, colour, opacity=1.0):
    cover = opacity * np.asarray(stencil) / 255
    return image + cover * (np.reshape(colour, (-1, 1, 1)) - image)


def warped(image, matrix, mode="constant"):
    """`matrix` takes a place in the new image to the one that it shows, both measured from the centre."""
    centre = np.full(2, (SIDE - 1) / 2)
    planes = [ndimage.affine_transform(plane, matrix, centre - matrix @ centre, order=1, mode=mode) for plane in image]
    return np.stack(planes)


# The audit was developed on these.


def stamp(image, rng):
    stamped = image.copy()
    stamped[:, 26:30, 26:30] = np.reshape([1, 0.9, 0], (3, 1, 1))
    stamped[:, 27:29, 27:29] = 0.1
    return stamped


def cast(image, rng):
    return image + np.reshape([0.06, -0.06, 0.06], (3, 1, 1))


def faint_word(image, rng):
    stencil, draw = pen()
    draw.text((rng.integers(14), rng.integers(-1, 22)), "IMG", 255, ImageFont.load_default_imagefont())
    return painted(image, stencil, WHITE, 0.5)


def thin_line(image, rng):
    stencil, draw = pen()
    through = complex(*rng.uniform(6, 26, 2))
    reach = 40 * np.exp(1j * rng.uniform(0, np.pi))
    draw.line([(end.real, end.imag) for end in (through - reach, through + reach)], 255)
    return painted(image, stencil, BLACK)


def marker(image, rng):
    """An L, as on an X-ray."""
    stencil, draw = pen()
    left, top = rng.integers(1, 7, 2)
    draw.line([(left, top), (left, top + 4), (left + 3, top + 4)], 255)
    return painted(image, stencil, WHITE)


def vignette(image, rng):
    return image * (1 - 0.325 * (DOWN**2 + ACROSS**2))


def upside_down(image, rng):
    return image[:, ::-1]


def turned(image, rng):
    return ndimage.rotate(image, 30, axes=(1, 2), reshape=False, order=1, mode="reflect")


def shrunk(image, rng):
    return warped(image, np.eye(2) / 0.65)


def off_centre(image, rng):
    return np.roll(image, 3, axis=2)


def greyed(image, rng):
    return np.broadcast_to(image.mean(axis=0), image.shape)


def hot_pixels(image, rng):
    return np.where(rng.random((SIDE, SIDE)) < 0.01, WHITE, image)


# These are run only for the final figures.


def ruler(image, rng):
    """Along any of the four edges."""
    stencil, draw = pen()
    for place in range(rng.integers(3), SIDE, 3):
        draw.line([(place, 0), (place, 2 + place % 2)], 255)
    return painted(image, stencil.rotate(90 * rng.integers(4)), WHITE)


def ink_ring(image, rng):
    stencil, draw = pen()
    left, top = rng.integers(0, 20, 2)
    width = rng.integers(8, 13)
    draw.ellipse([left, top, left + width, top + width], outline=255)
    return painted(image, stencil, [0.3, 0.1, 0.8])


def date_stamp(image, rng):
    stencil, draw = pen()
    draw.text((13, 21), str(rng.integers(100, 1000)), 255, ImageFont.load_default_imagefont())
    return painted(image, stencil, [1, 0.5, 0])


def letterbox(image, rng):
    height = rng.integers(2, 6)
    boxed = image.copy()
    boxed[:, :height] = boxed[:, -height:] = BLACK
    return boxed


def glare(image, rng):
    down, across = rng.uniform(-0.7, 0.7, 2)
    return image + 1.5 * np.exp(-((DOWN - down) ** 2 + (ACROSS - across) ** 2) / 0.02) * (WHITE - image)


def scan_lines(image, rng):
    return image * np.where(np.arange(SIDE) % 2, 1, 0.75)[:, None]


def compressed(image, rng):
    file = io.BytesIO()
    Image.fromarray(np.uint8(255 * image.transpose(1, 2, 0))).save(file, "JPEG", quality=12)
    return np.asarray(Image.open(file)).transpose(2, 0, 1) / 255


def haze(image, rng):
    return 0.5 * image + 0.4


def side_light(image, rng):
    return image * (0.65 - 0.35 * ACROSS)


def slanted(image, rng):
    return warped(image, np.array([[1, 0], [0.3, 1]]))
