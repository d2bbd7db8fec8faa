"""Similar training examples for Pellucid."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_similarity.explainer import GradientSimilarity

__version__ = "0.1.0"
__all__ = ["GradientSimilarity"]

__getattr__ = lazy_exports(__name__, {"GradientSimilarity": "explainer"})
