"""Counterfactuals over many rows: what is most often needed, and who pays most."""

import collections
import math
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from pellucid import intervals
from pellucid.data import Table, as_array
from pellucid.data.table import NamedColumns, position_of
from pellucid.errors import OptionError
from pellucid.results.base import Result, transposed
from pellucid.results.counterfactuals import Counterfactual, Counterfactuals
from pellucid.storage.records import record
from pellucid.text import cell, html_table, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record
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
    def of(cls, result: Counterfactuals, by: Any) -> Self:
        if result.feature_names is None:
            raise OptionError("A summary is for tables. For images, see pellucid_dive.audit.")
        if by is None:
            labels = ["all"] * len(result)
        elif np.ndim(by):
            if len(labels := as_array(by).tolist()) != len(result):
                raise OptionError(
                    f"by must be a column, or a label for each of the {len(result)} rows, not {len(labels)}."
                )
        else:
            position = position_of(by, result.feature_names)
            labels = [Table.of(row.original, NamedColumns()).plain()[0].tolist()[position] for row in result]
        members = collections.defaultdict(list)
        for label, row in zip(labels, result, strict=True):
            if not (row.found and row.reason):
                members["missing" if cell(label) == "missing" else label].append(row)
        groups = [(label, *_cost(rows)) for label, rows in sorted(members.items(), key=lambda item: -len(item[1]))]
        return cls(
            info=result.info,
            changes=_common([row for rows in members.values() for row in rows if row.found]),
            groups=transposed(["group", "rows", "found", "columns", "distance", "stderr"], groups),
        )

    @property
    def margins(self) -> np.ndarray:
        """For each group, half the width of a 95% interval for its mean distance. It is wide for a small group."""
        answered = np.round(np.multiply(self.groups["rows"], self.groups["found"])).astype(int)
        return np.array(list(map(intervals.reach, self.groups["stderr"], answered)))

    def plot(self) -> "Figure":
        """The commonest changes, and each group's mean distance with its 95% interval."""
        from pellucid.plots.recourse import plot_summary

        return plot_summary(self)

    def headline(self) -> str:
        return f"Recourse for {sum(self.groups['rows'])} rows that lack their target"

    def frame_columns(self) -> dict[str, list[Any]]:
        return self.groups

    def __repr__(self) -> str:
        return f"{self.headline()}\n{text_table(self.changes, 15)}\n\n{text_table(self.groups, 30)}"

    def _repr_html_(self) -> str:
        return super()._repr_html_() + html_table(self.changes, 15)


def _cost(rows: list[Counterfactual]) -> tuple[Any, ...]:
    found = [row for row in rows if row.found]
    if not found:
        return len(rows), 0.0, math.nan, math.nan, math.nan
    distances = np.array([row.distances[0] for row in found])
    stderr = float(distances.std(ddof=1) / math.sqrt(len(found))) if len(found) > 1 else math.nan
    columns = sum(len(row.changes[0]) for row in found) / len(found)
    return len(rows), len(found) / len(rows), columns, float(distances.mean()), stderr


def _common(rows: list[Counterfactual]) -> dict[str, list[Any]]:
    steps = collections.defaultdict(list)
    for change in (change for row in rows for change in row.changes[0]):
        if change.ordered:
            steps[change.feature, "rises" if change.new > change.old else "falls"].append(abs(change.new - change.old))
        else:
            steps[change.feature, "is given" if change.old is None else f"becomes {change.new}"].append(None)
    lines = [
        (*what, len(own), len(own) / len(rows), "" if own[0] is None else sorted(own)[len(own) // 2])
        for what, own in sorted(steps.items(), key=lambda item: -len(item[1]))
    ]
    return transposed(["feature", "change", "rows", "share", "median step"], lines)
