"""Anchors for tables, texts and images."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_anchors.images import AnchorImage
    from pellucid_anchors.tables import AnchorTabular
    from pellucid_anchors.texts import AnchorText

__version__ = "0.1.0"
__all__ = ["AnchorImage", "AnchorTabular", "AnchorText"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(__name__, {"AnchorImage": "images", "AnchorTabular": "tables", "AnchorText": "texts"})


def __dir__() -> list[str]:
    return __all__
