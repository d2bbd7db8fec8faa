"""Similar training examples for Pellucid."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_similarity.explainer import GradientSimilarity

__version__ = "0.1.0"
__all__ = ["GradientSimilarity"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(__name__, {"GradientSimilarity": "explainer"})


def __dir__() -> list[str]:
    return __all__
