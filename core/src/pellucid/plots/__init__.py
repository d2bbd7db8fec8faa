"""Draws the results.

These helpers give a plugin's plots the same look, and keep users' text from being read as a formula.
"""

from typing import TYPE_CHECKING

from pellucid.lazy import lazy_exports

if TYPE_CHECKING:
    from pellucid.plots.canvas import label, panels

__all__ = ["label", "panels"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(__name__, {"label": "canvas", "panels": "canvas"})


def __dir__() -> list[str]:
    return __all__
