"""How much sampling a row of a black box gets."""

from typing import Self

import attrs

FIRST_SAMPLES = 128  # Of orders. Fewer give standard errors that are too unsteady to stop by.
_TOLERANCE = 0.005
_TOLERANCE_BEHIND_A_LINK = 0.007  # Four such errors stay under 3%.
ACCEPTED = 0.05  # Unless the user gives a tolerance, a row with no larger error counts as converged.
_BUDGET = 20_000
_BUDGET_A_PLAYER = 1000
_LARGE_BUDGET = 1_000_000
_COST_OF_ONE_PERCENT = 2**15  # The predictions that this tolerance usually takes. Half of it takes four times as many.
_USUAL_PLAYERS = 32  # Beyond these, that cost grows with their number.


@attrs.frozen
class Effort:
    """Errors are shares of a row's largest value, and costs are predictions for one row."""

    tolerance: float
    accepted: float  # The error up to which a row counts as converged.
    budget: int
    max_exact_cost: float  # Up to here, trying every coalition is better than sampling.
    min_samples: int = 32  # Of orders, on a table so wide that the budget allows no more.

    @classmethod
    def of(cls, tolerance: float | None, budget: int | None, players: int) -> Self:
        """A tolerance that the user gave is to be met, so it is not held back by the default budget."""
        if tolerance is None:
            default_budget = max(_BUDGET, _BUDGET_A_PLAYER * players)
            return cls(_TOLERANCE, ACCEPTED, budget or default_budget, budget or _COST_OF_ONE_PERCENT)
        budget = budget or _LARGE_BUDGET
        return cls(tolerance, tolerance, budget, min(budget, _usual_cost(tolerance)))

    @classmethod
    def without_the_model(cls, tolerance: float | None, budget: int | None) -> Self:
        """For predictions that come from a structure, and cost far less than the model's own."""
        effort = cls.of(tolerance, budget or _LARGE_BUDGET, players=0)
        max_exact_cost = effort.max_exact_cost if budget else max(2 * _COST_OF_ONE_PERCENT, _usual_cost(tolerance or 1))
        return attrs.evolve(
            effort,
            tolerance=tolerance or _TOLERANCE_BEHIND_A_LINK,
            max_exact_cost=max_exact_cost,
            min_samples=FIRST_SAMPLES,
        )

    @property
    def must_meet_tolerance(self) -> bool:
        return self.accepted <= self.tolerance

    def usual_cost(self, players: int) -> int:
        return int(min(self.budget, _usual_cost(self.tolerance) * max(1, players / _USUAL_PLAYERS)))


def _usual_cost(tolerance: float) -> float:
    return _COST_OF_ONE_PERCENT * (0.01 / tolerance) ** 2
