"""The user's data: tables in any container, and images in any layout."""

from pellucid.data import batches, texts
from pellucid.data.batches import as_array
from pellucid.data.column import Column
from pellucid.data.container import Swap
from pellucid.data.images import ImageLayout
from pellucid.data.inputs import Inputs
from pellucid.data.table import Table

__all__ = ["Column", "ImageLayout", "Inputs", "Swap", "Table", "as_array", "batches", "texts"]
