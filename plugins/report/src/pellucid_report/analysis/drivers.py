"""What drives the model, and in which direction, from the attributions of a sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pellucid import Attribution
from pellucid.data import Column
from pellucid.toolkit import format_value
from pellucid_report.analysis.disclosure import SHARED_ROWS, Disclosure, level_text

_ONE_WAY = 0.6  # The rank correlation from which a feature is said to act in one direction.
_NAMED = 3
_MIN_SHARE = 0.1  # Of the strongest feature's attributions.


def credit_of(attribution: Attribution) -> dict[Any, float]:
    """Each feature's share of the sizes of all attributions, the largest first."""
    sizes = pd.Series(np.abs(attribution.values).sum(axis=(0, 2)), attribution.feature_names)
    return (sizes / (sizes.sum() or 1)).sort_values(ascending=False, kind="stable").to_dict()


def main_output(attribution: Attribution, position: int) -> int:
    """The output on which this feature acts most."""
    return int(np.abs(attribution.values[:, position]).sum(axis=0).argmax())


def direction(attribution: Attribution, column: Column, disclosure: Disclosure) -> str:
    """Such as "higher values speak for yes". `column` holds the feature in the rows of the attribution."""
    position = (attribution.feature_names or ()).index(column.name)
    output = main_output(attribution, position)
    values = attribution.values[:, position, output]
    label = format_value(attribution.output_names[output])
    is_class = attribution.classes is not None
    if column.kind == "category":
        is_described = disclosure.is_shared(column) & (column.counts >= SHARED_ROWS)  # Fewer rows say too little.
        means = pd.Series(values).groupby(column.codes).mean()[is_described]
        if len(means) < 2:
            return "it has too many rare categories to sum up"
        highest, lowest = level_text(column, means.idxmax()), level_text(column, means.idxmin())
        return (
            f"{highest} speaks most for {label}, {lowest} least"
            if is_class
            else f"{highest} raises it most, {lowest} least"
        )
    present = column.codes < len(column.levels)
    has_gaps = present.any() and (~present).sum() >= disclosure.min_rows
    if has_gaps and np.ptp(values) and np.corrcoef(present, values)[0, 1] ** 2 > 0.5:
        raises = values[~present].mean() > values[present].mean()
        return (
            f"a gap speaks {'for' if raises else 'against'} {label}"
            if is_class
            else f"a gap {'raises' if raises else 'lowers'} it"
        )
    varies = present.any() and np.ptp(column.codes[present]) and np.ptp(values[present])
    # By the ranks of the rows, or by those of the values, which keeps a very common 0 from hiding the rest.
    ranks = stats.rankdata(column.codes[present]), column.codes[present]
    correlation = max((np.corrcoef(rank, values[present])[0, 1] for rank in ranks), key=abs) if varies else 0
    if abs(correlation) < _ONE_WAY:
        return "it acts in both directions"
    higher = "later dates" if column.kind == "date" else "higher values"
    if is_class:
        return f"{higher} speak {'for' if correlation > 0 else 'against'} {label}"
    return f"{higher} {'raise' if correlation > 0 else 'lower'} it"


def in_words(attribution: Attribution, columns: Sequence[Column], disclosure: Disclosure) -> str:
    by_name = {column.name: column for column in columns}
    credit = credit_of(attribution)
    strongest = [
        name for name, share in credit.items() if share > _MIN_SHARE * max(credit.values()) and name in by_name
    ][:_NAMED]
    parts = [
        f"{name} ({credit[name]:.0%} of the attributions; {direction(attribution, by_name[name], disclosure)})"
        for name in strongest
    ]
    if not parts:
        return "No single column drives the prediction."
    return f"The prediction is driven most by {', then '.join(parts)}."
