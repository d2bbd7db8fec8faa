"""Global methods for Pellucid: ALE, partial dependence, its variance, and permutation importance."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_global.methods.ale import AccumulatedLocalEffects
    from pellucid_global.methods.partial_dependence import PartialDependence
    from pellucid_global.methods.pd_variance import PartialDependenceVariance
    from pellucid_global.methods.permutation import PermutationImportance
    from pellucid_global.metrics.custom import Metric
    from pellucid_global.results.effects import Effect, Effects

__version__ = "0.1.0"
__all__ = [
    "AccumulatedLocalEffects",
    "Effect",
    "Effects",
    "Metric",
    "PartialDependence",
    "PartialDependenceVariance",
    "PermutationImportance",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "AccumulatedLocalEffects": "methods.ale",
            "Effect": "results.effects",
            "Effects": "results.effects",
            "Metric": "metrics.custom",
            "PartialDependence": "methods.partial_dependence",
            "PartialDependenceVariance": "methods.pd_variance",
            "PermutationImportance": "methods.permutation",
        },
    )


def __dir__() -> list[str]:
    return __all__
