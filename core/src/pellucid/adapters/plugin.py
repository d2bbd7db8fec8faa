"""The built-in adapters, offered through the same hook as any plugin's."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pellucid.hookspecs import hookimpl

if TYPE_CHECKING:
    from pellucid.adapters.base import Adapter

# The boosters precede scikit-learn, whose base class their estimators share. Keras precedes its back ends.
_FRAMEWORKS = ("xgboost", "lightgbm", "catboost", "sklearn", "pyspark", "keras", "tensorflow", "torch")


@hookimpl(trylast=True)
def pellucid_adapter(model: Any) -> "Adapter | None":
    # A model cannot come from a framework that was never imported.
    imported = [name for name in _FRAMEWORKS if sys.modules.get(name)]
    for name in (*imported, "function"):
        adapter: Adapter | None = import_module(f"pellucid.adapters.{name}").adapter_for(model)
        if adapter is not None:
            return adapter
    return None
