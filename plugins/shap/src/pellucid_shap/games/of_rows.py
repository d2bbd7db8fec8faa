"""The game of one row: the model's mean output over the background, when a coalition's columns are the row's."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.data import Table, batches
from pellucid.toolkit import check_repeatable, evenly_spaced_rows

MIN_SHARE = 1e-9  # Under the logit link, probabilities are kept this far from 0 and 1.
# Of one batch. Larger ones predict no faster.
MAX_ROWS = 2**16
MAX_CELLS = 2**22
_STEADY_ROWS = 16
# How far an answer may move between calls: as a share of the answers' range, and of their size for half precision.
_UNSTEADY = 1e-2
_ROUNDING = 1e-3


def apply_link(outputs: np.ndarray, link: str) -> np.ndarray:
    if link == "identity":
        return outputs
    shares = outputs.clip(MIN_SHARE, 1 - MIN_SHARE)
    return np.log(shares / (1 - shares))


def varying(table: Table, background: Table, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """(rows, players): whether any background row differs. Only exact equality, or both missing, does not count."""
    both = table.stacked(background)
    differs = np.empty((table.rows, len(table.names)), bool)
    for position in range(len(table.names)):
        codes = both.identities(position)
        explained = codes[: table.rows]
        others = codes[table.rows :]
        differs[:, position] = (others != others[0]).any() | (explained != others[0])
    return np.column_stack([differs[:, group].any(axis=1) for group in groups])


@attrs.frozen(eq=False)
class Games:
    """`table` holds `count` rows to explain, and then the background.

    `weights` is (weightings, background rows). The game has the model's outputs under each weighting in turn.
    """

    adapter: Adapter
    table: Table
    count: int
    weights: np.ndarray
    groups: Sequence[Sequence[int]]
    link: str

    def values(self, row: int, active: np.ndarray, members: np.ndarray) -> np.ndarray:
        """(coalitions, weightings x outputs), for (coalitions, active players) flags."""
        columns = np.concatenate([self.groups[player] for player in active])
        masks = members[:, np.repeat(np.arange(len(active)), [len(self.groups[player]) for player in active])]
        room = max(1, min(MAX_ROWS, MAX_CELLS // self.table.row_size))
        means = []
        for part in batches.slices(len(masks), room):
            mean: Any = 0
            for others in batches.slices(self.weights.shape[1], max(1, room // (part.stop - part.start))):
                rows = self.count + np.arange(others.start, others.stop)
                outputs = self.adapter.outputs(self.table.blend(rows, row, columns, masks[part]))
                by_weighting = self.weights[:, others] @ outputs.reshape(len(rows), -1)
                mean = mean + by_weighting.reshape(len(self.weights), part.stop - part.start, -1)
            means.append(np.hstack(mean))
        return apply_link(np.concatenate(means), self.link)


def output_fields(adapter: Adapter, count: int) -> dict[str, Any]:
    """What a result says of the `count` outputs of a black box."""
    classes = None if adapter.returns == "values" else adapter.class_labels(max(2, count))
    return {"output_names": adapter.name_outputs(count), "classes": classes, "space": adapter.output_space}


def accuracy_details(algorithm: str, is_exact: bool, stderr: np.ndarray) -> dict[str, Any]:
    """What a result's `info` says of how a black box was explained."""
    accuracy = "exact" if is_exact else f"not exact but sampled, with standard errors up to {stderr.max():.2g}"
    return {"algorithm": algorithm, "exact": is_exact, "summary": f"{algorithm} algorithm, {accuracy}"}


def check_model(adapter: Adapter, table: Table, outputs: np.ndarray) -> None:
    """Refuse a model that is not repeatable. `outputs` are those for the table."""
    allowed = _UNSTEADY * np.ptp(outputs) + _ROUNDING * np.abs(outputs).max()
    rows = evenly_spaced_rows(table.rows, _STEADY_ROWS)

    def answer(positions: np.ndarray) -> np.ndarray:
        return adapter.outputs(table.mix(positions, 1))

    check_repeatable(answer, outputs, [rows, rows[[0, 0]]], lambda a, b: np.abs(a - b).max() > allowed)
