"""Any function from a batch of rows to predictions."""

import sys
from typing import Any, ClassVar

import attrs

from pellucid.adapters import answers
from pellucid.adapters.base import Adapter


@attrs.frozen(eq=False, repr=False)
class FunctionAdapter(Adapter):
    has_several_answers: ClassVar[bool] = True

    def may_read_index(self, is_default: bool) -> bool:
        return not is_default

    def call(self, batch: Any) -> Any:
        try:
            answer = self.model(batch)
        except (TypeError, AttributeError):  # A function that is written for tensors fails so on an array.
            of_tensors = self.with_gradients()
            if of_tensors is self:
                raise
            return of_tensors.call(batch)
        is_compound = isinstance(answer, dict) or hasattr(answer, "logits")
        return answers.chosen(answer, self.output) if is_compound or self.output is not None else answer

    def with_gradients(self) -> Adapter:
        if not sys.modules.get("torch"):
            return self
        from pellucid.adapters.torch import TorchAdapter, functions

        module = functions.as_module(self.model)
        if module is None:
            return self
        settings: dict[str, Any] = attrs.asdict(self, recurse=False)
        del settings["model"]
        return TorchAdapter(module, **settings)


def adapter_for(model: Any) -> Adapter | None:
    return FunctionAdapter(model) if callable(model) else None
