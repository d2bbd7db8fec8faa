"""The game of one row: the model's mean output over the background, when a coalition's columns are the row's."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, OptionError
from pellucid.data import Table, batches
from pellucid.toolkit import format_list

MIN_SHARE = 1e-9  # Under the logit link, probabilities are kept this far from 0 and 1.
# Of one batch. Larger ones predict no faster.
_MAX_ROWS = 2**16
_MAX_CELLS = 2**22


def players(table: Table, groups: Any) -> dict[Any, list[int]]:
    """Each player's columns, in the table's order. A column that is in no group plays alone."""
    if not isinstance(groups, Mapping):
        listed = [table.positions(group) for group in groups or ()]
        groups = {" + ".join(str(table.names[i]) for i in group): [table.names[i] for i in group] for group in listed}
    by_name = {name: table.positions(group) for name, group in groups.items()}
    grouped = [position for columns in by_name.values() for position in columns]
    if len(set(grouped)) < len(grouped) or not all(by_name.values()):
        raise OptionError("Groups must not be empty or share a column.")
    alone = {table.names[position]: [position] for position in sorted(set(range(len(table.names))) - set(grouped))}
    if clashes := by_name.keys() & alone.keys():
        raise OptionError(f"The group {format_list(clashes)} has the name of a column outside it. Rename it.")
    return dict(sorted((by_name | alone).items(), key=lambda item: min(item[1])))


def apply_link(outputs: np.ndarray, link: str) -> np.ndarray:
    if link == "identity":
        return outputs
    shares = outputs.clip(MIN_SHARE, 1 - MIN_SHARE)
    return np.log(shares / (1 - shares))


@attrs.frozen(eq=False)
class Games:
    """`table` holds `count` rows to explain, and then the background."""

    adapter: Adapter
    table: Table
    count: int
    weights: np.ndarray
    groups: Sequence[Sequence[int]]
    link: str

    def varying(self) -> np.ndarray:
        """(rows, players): whether any background row differs. Only exact equality, or both missing, does not count."""
        differs = np.empty((self.count, len(self.table.names)), bool)
        for position in range(len(self.table.names)):
            codes = self.table.identities(position)
            explained = codes[: self.count]
            background = codes[self.count :]
            differs[:, position] = (background != background[0]).any() | (explained != background[0])
        return np.column_stack([differs[:, group].any(axis=1) for group in self.groups])

    def values(self, row: int, active: np.ndarray, members: np.ndarray) -> np.ndarray:
        """(coalitions, outputs), for (coalitions, active players) flags."""
        columns = np.concatenate([self.groups[player] for player in active])
        masks = members[:, np.repeat(np.arange(len(active)), [len(self.groups[player]) for player in active])]
        room = max(1, min(_MAX_ROWS, _MAX_CELLS // self.table.row_size))
        means = []
        for part in batches.slices(len(masks), room):
            mean: Any = 0
            for others in batches.slices(len(self.weights), max(1, room // (part.stop - part.start))):
                rows = self.count + np.arange(others.start, others.stop)
                outputs = self.adapter.outputs(self.table.blend(rows, row, columns, masks[part]))
                mean = mean + (self.weights[others] @ outputs.reshape(len(rows), -1)).reshape(-1, outputs.shape[1])
            means.append(mean)
        return apply_link(np.concatenate(means), self.link)
