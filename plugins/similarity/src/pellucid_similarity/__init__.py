"""Similar training examples for Pellucid."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_similarity.explainer import GradientSimilarity
    from pellucid_similarity.results.neighbours import Neighbours
    from pellucid_similarity.results.suspects import Suspects

__version__ = "0.1.0"
__all__ = ["GradientSimilarity", "Neighbours", "Suspects"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {"GradientSimilarity": "explainer", "Neighbours": "results.neighbours", "Suspects": "results.suspects"},
    )


def __dir__() -> list[str]:
    return __all__
