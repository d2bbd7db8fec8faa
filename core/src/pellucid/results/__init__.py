"""The results that several plugins share. They hold plain data, and open with the core alone."""

from pellucid.results.attribution.kinds.images import ImageAttribution
from pellucid.results.attribution.kinds.inputs import InputsAttribution
from pellucid.results.attribution.kinds.sequences import SequenceAttribution
from pellucid.results.attribution.kinds.texts import TextAttribution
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
    "ImageAttribution",
    "Importance",
    "Info",
    "InputsAttribution",
    "Result",
    "ResultByRow",
    "SequenceAttribution",
    "TextAttribution",
]
