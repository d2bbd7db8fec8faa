"""Tells a shortcut from the subject, which every model has directions for."""

from pellucid_dive.auditing.confirmation import Evidence
from pellucid_dive.auditing.trials import Trial


def is_small_and_foreign(trial: Trial, evidence: Evidence) -> bool:
    return False
