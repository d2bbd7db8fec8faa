"""The user's data: tables in any container, images in any layout, and texts."""

from pellucid.data import batches, loaders, texts
from pellucid.data.batches import as_array
from pellucid.data.hiding import Passage, Picture
from pellucid.data.images import maps, photos, segments
from pellucid.data.images.layout import ImageLayout, shared_range, value_range_of
from pellucid.data.inputs import Inputs
from pellucid.data.tables import frames
from pellucid.data.tables.background import Background, checked_weights
from pellucid.data.tables.column import Column
from pellucid.data.tables.containers.base import Swap, cast_if_exact
from pellucid.data.tables.features import Feature, as_floats, level_key, microseconds
from pellucid.data.tables.reference import EncodedRows, Reference
from pellucid.data.tables.table import NamedColumns, Table, position_of
from pellucid.data.texts.spelling import canonical_text

__all__ = [
    "Background",
    "Column",
    "EncodedRows",
    "Feature",
    "ImageLayout",
    "Inputs",
    "NamedColumns",
    "Passage",
    "Picture",
    "Reference",
    "Swap",
    "Table",
    "as_array",
    "as_floats",
    "batches",
    "canonical_text",
    "cast_if_exact",
    "checked_weights",
    "frames",
    "level_key",
    "loaders",
    "maps",
    "microseconds",
    "photos",
    "position_of",
    "segments",
    "shared_range",
    "texts",
    "value_range_of",
]
