import pellucid

from .pages.page import Report as Report
from .readers.models.opening import open_model as open_model
from .readers.tables import read_table as read_table
from .reporting import report as report

__version__: str
UnseenDataWarning = pellucid.UnseenDataWarning
