"""Counterfactuals and recourse."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_counterfactuals.gradient.cem import PertinentNegative
    from pellucid_counterfactuals.gradient.positives import PertinentPositive
    from pellucid_counterfactuals.gradient.prototypes import Prototypes
    from pellucid_counterfactuals.gradient.wachter import Wachter
    from pellucid_counterfactuals.recourse.explainer import Recourse
    from pellucid_counterfactuals.rl.explainer import Reinforced

__version__ = "0.1.0"
__all__ = ["PertinentNegative", "PertinentPositive", "Prototypes", "Recourse", "Reinforced", "Wachter"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "PertinentNegative": "gradient.cem",
            "PertinentPositive": "gradient.positives",
            "Prototypes": "gradient.prototypes",
            "Recourse": "recourse.explainer",
            "Reinforced": "rl.explainer",
            "Wachter": "gradient.wachter",
        },
    )


def __dir__() -> list[str]:
    return __all__
