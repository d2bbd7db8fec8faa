"""Conformance checks for the authors of plugins. Each raises an `AssertionError` that lists all that failed."""

from pellucid.testing.adapters import check_adapter
from pellucid.testing.explainers import check_explainer

__all__ = ["check_adapter", "check_explainer"]
