"""A claim of the product beside the oracle's finding, and the count of many."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np


class Verdict(NamedTuple):
    """`claim` was made `made` times in `case`, and was false `false` times."""

    claim: str
    case: str
    made: int
    false: int

    @classmethod
    def of(cls, claim, case, holds):
        """From one truth value, or an array with one for each time that the claim was made."""
        holds = np.asarray(holds, dtype=bool)
        return cls(claim, case, holds.size, int((~holds).sum()))


class Tally(NamedTuple):
    cases: int
    made: int
    false: int
    false_cases: list[str]

    @property
    def share_false(self):
        return self.false / self.made


def tally(verdicts):
    """For each claim that was made at all: how often, how often falsely, and in which cases."""
    by_claim = defaultdict(list)
    for verdict in verdicts:
        if verdict.made:
            by_claim[verdict.claim].append(verdict)
    return {
        claim: Tally(
            cases=len({verdict.case for verdict in found}),
            made=sum(verdict.made for verdict in found),
            false=sum(verdict.false for verdict in found),
            false_cases=list(dict.fromkeys(verdict.case for verdict in found if verdict.false)),
        )
        for claim, found in by_claim.items()
    }


def run(judge, seeds):
    return tally(verdict for seed in seeds for verdict in judge(seed))
