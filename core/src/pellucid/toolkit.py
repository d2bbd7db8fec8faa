"""Small tools for plugins: messages, printed tables, files, shared settings and compiled code.

Names load on first use, so that a plugin's hook module stays light, and only those that use Numba or torch need them.
"""

from typing import TYPE_CHECKING

from pellucid.lazy import exports

if TYPE_CHECKING:
    from pellucid.caching import witness_rows
    from pellucid.comparing import difference
    from pellucid.compiling import bit_count, compiled, lowest_bit
    from pellucid.errors import describe, listing, require, suggestion
    from pellucid.kernels import Kernel
    from pellucid.lockstep import together
    from pellucid.precision import without_autocast
    from pellucid.results.effects import output_positions
    from pellucid.sharing import shared
    from pellucid.storage.archive import MAX_BYTES, read_file, replacing, write_file
    from pellucid.text import cell, exact, html_table

__all__ = [
    "MAX_BYTES",
    "Kernel",
    "bit_count",
    "cell",
    "compiled",
    "describe",
    "difference",
    "exact",
    "exports",
    "html_table",
    "listing",
    "lowest_bit",
    "output_positions",
    "read_file",
    "replacing",
    "require",
    "shared",
    "suggestion",
    "together",
    "without_autocast",
    "witness_rows",
    "write_file",
]

__getattr__ = exports(
    "pellucid",
    {
        "Kernel": "kernels",
        "MAX_BYTES": "storage.archive",
        "bit_count": "compiling",
        "cell": "text",
        "compiled": "compiling",
        "describe": "errors",
        "difference": "comparing",
        "exact": "text",
        "html_table": "text",
        "listing": "errors",
        "lowest_bit": "compiling",
        "output_positions": "results.effects",
        "read_file": "storage.archive",
        "replacing": "storage.archive",
        "require": "errors",
        "shared": "sharing",
        "suggestion": "errors",
        "together": "lockstep",
        "without_autocast": "precision",
        "witness_rows": "caching",
        "write_file": "storage.archive",
    },
)
