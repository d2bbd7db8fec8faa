"""DiVE for Pellucid: counterfactual images that show what a classifier leans on.

Names load on first use, so that listing the methods does not import torch.
"""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_dive.auditing.of_results import audit
    from pellucid_dive.evaluation import measures
    from pellucid_dive.evaluation.plots import plot_success
    from pellucid_dive.generator.perceptual import IMAGENET_RANGE
    from pellucid_dive.generator.trained import Generator
    from pellucid_dive.methods.dive import DiVE
    from pellucid_dive.methods.exaggeration import ProgressiveExaggeration
    from pellucid_dive.methods.paper_variants import BASELINES
    from pellucid_dive.results.audit import Audit, Direction, Shift
    from pellucid_dive.results.walk import Walk
    from pellucid_dive.training.sources import ImageFolder

__version__ = "0.1.0"
__all__ = [
    "BASELINES",
    "IMAGENET_RANGE",
    "Audit",
    "DiVE",
    "Direction",
    "Generator",
    "ImageFolder",
    "ProgressiveExaggeration",
    "Shift",
    "Walk",
    "audit",
    "measures",
    "plot_success",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "Audit": "results.audit",
            "BASELINES": "methods.paper_variants",
            "DiVE": "methods.dive",
            "Direction": "results.audit",
            "Generator": "generator.trained",
            "IMAGENET_RANGE": "generator.perceptual",
            "ImageFolder": "training.sources",
            "ProgressiveExaggeration": "methods.exaggeration",
            "Shift": "results.audit",
            "Walk": "results.walk",
            "audit": "auditing.of_results",
            "measures": "evaluation.measures",
            "plot_success": "evaluation.plots",
        },
    )


def __dir__() -> list[str]:
    return __all__
