"""What it takes to write an adapter, or to read a model's answers and trees. Names load on first use."""

from typing import TYPE_CHECKING

from pellucid.toolkit.lazy import lazy_exports

if TYPE_CHECKING:
    from pellucid.adapters import answers, offsets, parameters, retraining, structure
    from pellucid.adapters.base import Vocabulary
    from pellucid.adapters.costs import affordable_passes
    from pellucid.adapters.networks.adapter import Factors
    from pellucid.adapters.networks.sites import Site
    from pellucid.adapters.sequences import flattened
    from pellucid.adapters.targets import Targets
    from pellucid.adapters.trees.ensemble import Tree, Trees

__all__ = [
    "Factors",
    "Site",
    "Targets",
    "Tree",
    "Trees",
    "Vocabulary",
    "affordable_passes",
    "answers",
    "flattened",
    "offsets",
    "parameters",
    "retraining",
    "structure",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "Factors": "networks.adapter",
            "Site": "networks.sites",
            "Targets": "targets",
            "Tree": "trees.ensemble",
            "Trees": "trees.ensemble",
            "Vocabulary": "base",
            "affordable_passes": "costs",
            "answers": "answers",
            "flattened": "sequences",
            "offsets": "offsets",
            "parameters": "parameters",
            "retraining": "retraining",
            "structure": "structure",
        },
    )


def __dir__() -> list[str]:
    return __all__
