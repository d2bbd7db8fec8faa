import typing

from . import options as options, registry as registry
from .adapters.base import Adapter as Adapter
from .adapters.dispatch import adapt as adapt
from .adapters.networks.adapter import NetworkAdapter as NetworkAdapter
from .errors import (
    DataError as DataError,
    FileError as FileError,
    MissingPackageError as MissingPackageError,
    ModelError as ModelError,
    NotFittedError as NotFittedError,
    OptionError as OptionError,
    PellucidError as PellucidError,
    PluginError as PluginError,
    UnseenDataWarning as UnseenDataWarning,
    WorkerError as WorkerError,
)
from .explainers.base import Explainer as Explainer
from .explainers.reference import ReferenceExplainer as ReferenceExplainer
from .explainers.rows import explains_rows as explains_rows
from .explainers.run import Run as Run
from .explainers.tables import TableExplainer as TableExplainer
from .hookspecs import ExplainerSpec as ExplainerSpec, ReportUse as ReportUse, hookimpl as hookimpl
from .results import (
    Attribution as Attribution,
    Change as Change,
    Comparison as Comparison,
    Counterfactual as Counterfactual,
    Counterfactuals as Counterfactuals,
    ImageAttribution as ImageAttribution,
    Importance as Importance,
    Info as Info,
    InputsAttribution as InputsAttribution,
    Result as Result,
    ResultByRow as ResultByRow,
    SequenceAttribution as SequenceAttribution,
    TextAttribution as TextAttribution,
)
from .results.by_row import RowResults as RowResults
from .storage.loading import from_json as from_json, load as load
from .streaming import stream as stream

__version__: str

def __getattr__(name: str) -> typing.Any: ...  # The result types of plugins.
