"""The nearest input with the wanted outcome (Wachter, Mittelstadt and Russell, 2017)."""

from typing import ClassVar

import attrs

from pellucid_counterfactuals.methods import shared_options
from pellucid_counterfactuals.methods.other_outcome import CounterfactualMethod
from pellucid_counterfactuals.search.gradient.descent import Descent
from pellucid_counterfactuals.search.gradient.optimiser import Optimiser
from pellucid_counterfactuals.search.solving import Solver


@attrs.frozen(eq=False, kw_only=True)
class Wachter(CounterfactualMethod):
    """Minimises the L1 distance. Without `fit`, numbers are unbounded, count in their own units, and categories stay.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import Wachter

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(Wachter(model, probability=0.8).fit(X).explain(X[60:62]))
        ```
    """

    needs_fit: ClassVar[bool] = False
    default_stability: ClassVar[float] = 0

    steps: int = shared_options.steps()

    def _solver(self) -> Solver:
        return Solver(Descent(optimiser=Optimiser(l2=0, steps=self.steps)).solve)
