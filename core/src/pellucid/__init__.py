"""Pellucid explains trained models.

Public names load on first use, so that `import pellucid` costs next to nothing.
"""

from typing import TYPE_CHECKING

from pellucid import options, registry
from pellucid.errors import (
    DataError,
    FileError,
    MissingPackageError,
    ModelError,
    NotFittedError,
    OptionError,
    PellucidError,
    PluginError,
    UnseenDataWarning,
    WorkerError,
)
from pellucid.hookspecs import ExplainerSpec, ReportUse, hookimpl
from pellucid.lazy import lazy_exports

if TYPE_CHECKING:
    from pellucid.adapters.base import Adapter
    from pellucid.adapters.dispatch import adapt
    from pellucid.adapters.network import NetworkAdapter
    from pellucid.explainer import Explainer, TableExplainer
    from pellucid.reference_explainer import ReferenceExplainer
    from pellucid.results import (
        Anchor,
        Anchors,
        Attribution,
        Audit,
        Change,
        Comparison,
        Condition,
        Counterfactual,
        Counterfactuals,
        Direction,
        Effect,
        Effects,
        Essentials,
        Faithfulness,
        Importance,
        Info,
        Neighbours,
        RecourseSummary,
        Result,
        ResultByRow,
        Shift,
        Suspects,
        Walk,
    )
    from pellucid.rows import explains_rows
    from pellucid.run import Run
    from pellucid.storage.loading import from_json, load
    from pellucid.streaming import stream

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "Anchor",
    "Anchors",
    "Attribution",
    "Audit",
    "Change",
    "Comparison",
    "Condition",
    "Counterfactual",
    "Counterfactuals",
    "DataError",
    "Direction",
    "Effect",
    "Effects",
    "Essentials",
    "Explainer",
    "ExplainerSpec",
    "Faithfulness",
    "FileError",
    "Importance",
    "Info",
    "MissingPackageError",
    "ModelError",
    "Neighbours",
    "NetworkAdapter",
    "NotFittedError",
    "OptionError",
    "PellucidError",
    "PluginError",
    "RecourseSummary",
    "ReferenceExplainer",
    "ReportUse",
    "Result",
    "ResultByRow",
    "Run",
    "Shift",
    "Suspects",
    "TableExplainer",
    "UnseenDataWarning",
    "Walk",
    "WorkerError",
    "adapt",
    "explains_rows",
    "from_json",
    "hookimpl",
    "load",
    "options",
    "registry",
    "stream",
]

_HOMES = {
    "Adapter": "adapters.base",
    "NetworkAdapter": "adapters.network",
    "adapt": "adapters.dispatch",
    "Explainer": "explainer",
    "TableExplainer": "explainer",
    "ReferenceExplainer": "reference_explainer",
    "Run": "run",
    "explains_rows": "rows",
    "from_json": "storage.loading",
    "load": "storage.loading",
    "stream": "streaming",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(__name__, dict.fromkeys(__all__, "results") | _HOMES)


def __dir__() -> list[str]:
    return __all__
