"""Small tools for plugins: messages, printed tables, files, checks, shared settings and compiled code.

Names load on first use, so that a plugin's hook module stays light, and only those that use Numba or torch need them.
"""

from typing import TYPE_CHECKING

from pellucid.toolkit.lazy import lazy_exports

if TYPE_CHECKING:
    from pellucid.errors import describe_error, format_list, require, suggestion
    from pellucid.explainers.model_cache import ModelCache, evenly_spaced_rows
    from pellucid.results.base import Rows, chosen_rows, output_positions, to_columns
    from pellucid.storage.archive import MAX_BYTES, atomic_write, read_file, write_file
    from pellucid.toolkit import intervals
    from pellucid.toolkit.autocast import without_autocast
    from pellucid.toolkit.differences import first_difference
    from pellucid.toolkit.formatting import format_exact, format_rows, format_value, html_table, scale_name, text_table
    from pellucid.toolkit.jit import bit_count, compiled, flip_planes, lowest_bit, transpose_bits
    from pellucid.toolkit.kernels import Kernel
    from pellucid.toolkit.lockstep import in_step, together
    from pellucid.toolkit.quiet import quietly
    from pellucid.toolkit.repeatability import check_repeatable, random_model_error
    from pellucid.toolkit.shared_settings import shared_setting

__all__ = [
    "MAX_BYTES",
    "Kernel",
    "ModelCache",
    "Rows",
    "atomic_write",
    "bit_count",
    "check_repeatable",
    "chosen_rows",
    "compiled",
    "describe_error",
    "evenly_spaced_rows",
    "first_difference",
    "flip_planes",
    "format_exact",
    "format_list",
    "format_rows",
    "format_value",
    "html_table",
    "in_step",
    "intervals",
    "lazy_exports",
    "lowest_bit",
    "output_positions",
    "quietly",
    "random_model_error",
    "read_file",
    "require",
    "scale_name",
    "shared_setting",
    "suggestion",
    "text_table",
    "to_columns",
    "together",
    "transpose_bits",
    "without_autocast",
    "write_file",
]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        "pellucid",
        {
            "Kernel": "toolkit.kernels",
            "MAX_BYTES": "storage.archive",
            "ModelCache": "explainers.model_cache",
            "Rows": "results.base",
            "atomic_write": "storage.archive",
            "bit_count": "toolkit.jit",
            "check_repeatable": "toolkit.repeatability",
            "chosen_rows": "results.base",
            "compiled": "toolkit.jit",
            "describe_error": "errors",
            "evenly_spaced_rows": "explainers.model_cache",
            "first_difference": "toolkit.differences",
            "flip_planes": "toolkit.jit",
            "format_exact": "toolkit.formatting",
            "format_list": "errors",
            "format_rows": "toolkit.formatting",
            "format_value": "toolkit.formatting",
            "html_table": "toolkit.formatting",
            "in_step": "toolkit.lockstep",
            "intervals": "toolkit.intervals",
            "lowest_bit": "toolkit.jit",
            "output_positions": "results.base",
            "quietly": "toolkit.quiet",
            "random_model_error": "toolkit.repeatability",
            "read_file": "storage.archive",
            "require": "errors",
            "scale_name": "toolkit.formatting",
            "shared_setting": "toolkit.shared_settings",
            "suggestion": "errors",
            "text_table": "toolkit.formatting",
            "to_columns": "results.base",
            "together": "toolkit.lockstep",
            "transpose_bits": "toolkit.jit",
            "without_autocast": "toolkit.autocast",
            "write_file": "storage.archive",
        },
    )


def __dir__() -> list[str]:
    return __all__
