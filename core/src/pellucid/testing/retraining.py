"""Changes a model in place, as more training would, so that the suite can see whether an explainer follows it."""

from typing import Any

import attrs
import numpy as np

from pellucid.adapters.base import Adapter
from pellucid.adapters.function import FunctionAdapter
from pellucid.data import batches


@attrs.define(slots=False)
class ReversibleFunction:
    """A function whose answers can be turned around."""

    function: Any
    returns: str
    is_reversed: bool = False

    def __getattr__(self, name: str) -> Any:
        """A method may look at more of its model than its answers."""
        return getattr(object.__getattribute__(self, "function"), name)

    def __call__(self, batch: Any) -> Any:
        answers = batches.as_array(self.function(batch))
        if not self.is_reversed:
            return answers
        if self.returns != "probabilities":
            return -answers
        return answers[:, ::-1] if answers.ndim == 2 and answers.shape[1] > 1 else 1 - answers


def changeable(adapter: Adapter) -> Adapter:
    """The adapter itself, or for a function of numbers, one whose function `retrain` can change."""
    if isinstance(adapter, FunctionAdapter) and adapter.returns != "labels":
        return attrs.evolve(adapter, model=ReversibleFunction(adapter.model, adapter.returns))
    return adapter


def retrain(adapter: Adapter, X: Any) -> bool:
    """Make the model answer otherwise. Returns whether it is of a kind for which a way is known."""
    model = adapter.model
    if isinstance(model, ReversibleFunction):
        model.is_reversed = True
    elif batches.is_a(model, "keras", "Model"):
        weights = model.get_weights()
        model.set_weights([*weights[:-2], *(-weight for weight in weights[-2:])])
    elif batches.is_a(model, "torch.nn", "Module"):
        for parameter in list(model.parameters())[-2:]:
            parameter.data.neg_()
    elif hasattr(model, "fit") and hasattr(model, "predict"):
        X = batches.aligned(X, adapter.feature_names, adapter.width)
        try:
            model.fit(X, np.roll(model.predict(X), 1, axis=0))
        except Exception:  # It may need more rows or more arguments, and each library says so in its own way.
            return False
    else:
        return False
    return True
