"""Shapley values for Pellucid."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_shap.automatic import Shap
    from pellucid_shap.kernel_shap import KernelShap
    from pellucid_shap.tree_shap import TreeShap

__version__ = "0.1.0"
__all__ = ["KernelShap", "Shap", "TreeShap"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(__name__, {"KernelShap": "kernel_shap", "Shap": "automatic", "TreeShap": "tree_shap"})


def __dir__() -> list[str]:
    return __all__
