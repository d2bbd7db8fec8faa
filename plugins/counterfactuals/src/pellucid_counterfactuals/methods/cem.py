"""Contrastive explanations (Dhurandhar et al., 2018): what, if added, would change the class."""

from typing import Any, ClassVar

import attrs

from pellucid import options
from pellucid_counterfactuals.fitting.records import Fitted
from pellucid_counterfactuals.methods import shared_options
from pellucid_counterfactuals.methods.other_outcome import CounterfactualMethod
from pellucid_counterfactuals.search import autoencoders
from pellucid_counterfactuals.search.gradient import negatives
from pellucid_counterfactuals.search.gradient.contrastive import Contrast
from pellucid_counterfactuals.search.solving import Solver


@attrs.frozen(eq=False, kw_only=True)
class PertinentNegative(CounterfactualMethod):
    """A counterfactual that only adds: no value ends nearer to the uninformative one, unless its range demands it.

    Only if nothing else works may a value cross over, to at least as far on the other side, and a category
    become the uninformative one. Where that fails too, values move either way, and the answer's `notes` say so.

    Args:
        only_add: Whether a row is rather left without an answer than given one that takes something away.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import PertinentNegative

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(PertinentNegative(model).fit(X).explain(X[60:62]))
        ```
    """

    needs_fit: ClassVar[bool] = False

    only_add: bool = attrs.field(default=False, validator=options.flag)
    uninformative: Any = shared_options.uninformative()
    l2: float = shared_options.l2()
    autoencoder: Any = shared_options.autoencoder()
    realism: float = shared_options.realism()
    steps: int = shared_options.steps()

    def _train(self, fitted: Fitted) -> None:
        if self.autoencoder is True:
            with self.running() as run:
                fitted.autoencoder = autoencoders.train_small(fitted.data, self.seed, run)

    def _solver(self) -> Solver:
        contrast = shared_options.as_record(Contrast, self)
        return negatives.solver(contrast, self.only_add)
