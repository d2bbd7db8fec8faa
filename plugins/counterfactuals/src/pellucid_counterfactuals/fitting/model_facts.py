"""What is computed from the model and a fitted table. It is never saved, and is dropped once the model changes."""

from typing import Self

import attrs
import numpy as np

from pellucid.data import Table
from pellucid_counterfactuals.fitting.records import FittedRows
from pellucid_counterfactuals.relations.table_relations import Relations
from pellucid_counterfactuals.search.breakpoints import Breakpoints, breakpoints
from pellucid_counterfactuals.search.goals import Predictions
from pellucid_counterfactuals.search.real_rows import RealRows
from pellucid_counterfactuals.stability.margins import Jitter
from pellucid_counterfactuals.stability.retrains import Retrains


@attrs.define(eq=False)
class ModelFacts:
    """The last two are costly, and stay None until they are needed."""

    breakpoints: dict[int, Breakpoints]
    real_rows: RealRows
    jitter: Jitter | None
    retrains: Retrains | None = None
    trees_agree: bool | None = None  # Whether the trees reproduce the model.

    @classmethod
    def of(cls, rows: FittedRows, like: Table, predictions: Predictions, relations: Relations, seed: int) -> Self:
        """The rows of `like` show which form the model takes."""
        reference = rows.reference
        table = rows.reader.fitted_like(like)
        amounts = np.flatnonzero(relations.is_amount).tolist()
        return cls(
            breakpoints(rows.reader.matched(), reference, table, rows.statistics, relations.folding.inputs),
            RealRows.of(reference, relations.folding, predictions, seed),
            Jitter.of(reference, amounts, seed),
        )
