"""Anchors for tables, texts and images."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_anchors.methods.images import AnchorImage
    from pellucid_anchors.methods.tables import AnchorTabular
    from pellucid_anchors.methods.texts import AnchorText
    from pellucid_anchors.results.anchors import Anchor, Anchors, Condition

__version__ = "0.1.0"
__all__ = ["Anchor", "AnchorImage", "AnchorTabular", "AnchorText", "Anchors", "Condition"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "Anchor": "results.anchors",
            "AnchorImage": "methods.images",
            "AnchorTabular": "methods.tables",
            "AnchorText": "methods.texts",
            "Anchors": "results.anchors",
            "Condition": "results.anchors",
        },
    )


def __dir__() -> list[str]:
    return __all__
