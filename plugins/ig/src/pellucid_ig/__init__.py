"""Integrated gradients for Pellucid, and a check of any attribution's faithfulness."""

from typing import TYPE_CHECKING

from pellucid.lazy import exports

if TYPE_CHECKING:
    from pellucid_ig.deletion import faithfulness

__version__ = "0.1.0"
__all__ = ["faithfulness"]


__getattr__ = exports(__name__, {"faithfulness": "deletion"})
