"""Rescaled values cost a step for each pair of a row and a background row, so a large background is sampled."""

from typing import Self

import attrs
import numpy as np

from pellucid import Adapter, Attribution, Run
from pellucid.data import Background, Table
from pellucid_shap.solver import Plan
from pellucid_shap.structured import StructuredModel

MAX_ROWS = 512  # Up to here the whole background costs no more than its sample would.
_FOLDS = 12  # Independent samples, whose spread gives the standard errors.
_FOLD_ROWS = 32
_SMALL_SAMPLE_FACTOR = 1.1  # Student's t for 12 values over the normal bound, so that two errors hold 95%.


@attrs.frozen(eq=False)
class Folds:
    """Several small samples of the background. Each is spread evenly over the model's predictions."""

    whole: Background
    samples: list[Background]

    @classmethod
    def of(cls, adapter: Adapter, background: Background, table: Table, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        outputs = adapter.outputs(background.like(table).batch())
        shuffled = rng.permutation(len(outputs))
        order = shuffled[np.lexsort((outputs.max(axis=1)[shuffled], outputs.argmax(axis=1)[shuffled]))]
        places = (np.arange(_FOLD_ROWS) + rng.random((_FOLDS, _FOLD_ROWS))) / _FOLD_ROWS
        drawn = order[np.searchsorted(background.weights[order].cumsum(), places).clip(max=len(order) - 1)]
        even = np.full(_FOLD_ROWS, 1 / _FOLD_ROWS)
        return cls(background, [attrs.evolve(background.take(rows), weights=even) for rows in drawn])

    def explain(self, run: Run, model: StructuredModel, plan: Plan, table: Table) -> Attribution:
        """The base value is still that of the whole background. What that leaves goes to the least certain values."""
        by_fold = [
            model.explain(run, table, sample, plan=plan, check_answer=sample is self.samples[0])
            for sample in run.steps(self.samples)
        ]
        first = by_fold[0]
        samples = np.array([result.values for result in by_fold])
        values = samples.mean(axis=0)
        variances = samples.var(axis=0, ddof=1) / _FOLDS
        reference = model.reference(run.adapter, plan, table, self.whole)
        base = reference.weights @ model.space.part.apply({term: seen.raw for term, seen in reference.seen.items()})
        totals = variances.sum(axis=1, keepdims=True)
        shares = np.where(totals > 0, variances / np.where(totals > 0, totals, 1), 1 / values.shape[1])
        values += shares * (first.predictions - base - values.sum(axis=1))[:, None]

        rows = self.whole.table.rows
        summary = f"{first.info['summary']}, and sampled with {_FOLDS * _FOLD_ROWS} of {rows:,} background rows"
        return attrs.evolve(
            first,
            info=run.info(**first.info.details | {"summary": summary, "background_rows": rows}),
            values=values,
            stderr=_SMALL_SAMPLE_FACTOR * np.sqrt(variances),
            base_values=np.tile(base, (table.rows, 1)),
        )
