"""Small tools for plugins: messages, printed tables, files, shared settings and compiled code.

Names load on first use, so that a plugin's hook module stays light, and only those that use Numba or torch need them.
"""

from typing import TYPE_CHECKING

from pellucid.lazy import lazy_exports

if TYPE_CHECKING:
    from pellucid.autocast import without_autocast
    from pellucid.comparison import first_difference
    from pellucid.errors import describe_error, format_list, require, suggestion
    from pellucid.formatting import format_exact, format_value, html_table
    from pellucid.jit import bit_count, compiled, lowest_bit, transpose_bits
    from pellucid.kernels import Kernel
    from pellucid.lockstep import in_step, together
    from pellucid.model_cache import ModelCache, evenly_spaced_rows
    from pellucid.quiet import quietly
    from pellucid.results.effects import output_positions
    from pellucid.shared_settings import shared_setting
    from pellucid.storage.archive import MAX_BYTES, atomic_write, read_file, write_file

__all__ = [
    "MAX_BYTES",
    "Kernel",
    "ModelCache",
    "atomic_write",
    "bit_count",
    "compiled",
    "describe_error",
    "evenly_spaced_rows",
    "first_difference",
    "format_exact",
    "format_list",
    "format_value",
    "html_table",
    "in_step",
    "lazy_exports",
    "lowest_bit",
    "output_positions",
    "quietly",
    "read_file",
    "require",
    "shared_setting",
    "suggestion",
    "together",
    "transpose_bits",
    "without_autocast",
    "write_file",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        "pellucid",
        {
            "Kernel": "kernels",
            "MAX_BYTES": "storage.archive",
            "ModelCache": "model_cache",
            "bit_count": "jit",
            "format_value": "formatting",
            "compiled": "jit",
            "describe_error": "errors",
            "first_difference": "comparison",
            "format_exact": "formatting",
            "html_table": "formatting",
            "format_list": "errors",
            "in_step": "lockstep",
            "lowest_bit": "jit",
            "output_positions": "results.effects",
            "quietly": "quiet",
            "read_file": "storage.archive",
            "atomic_write": "storage.archive",
            "require": "errors",
            "shared_setting": "shared_settings",
            "suggestion": "errors",
            "together": "lockstep",
            "transpose_bits": "jit",
            "without_autocast": "autocast",
            "evenly_spaced_rows": "model_cache",
            "write_file": "storage.archive",
        },
    )


def __dir__() -> list[str]:
    return __all__
