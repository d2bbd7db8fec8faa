"""Pertinent positives (Dhurandhar et al., 2018): the least of an input that keeps its class."""

import functools
from typing import Any, ClassVar

import attrs
import numpy as np

from pellucid import explains_rows, options
from pellucid.data import EncodedRows
from pellucid_counterfactuals.fitting.records import Fitted
from pellucid_counterfactuals.methods import shared_options
from pellucid_counterfactuals.methods.base import ConstrainedMethod
from pellucid_counterfactuals.results.essentials import Essentials
from pellucid_counterfactuals.search import autoencoders
from pellucid_counterfactuals.search.goals import ClassGoal, Predictions
from pellucid_counterfactuals.search.gradient import positives
from pellucid_counterfactuals.search.gradient.contrastive import Contrast
from pellucid_counterfactuals.search.tasks import Task, predict_source


@attrs.frozen(eq=False, kw_only=True)
class PertinentPositive(ConstrainedMethod):
    """Replaces as many values as it can by uninformative ones. A value is kept whole, or not at all.

    Args:
        margin: By how much the class's probability must exceed every other's. By default the model must stay nearly
            as sure as it is of the whole input.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import PertinentPositive

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(PertinentPositive(model).fit(X).explain(X[:2]))
        ```
    """

    needs_fit: ClassVar[bool] = False

    margin: float | None = attrs.field(  # type: ignore[assignment]
        default=None, validator=options.between(0, 1) | options.Check(lambda v: v == 0, "0") | options.none
    )
    uninformative: Any = shared_options.uninformative()
    l2: float = shared_options.l2()
    autoencoder: Any = shared_options.autoencoder()
    realism: float = shared_options.realism()
    steps: int = shared_options.steps()

    def _train(self, fitted: Fitted) -> None:
        if self.autoencoder is True:
            with self.running() as run:
                fitted.autoencoder = autoencoders.train_small(fitted.data, self.seed, run)

    @explains_rows
    def explain(self, X: Any, *, categorical: Any = None, **request: Any) -> Essentials:
        """The least of each row or image that keeps its class. `request` holds more constraints for this call.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        return self._for_call(X, categorical, request)._explain(X, categorical)

    def _explain(self, X: Any, categorical: Any) -> Essentials:
        adapter, source = self._source(X, categorical)
        setting = self._setting()
        contrast = shared_options.as_record(Contrast, self)
        with self.running(adapter) as run:
            before = predict_source(run.adapter, source)
            goal = ClassGoal.of(adapter, before.labels, before, self._fitted_predictions, self.margin or 0, None)
            task = Task(source, goal, before, setting.limits(source))
            work = functools.partial(positives.least_kept, setting, contrast, self.margin is None)
            parts: list[positives.Kept] = list(task.map(run, work, self.rows_at_once, self.cells_at_once))
            points = np.concatenate([part.points for part in parts])
            kept = np.concatenate([part.kept for part in parts])
            after = Predictions.concatenate([part.predicted for part in parts])
            if isinstance(source, EncodedRows):
                kept = kept[:, np.argsort(source.places)]
                data = source.table.plain()
            else:
                kept = kept.reshape(source.array.shape)
                data = source.array.copy()
            rows = np.arange(len(points))
            return Essentials(
                info=run.info(),
                found=np.concatenate([part.found for part in parts]),
                instances=source.decode(points, rows),
                kept=kept,
                predictions=goal.predictions(after),
                probabilities=goal.probabilities(after, rows),
                reasons=tuple(reason for part in parts for reason in part.reasons),
                data=data,
                **self._plot_fields(source),
            )
