"""A one-page report, and commands that explain model files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pellucid_report.models import open_model
    from pellucid_report.page import Report, report
    from pellucid_report.tables import read_table

__version__ = "0.1.0"
__all__ = ["Report", "open_model", "read_table", "report"]

_HOMES = {"Report": "page", "report": "page", "open_model": "models", "read_table": "tables"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pellucid_report' has no attribute {name!r}")
    return getattr(import_module(f"pellucid_report.{_HOMES[name]}"), name)
