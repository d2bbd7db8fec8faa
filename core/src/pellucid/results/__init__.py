"""Results, one kind for each question. They hold plain data, and open with the core alone."""

from pellucid.results.anchors import Anchor, Anchors, Condition
from pellucid.results.attribution import Attribution
from pellucid.results.audit import Audit, Direction, Shift
from pellucid.results.base import Info, Result
from pellucid.results.by_row import ResultByRow
from pellucid.results.changes import Change, Counterfactual
from pellucid.results.comparison import Comparison
from pellucid.results.counterfactuals import Counterfactuals
from pellucid.results.effects import Effect, Effects
from pellucid.results.essentials import Essentials
from pellucid.results.faithfulness import Faithfulness
from pellucid.results.importance import Importance
from pellucid.results.neighbours import Neighbours
from pellucid.results.recourse import RecourseSummary
from pellucid.results.suspects import Suspects
from pellucid.results.walk import Walk

__all__ = [
    "Anchor",
    "Anchors",
    "Attribution",
    "Audit",
    "Change",
    "Comparison",
    "Condition",
    "Counterfactual",
    "Counterfactuals",
    "Direction",
    "Effect",
    "Effects",
    "Essentials",
    "Faithfulness",
    "Importance",
    "Info",
    "Neighbours",
    "RecourseSummary",
    "Result",
    "ResultByRow",
    "Shift",
    "Suspects",
    "Walk",
]
