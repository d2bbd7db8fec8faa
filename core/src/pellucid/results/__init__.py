"""Results, one kind for each question. They hold plain data, and open with the core alone."""

from pellucid.results.audit import Audit, Direction, Shift
from pellucid.results.base import Info, Result
from pellucid.results.counterfactuals import Counterfactual, Counterfactuals
from pellucid.results.effects import Effect, Effects
from pellucid.results.importance import Importance
from pellucid.results.walk import Walk

__all__ = [
    "Audit",
    "Counterfactual",
    "Counterfactuals",
    "Direction",
    "Effect",
    "Effects",
    "Importance",
    "Info",
    "Result",
    "Shift",
    "Walk",
]
