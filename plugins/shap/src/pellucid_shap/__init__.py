"""Shapley values for Pellucid."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_shap.methods.automatic import Shap
    from pellucid_shap.methods.kernel_shap import KernelShap
    from pellucid_shap.methods.tree_shap import TreeShap

__version__ = "0.1.0"
__all__ = ["KernelShap", "Shap", "TreeShap"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__, {"KernelShap": "methods.kernel_shap", "Shap": "methods.automatic", "TreeShap": "methods.tree_shap"}
    )


def __dir__() -> list[str]:
    return __all__
