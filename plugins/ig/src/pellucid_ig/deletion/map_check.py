"""A quick deletion test of coarse heat maps against random ones, which hides pixels under the image's mean colour."""

import numpy as np

from pellucid import Adapter, Run
from pellucid.adapters import Targets, answers
from pellucid.data import ImageLayout, Inputs, Picture, batches, maps, segments

_HIDDEN_SHARES = np.array([0.1, 0.25, 0.5, 0.75])
_RANDOM_MAPS = 2


def deletion_gains(
    run: Run, inputs: Inputs, layout: ImageLayout, cells: np.ndarray, targets: Targets, seed: int
) -> np.ndarray:
    """For each image, the area by which its target falls faster along its map than along the random ones."""
    random_cells = np.random.default_rng(seed).random((_RANDOM_MAPS, *cells.shape[1:]))
    random_orders = _hottest_first(random_cells, layout, np.arange(layout.height * layout.width))
    random_masks = _masks(random_orders)
    copies = (1 + _RANDOM_MAPS) * len(_HIDDEN_SHARES)
    images_at_once = max(1, run.adapter.rows_per_call(inputs.row_size) // copies)
    gains = []
    for part in run.steps(list(batches.slices(len(cells), images_at_once))):
        own_masks = _masks(_hottest_first(cells[part], layout, random_orders[0]))
        hidden = [
            Picture(image, layout, segments.mean_colours(image, layout)).showing(np.vstack([own, *random_masks]))
            for image, own in zip(inputs.arrays[0][part], own_masks, strict=True)
        ]
        rows = np.arange(part.start, part.stop).repeat(copies)
        outputs = _outputs(run.adapter, inputs[rows], np.concatenate(hidden))
        curves = targets[rows].pick(outputs).reshape(len(hidden), -1, len(_HIDDEN_SHARES))
        gaps = np.pad(curves[:, 1:].mean(axis=1) - curves[:, 0], [(0, 0), (1, 1)])  # All orders agree at both ends.
        gains.append(np.trapezoid(gaps, [0, *_HIDDEN_SHARES, 1]))
    is_flat = np.ptp(cells, axis=(1, 2)) == 0  # Such a map claims nothing, and any gain is luck.
    return np.where(is_flat, 0, np.concatenate(gains))


def _hottest_first(cells: np.ndarray, layout: ImageLayout, among_ties: np.ndarray) -> np.ndarray:
    """(maps, pixels): each map's order of the pixels. Equally hot ones keep their order in `among_ties`."""
    heat = maps.enlarged(cells, layout).reshape(len(cells), -1)
    return among_ties[np.argsort(-heat[:, among_ties], axis=1, kind="stable")]


def _masks(orders: np.ndarray) -> np.ndarray:
    """(maps, shares, pixels): those that are still shown, once that share of the first ones is hidden."""
    pixels = orders.shape[1]
    ranks = np.empty_like(orders)
    np.put_along_axis(ranks, orders, np.arange(pixels), axis=1)
    return ranks[:, None] >= pixels * _HIDDEN_SHARES[:, None]


def _outputs(adapter: Adapter, inputs: Inputs, images: np.ndarray) -> np.ndarray:
    """With these images in the place of the inputs' own; a classifier's as probabilities."""
    outputs = adapter.predict(inputs.replaced([images, *inputs.arrays[1 : inputs.explained]]))
    if "probabilities" not in adapter.capabilities:
        return outputs
    is_single = outputs.shape[1] == 1
    return answers.probabilities(outputs, adapter.returns)[:, is_single:]
