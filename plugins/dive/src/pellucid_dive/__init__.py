"""DiVE for Pellucid: counterfactual images that show what a classifier leans on.

Names load on first use, so that listing the methods does not import torch.
"""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_dive import measures
    from pellucid_dive.baselines import BASELINES
    from pellucid_dive.exaggeration.explainer import ProgressiveExaggeration
    from pellucid_dive.explainer import DiVE
    from pellucid_dive.generator import Generator
    from pellucid_dive.perceptual import IMAGENET_RANGE
    from pellucid_dive.plots import plot_success
    from pellucid_dive.result_audit import audit
    from pellucid_dive.sources import ImageFolder

__version__ = "0.1.0"
__all__ = [
    "BASELINES",
    "IMAGENET_RANGE",
    "DiVE",
    "Generator",
    "ImageFolder",
    "ProgressiveExaggeration",
    "audit",
    "measures",
    "plot_success",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "audit": "result_audit",
            "BASELINES": "baselines",
            "DiVE": "explainer",
            "Generator": "generator",
            "ImageFolder": "sources",
            "IMAGENET_RANGE": "perceptual",
            "measures": "measures",
            "plot_success": "plots",
            "ProgressiveExaggeration": "exaggeration.explainer",
        },
    )


def __dir__() -> list[str]:
    return __all__
