"""The results that several plugins share. They hold plain data, and open with the core alone."""

from pellucid.results.attribution.result import Attribution
from pellucid.results.base import Info, Result
from pellucid.results.by_row import ResultByRow
from pellucid.results.counterfactuals.changes import Change, Counterfactual
from pellucid.results.counterfactuals.result import Counterfactuals
from pellucid.results.importance.comparison import Comparison
from pellucid.results.importance.result import Importance

__all__ = [
    "Attribution",
    "Change",
    "Comparison",
    "Counterfactual",
    "Counterfactuals",
    "Importance",
    "Info",
    "Result",
    "ResultByRow",
]
