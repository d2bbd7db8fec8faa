"""Global methods for Pellucid: ALE, partial dependence, its variance, and permutation importance."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_global.ale import AccumulatedLocalEffects
    from pellucid_global.custom_metric import Metric
    from pellucid_global.partial_dependence import PartialDependence
    from pellucid_global.pd_variance import PartialDependenceVariance
    from pellucid_global.permutation import PermutationImportance

__version__ = "0.1.0"
__all__ = [
    "AccumulatedLocalEffects",
    "Metric",
    "PartialDependence",
    "PartialDependenceVariance",
    "PermutationImportance",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "AccumulatedLocalEffects": "ale",
            "Metric": "custom_metric",
            "PartialDependence": "partial_dependence",
            "PartialDependenceVariance": "pd_variance",
            "PermutationImportance": "permutation",
        },
    )


def __dir__() -> list[str]:
    return __all__
