"""Which axis of a batch of images holds the channels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pellucid import DataError
from pellucid.data import ImageLayout


@pytest.mark.parametrize(
    ("shape", "channels", "axis"),
    [
        ((2, 3, 8, 9), None, "first"),
        ((2, 8, 9, 1), None, "last"),
        ((2, 8, 9), None, "none"),
        ((2, 8, 9, 5), "last", "last"),
    ],
)
def test_image_layouts(shape, channels, axis):
    images = np.random.default_rng(0).random(shape)
    layout = ImageLayout.of(shape, channels)
    assert (layout.axis, layout.shape) == (axis, shape[1:])
    assert layout.to_first(images).shape == (2, layout.channels, 8, 9)
    assert_array_equal(layout.from_first(layout.to_first(images)), images)


@pytest.mark.parametrize(
    ("shape", "cause"), [((2, 3, 8, 3), "channels="), ((8, 8, 3), "one image"), ((2, 64), "shape")]
)
def test_unclear_images_are_refused(shape, cause):
    with pytest.raises(DataError, match=cause):
        ImageLayout.of(shape)
