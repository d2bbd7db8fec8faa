"""Counterfactuals guided by prototypes (Van Looveren and Klaise, 2019)."""

from typing import Any

import attrs

from pellucid import ModelError, OptionError, options
from pellucid_counterfactuals.fitting.records import Fitted, FittedImages
from pellucid_counterfactuals.methods import shared_options
from pellucid_counterfactuals.methods.other_outcome import CounterfactualMethod
from pellucid_counterfactuals.search import autoencoders
from pellucid_counterfactuals.search.gradient.prototypes import EmbeddedInputs, PrototypeSearch
from pellucid_counterfactuals.search.solving import Solver

_ABDM_SHARES = {"abdm": 1.0, "mvdm": 0.0}


@attrs.frozen(eq=False, kw_only=True)
class Prototypes(CounterfactualMethod):
    """Pulls the search towards nearby fitted inputs that have the target.

    They are found in the encoder's space, and without an encoder in k-d trees of the scaled columns. Images get a
    small autoencoder by default.

    Args:
        neighbours: How many inputs make a prototype.
        prototype: Their "mean", or the "last", which is the farthest of them.
        pull: The prototype's first pull, where that of the L1 norm is 1. By default 0.2 on tables and 8 on images.
        category_distance: How far apart two categories are. It is learnt from the other columns ("abdm"), from the
            predictions ("mvdm"), or from a blend, given as the share of the first. A column of over 300 categories has
            no such distances.
        trust: The least trust score of an answer: its distance to the fitted inputs of the nearest other class, over
            that to those of its own. By default an answer has a score of 1 and is no outlier among the
            inputs of its class; where there is no such answer, its `notes` say so. 0 asks for neither, and so
            does `stability=0`.
        prediction_term: False follows the prototype alone, and only checks predictions. It is much faster on a black
            box, and works on trees.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import Prototypes

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(Prototypes(model).fit(X).explain(X[60:62], target=2))
        ```
    """

    neighbours: int = attrs.field(default=5, validator=options.whole(1))
    prototype: str = attrs.field(default="mean", validator=options.one_of("mean", "last"))
    pull: float | None = attrs.field(default=None, validator=options.positive | options.none)
    category_distance: Any = attrs.field(
        default="abdm", validator=options.one_of(*_ABDM_SHARES) | options.between(0, 1)
    )
    trust: float | None = attrs.field(default=None, validator=options.number(0) | options.none)
    prediction_term: bool = attrs.field(default=True, validator=options.flag)
    l2: float = shared_options.l2()
    autoencoder: Any = shared_options.autoencoder()
    realism: float = shared_options.realism()
    steps: int = shared_options.steps()
    prove: float = shared_options.prove()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.prediction_term and "smooth" not in self.adapter.capabilities:
            raise ModelError(
                "counterfactual-proto needs a model with a slope to follow, and trees and labels are flat. "
                "Use recourse, or pass prediction_term=False."
            )
        if self.trust and self.adapter.returns == "values":
            raise OptionError("trust compares classes, so it needs a classifier.")

    def _train(self, fitted: Fitted) -> None:
        if self.autoencoder is True or (self.autoencoder is None and isinstance(fitted.data, FittedImages)):
            with self.running() as run:
                fitted.autoencoder = autoencoders.train_small(fitted.data, self.seed, run)

    def _solver(self) -> Solver:
        inputs = self._cached("prototypes", self._embedded_inputs)
        search = shared_options.as_record(PrototypeSearch, self, inputs=inputs)
        return search.solver(seeks_realism=self.trust is None and self.stability != 0)

    def _embedded_inputs(self) -> EmbeddedInputs:
        assert self.fitted is not None and self._fitted_predictions is not None
        share = _ABDM_SHARES.get(self.category_distance, self.category_distance)
        return EmbeddedInputs.of(self.fitted, self.autoencoder, self._fitted_predictions, share)
