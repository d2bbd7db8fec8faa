"""Counterfactuals over many rows: what is most often needed, and who pays most."""

import collections
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from pellucid import Change, Counterfactual, Info, OptionError, Result
from pellucid.data import NamedColumns, Table, as_array, position_of
from pellucid.plots import draw
from pellucid.toolkit import format_value, html_table, intervals, text_table, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_counterfactuals.results.plots"


@attrs.frozen(eq=False, repr=False, kw_only=True)
class RecourseSummary(Result):
    """Two tables as named columns, on the best answer of each row that lacked its target.

    A group's means are over the rows for which an answer was found.

    Attributes:
        changes: For each kind of change, how often it is needed and its median step.
        groups: For each group of rows, the share with an answer, and those answers' mean number of columns and
            distance.
    """

    changes: dict[str, list[Any]]
    groups: dict[str, list[Any]]

    @classmethod
    def of(cls, info: Info, rows: Sequence[Counterfactual], feature_names: Sequence[Any], by: Any) -> Self:
        members = collections.defaultdict(list)
        for label, row in zip(_group_labels(rows, feature_names, by), rows, strict=True):
            had_target = row.found and row.reason
            if not had_target:
                members["missing" if format_value(label) == "missing" else label].append(row)
        largest_first = sorted(members, key=lambda label: -len(members[label]))
        groups = [(label, *_cost(members[label])) for label in largest_first]
        return cls(
            info=info,
            changes=_common([row for group in members.values() for row in group if row.found]),
            groups=to_columns(["group", "rows", "found", "columns", "distance", "stderr"], groups),
        )

    @property
    def margins(self) -> np.ndarray:
        """For each group, half the width of a 95% interval for its mean distance. It is wide for a small group."""
        answered = np.round(np.multiply(self.groups["rows"], self.groups["found"])).astype(int)
        return np.array(list(map(intervals.margin, self.groups["stderr"], answered)))

    def plot(self, *, ax: Any = None) -> "Figure":
        """The commonest changes, and each group's mean distance with its 95% interval."""
        return draw(f"{_PLOTS}:plot_summary", self, ax)

    def headline(self) -> str:
        return f"Recourse for {sum(self.groups['rows'])} rows that lack their target"

    def frame_columns(self) -> dict[str, list[Any]]:
        return self.groups

    def __repr__(self) -> str:
        return f"{self.headline()}\n{text_table(self.changes, 15)}\n\n{text_table(self.groups, 30)}"

    def _repr_html_(self) -> str:
        return super()._repr_html_() + html_table(self.changes, 15)


def _group_labels(rows: Sequence[Counterfactual], feature_names: Sequence[Any], by: Any) -> list[Any]:
    if by is None:
        return ["all"] * len(rows)
    if not np.ndim(by):
        position = position_of(by, feature_names)
        return [Table.of(row.original, NamedColumns()).plain()[0].tolist()[position] for row in rows]
    labels = as_array(by).tolist()
    if len(labels) != len(rows):
        raise OptionError(f"by must be a column, or a label for each of the {len(rows)} rows, not {len(labels)}.")
    return labels


def _cost(rows: list[Counterfactual]) -> tuple[Any, ...]:
    found = [row for row in rows if row.found]
    if not found:
        return len(rows), 0.0, math.nan, math.nan, math.nan
    distances = np.array([row.distances[0] for row in found])
    stderr = float(distances.std(ddof=1) / math.sqrt(len(found))) if len(found) > 1 else math.nan
    columns = sum(not change.follows for row in found for change in row.changes[0]) / len(found)
    return len(rows), len(found) / len(rows), columns, float(distances.mean()), stderr


def _common(rows: list[Counterfactual]) -> dict[str, list[Any]]:
    by_kind = collections.defaultdict(list)
    for row in rows:
        for change in row.changes[0]:
            if not change.follows:
                by_kind[change.feature, _kind(change)].append(change)
    lines = []
    for (feature, kind), changes in sorted(by_kind.items(), key=lambda item: -len(item[1])):
        steps = sorted(abs(change.new - change.old) for change in changes if change.ordered)
        median_step = steps[len(steps) // 2] if steps else ""
        lines.append((feature, kind, len(changes), len(changes) / len(rows), median_step))
    return to_columns(["feature", "change", "rows", "share", "median step"], lines)


def _kind(change: Change) -> str:
    if change.ordered:
        return "rises" if change.new > change.old else "falls"
    return "is given" if change.old is None else f"becomes {format_value(change.new)}"
