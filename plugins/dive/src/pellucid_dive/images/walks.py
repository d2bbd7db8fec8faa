"""What the walks of both methods share: their stops, and their result."""

from collections.abc import Iterator, Sequence

import numpy as np

from pellucid import Run, options
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.images.queries import Queries
from pellucid_dive.results.walk import Walk

STOPS = 0.1, 0.3, 0.5, 0.7, 0.9  # The probabilities of a walk, by default.


def checked_stops(probabilities: Sequence[float]) -> np.ndarray:
    is_list = options.Check(lambda values: np.ndim(values) == 1 and len(values) > 0, "a list")
    is_list.verify("probabilities", probabilities)
    for probability in probabilities:
        options.between(0, 1).verify("each probability", probability)
    return np.array(probabilities, float)


def walk_result(
    run: Run, queries: Queries, pixels: Pixels, wanted: np.ndarray, parts: Iterator[tuple[np.ndarray, np.ndarray]]
) -> Walk:
    """Each part has the images at all stops of some walks, one walk after another, and their probabilities."""
    images, reached = map(np.concatenate, zip(*parts, strict=True))
    return Walk(
        info=run.info(),
        originals=queries.images.copy(),
        targets=tuple(queries.classes[target] for target in queries.targets),
        wanted=wanted,
        instances=images.reshape(len(queries), len(wanted), *images.shape[1:]),
        probabilities=reached.reshape(len(queries), len(wanted)),
        layout=pixels.layout,
        value_range=pixels.value_range,
    )
