"""Counterfactuals and recourse."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_counterfactuals.methods.cem import PertinentNegative
    from pellucid_counterfactuals.methods.positives import PertinentPositive
    from pellucid_counterfactuals.methods.prototypes import Prototypes
    from pellucid_counterfactuals.methods.recourse import Recourse
    from pellucid_counterfactuals.methods.reinforced import Reinforced
    from pellucid_counterfactuals.methods.wachter import Wachter
    from pellucid_counterfactuals.results.essentials import Essentials
    from pellucid_counterfactuals.results.summary import RecourseSummary

__version__ = "0.1.0"
__all__ = [
    "Essentials",
    "PertinentNegative",
    "PertinentPositive",
    "Prototypes",
    "Recourse",
    "RecourseSummary",
    "Reinforced",
    "Wachter",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "Essentials": "results.essentials",
            "PertinentNegative": "methods.cem",
            "PertinentPositive": "methods.positives",
            "Prototypes": "methods.prototypes",
            "Recourse": "methods.recourse",
            "RecourseSummary": "results.summary",
            "Reinforced": "methods.reinforced",
            "Wachter": "methods.wachter",
        },
    )


def __dir__() -> list[str]:
    return __all__
