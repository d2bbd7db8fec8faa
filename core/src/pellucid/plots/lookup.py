"""Lets a result draw itself without importing its plots, which import the result and matplotlib."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(path: str, *arguments: Any, **keywords: Any) -> "Figure":
    """Call the plotting function "module:function", which is imported now."""
    return pkgutil.resolve_name(path)(*arguments, **keywords)
