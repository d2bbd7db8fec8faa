"""Pellucid explains trained models.

Public names load on first use, so that `import pellucid` costs next to nothing. The result types of all installed
plugins are among them, such as `pellucid.Anchors`.
"""

from typing import TYPE_CHECKING, Any

from pellucid import discovery, options, registry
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
from pellucid.toolkit.lazy import lazy_exports

if TYPE_CHECKING:
    from pellucid.adapters.base import Adapter
    from pellucid.adapters.dispatch import adapt
    from pellucid.adapters.networks.adapter import NetworkAdapter
    from pellucid.explainers.base import Explainer
    from pellucid.explainers.reference import ReferenceExplainer
    from pellucid.explainers.rows import explains_rows
    from pellucid.explainers.run import Run
    from pellucid.explainers.tables import TableExplainer
    from pellucid.results import (
        Attribution,
        Change,
        Comparison,
        Counterfactual,
        Counterfactuals,
        ImageAttribution,
        Importance,
        Info,
        InputsAttribution,
        Result,
        ResultByRow,
        SequenceAttribution,
        TextAttribution,
    )
    from pellucid.results.by_row import RowResults
    from pellucid.storage.loading import from_json, load
    from pellucid.streaming import stream

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "Attribution",
    "Change",
    "Comparison",
    "Counterfactual",
    "Counterfactuals",
    "DataError",
    "Explainer",
    "ExplainerSpec",
    "FileError",
    "ImageAttribution",
    "Importance",
    "Info",
    "InputsAttribution",
    "MissingPackageError",
    "ModelError",
    "NetworkAdapter",
    "NotFittedError",
    "OptionError",
    "PellucidError",
    "PluginError",
    "ReferenceExplainer",
    "ReportUse",
    "Result",
    "ResultByRow",
    "RowResults",
    "Run",
    "SequenceAttribution",
    "TableExplainer",
    "TextAttribution",
    "UnseenDataWarning",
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
    "NetworkAdapter": "adapters.networks.adapter",
    "adapt": "adapters.dispatch",
    "Explainer": "explainers.base",
    "TableExplainer": "explainers.tables",
    "ReferenceExplainer": "explainers.reference",
    "Run": "explainers.run",
    "explains_rows": "explainers.rows",
    "RowResults": "results.by_row",
    "from_json": "storage.loading",
    "load": "storage.loading",
    "stream": "streaming",
}
_own_name = lazy_exports(__name__, dict.fromkeys(__all__, "results") | _HOMES)


def __getattr__(name: str) -> Any:
    # Python asks for each submodule here before it imports it, which must not load the plugins.
    if name not in __all__ and name[:1].isupper():
        return discovery.result_type(name)
    return _own_name(name)


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for _, name in discovery.plugins().result_paths)})
