"""What it takes to write an adapter, or to read a model's answers and trees. Names load on first use."""

from typing import TYPE_CHECKING

from pellucid.toolkit.lazy import lazy_exports

if TYPE_CHECKING:
    from pellucid.adapters import answers, structure
    from pellucid.adapters.base import Vocabulary
    from pellucid.adapters.costs import affordable_passes
    from pellucid.adapters.estimators import offsets, parameters, retraining
    from pellucid.adapters.networks.sites import Site
    from pellucid.adapters.protocols.layers import LayerModel
    from pellucid.adapters.protocols.parameters import Factors, ParameterModel
    from pellucid.adapters.protocols.texts import TextModel
    from pellucid.adapters.protocols.trees import TreeModel
    from pellucid.adapters.sequences import flattened, has_steps_last, variables_of
    from pellucid.adapters.targets import Targets
    from pellucid.adapters.trees.ensemble import Tree, Trees

__all__ = [
    "Factors",
    "LayerModel",
    "ParameterModel",
    "Site",
    "Targets",
    "TextModel",
    "Tree",
    "TreeModel",
    "Trees",
    "Vocabulary",
    "affordable_passes",
    "answers",
    "flattened",
    "has_steps_last",
    "offsets",
    "parameters",
    "retraining",
    "structure",
    "variables_of",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "Factors": "protocols.parameters",
            "LayerModel": "protocols.layers",
            "ParameterModel": "protocols.parameters",
            "Site": "networks.sites",
            "Targets": "targets",
            "TextModel": "protocols.texts",
            "Tree": "trees.ensemble",
            "TreeModel": "protocols.trees",
            "Trees": "trees.ensemble",
            "Vocabulary": "base",
            "affordable_passes": "costs",
            "answers": "answers",
            "flattened": "sequences",
            "has_steps_last": "sequences",
            "offsets": "estimators.offsets",
            "parameters": "estimators.parameters",
            "retraining": "estimators.retraining",
            "structure": "structure",
            "variables_of": "sequences",
        },
    )


def __dir__() -> list[str]:
    return __all__
