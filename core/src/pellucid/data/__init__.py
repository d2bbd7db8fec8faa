"""The user's data: tables in any container, images in any layout, and texts."""

from pellucid.data import batches, frames, loaders, maps, photos, segments, texts
from pellucid.data.background import Background, checked_weights
from pellucid.data.batches import as_array
from pellucid.data.column import Column
from pellucid.data.container import Swap, cast_if_exact
from pellucid.data.features import Feature, level_key
from pellucid.data.images import ImageLayout, shared_range
from pellucid.data.inputs import Inputs
from pellucid.data.reference import EncodedRows, Reference
from pellucid.data.spelling import canonical_text
from pellucid.data.table import Table

__all__ = [
    "Background",
    "Column",
    "EncodedRows",
    "Feature",
    "ImageLayout",
    "Inputs",
    "Reference",
    "Swap",
    "Table",
    "as_array",
    "batches",
    "canonical_text",
    "cast_if_exact",
    "checked_weights",
    "frames",
    "level_key",
    "loaders",
    "maps",
    "photos",
    "segments",
    "shared_range",
    "texts",
]
