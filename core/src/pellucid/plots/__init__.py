"""Draws the results.

These helpers give a plugin's plots the same look, and keep users' text from being read as a formula.
"""

from typing import TYPE_CHECKING

from pellucid.toolkit.lazy import lazy_exports

if TYPE_CHECKING:
    from pellucid.plots.canvas import (
        DIVERGING,
        blank,
        is_ours,
        label,
        legend_beside,
        panels,
        shared_legend,
        show_change,
        show_image,
        unit_image,
    )
    from pellucid.plots.lookup import draw
    from pellucid.plots.passages import Word, plot_passages

__all__ = [
    "DIVERGING",
    "Word",
    "blank",
    "draw",
    "is_ours",
    "label",
    "legend_beside",
    "panels",
    "plot_passages",
    "shared_legend",
    "show_change",
    "show_image",
    "unit_image",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "DIVERGING": "canvas",
            "Word": "passages",
            "blank": "canvas",
            "draw": "lookup",
            "is_ours": "canvas",
            "label": "canvas",
            "legend_beside": "canvas",
            "panels": "canvas",
            "plot_passages": "passages",
            "shared_legend": "canvas",
            "show_change": "canvas",
            "show_image": "canvas",
            "unit_image": "canvas",
        },
    )


def __dir__() -> list[str]:
    return __all__
