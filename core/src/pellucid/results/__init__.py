"""Results, one kind for each question. They hold plain data, and open with the core alone."""

from pellucid.results.attribution import Attribution
from pellucid.results.audit import Audit, Direction, Shift
from pellucid.results.base import Info, Result
from pellucid.results.counterfactuals import Counterfactual, Counterfactuals
from pellucid.results.effects import Effect, Effects
from pellucid.results.faithfulness import Faithfulness
from pellucid.results.importance import Importance
from pellucid.results.neighbours import Neighbours
from pellucid.results.walk import Walk

__all__ = [
    "Attribution",
    "Audit",
    "Counterfactual",
    "Counterfactuals",
    "Direction",
    "Effect",
    "Effects",
    "Faithfulness",
    "Importance",
    "Info",
    "Neighbours",
    "Result",
    "Shift",
    "Walk",
]
