"""Integrated gradients for Pellucid, and a check of any attribution's faithfulness."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pellucid_ig.deletion import faithfulness

__version__ = "0.1.0"
__all__ = ["faithfulness"]


def __getattr__(name: str) -> Any:
    if name != "faithfulness":
        raise AttributeError(f"module 'pellucid_ig' has no attribute {name!r}")
    from pellucid_ig.deletion import faithfulness  # Not at the top, so that listing the methods stays light.

    return faithfulness
