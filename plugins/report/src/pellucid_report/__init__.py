"""A one-page report, and commands that explain model files."""

from typing import TYPE_CHECKING

from pellucid import UnseenDataWarning
from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_report.pages.page import Report
    from pellucid_report.readers.models.opening import open_model
    from pellucid_report.readers.tables import read_table
    from pellucid_report.reporting import report

__version__ = "0.1.0"
__all__ = ["Report", "UnseenDataWarning", "open_model", "read_table", "report"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "Report": "pages.page",
            "open_model": "readers.models.opening",
            "read_table": "readers.tables",
            "report": "reporting",
        },
    )


def __dir__() -> list[str]:
    return __all__
