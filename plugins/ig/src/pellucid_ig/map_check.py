"""A quick deletion test of coarse heat maps against random ones, which hides pixels under the image's mean colour."""

import numpy as np

from pellucid import Adapter, Run
from pellucid.adapters import Targets, answers
from pellucid.data import ImageLayout, Inputs, batches, maps, segments

_HIDDEN_SHARES = np.array([0.1, 0.25, 0.5, 0.75])
_RANDOM_MAPS = 2


def deletion_gains(
    run: Run, inputs: Inputs, layout: ImageLayout, cells: np.ndarray, targets: Targets, seed: int
) -> np.ndarray:
    """For each image, the area by which its target falls faster along its map than along the random ones."""
    random_cells = np.random.default_rng(seed).random((_RANDOM_MAPS, *cells.shape[1:]))
    random_masks = _masks(random_cells, layout)
    copies = (1 + _RANDOM_MAPS) * len(_HIDDEN_SHARES)
    images_at_once = max(1, run.adapter.rows_per_call(inputs.row_size) // copies)
    gains = []
    for part in run.steps(list(batches.slices(len(cells), images_at_once))):
        hidden = [
            np.where(layout.from_first(np.vstack([own, *random_masks])), segments.mean_colours(image, layout), image)
            for image, own in zip(inputs.arrays[0][part], _masks(cells[part], layout), strict=True)
        ]
        rows = np.arange(part.start, part.stop).repeat(copies)
        outputs = _outputs(run.adapter, inputs[rows], np.concatenate(hidden))
        curves = targets[rows].pick(outputs).reshape(len(hidden), -1, len(_HIDDEN_SHARES))
        gaps = np.pad(curves[:, 1:].mean(axis=1) - curves[:, 0], [(0, 0), (1, 1)])  # All orders agree at both ends.
        gains.append(np.trapezoid(gaps, [0, *_HIDDEN_SHARES, 1]))
    return np.concatenate(gains)


def _masks(cells: np.ndarray, layout: ImageLayout) -> np.ndarray:
    """(maps, shares, 1, height, width): for each share, that many of the hottest pixels."""
    heat = maps.enlarged(cells, layout).reshape(len(cells), -1)
    ranks = np.empty_like(heat)
    np.put_along_axis(ranks, np.argsort(-heat, axis=1, kind="stable"), np.arange(heat.shape[1]), axis=1)
    masks = ranks[:, None] / heat.shape[1] < _HIDDEN_SHARES[:, None]
    return masks.reshape(len(cells), -1, 1, layout.height, layout.width)


def _outputs(adapter: Adapter, inputs: Inputs, images: np.ndarray) -> np.ndarray:
    """With these images in the place of the inputs' own; a classifier's as probabilities."""
    outputs = adapter.predict(inputs.replaced([images, *inputs.arrays[1 : inputs.explained]]))
    if "probabilities" not in adapter.capabilities:
        return outputs
    is_single = outputs.shape[1] == 1
    return answers.probabilities(outputs, adapter.returns)[:, is_single:]
