"""Any function from a batch of rows to predictions."""

from typing import Any

import attrs

from pellucid.adapters.base import Adapter


@attrs.frozen(eq=False, repr=False)
class FunctionAdapter(Adapter):
    def may_read_index(self, is_default: bool) -> bool:
        return not is_default

    def call(self, batch: Any) -> Any:
        return self.model(batch)


def adapter_for(model: Any) -> Adapter | None:
    return FunctionAdapter(model) if callable(model) else None
