"""For each kind of result: how to read it, and what its evidence is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pellucid import Anchor, Attribution, Counterfactual, Effects, Importance, registry
from pellucid.toolkit import format_value


def of_importance(result: Importance) -> tuple[str, str]:
    use = registry.spec(result.info.method).report
    reading = use.reading if use else ""
    if result.output_names == ("brier",):
        reading += " The Brier score is the mean squared error of the probabilities."
    return reading, "The thin lines are 95% intervals: bars whose lines overlap may be in either order."


def of_effects(result: Effects) -> tuple[str, str]:
    reading = (
        "Each curve shows how the prediction moves with one column, for otherwise similar rows. It describes the "
        "model, not cause and effect."
    )
    return (
        reading,
        "Bands are two standard errors. Ticks on the axis mark tenths of the data; between distant ones there is "
        "little evidence.",
    )


def of_attribution(result: Attribution, row: int) -> tuple[str, str]:
    reading = (
        "From the model's average at the bottom, each bar adds one column's share, up to this prediction. Red "
        "raises it, and blue lowers it."
    )
    evidence = f"The bars add up to the model's own output to within {np.abs(result.residual[row]).max():.1g}."
    if result.stderr is not None and result.stderr[row].any():
        evidence += (
            f" They are estimates, with standard errors of at most {format_value(result.stderr[row].max().item())}."
        )
    return reading, evidence


def of_anchor(anchor: Anchor) -> tuple[str, str]:
    reading = "While the conditions are met, the other columns hardly matter."
    if not anchor.holds:
        return "No reliable rule was found. This is the best attempt.", ""
    return reading, f"It was confirmed on {anchor.samples:,} fresh samples that the search never saw."


def of_recourse(row: Counterfactual, constraints: Mapping[str, Sequence[Any]]) -> tuple[str, str]:
    reading = (
        "Each point is one way to another prediction, the smallest first. It says what the model would do, not what "
        "a person can."
    )
    evidence = (
        "The model itself confirmed each. Plausibility runs from 0, for unlike any real row with that outcome, to 100."
    )
    verbs = {"frozen": "must stay", "increase": "may only rise", "decrease": "may only fall"}
    limits = [f"{', '.join(map(str, names))} {verbs[kind]}" for kind, names in constraints.items()]
    reading += f" Here {'; '.join(limits)}." if limits else " Any column may change, even one such as age."
    return reading, evidence if row.found else ""
