"""All that the user asks of an answer's values in one call."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pellucid.data import EncodedRows
from pellucid_counterfactuals.constraints import contradictions
from pellucid_counterfactuals.constraints.column_limits import Limits
from pellucid_counterfactuals.constraints.declared import Constraints
from pellucid_counterfactuals.constraints.obstacles import Obstacle
from pellucid_counterfactuals.relations.table_relations import Relations
from pellucid_counterfactuals.search.spaces import Pixels


class Wishes(NamedTuple):
    constraints: tuple[Constraints, ...]  # Where several name a column, all hold. The first has the costs.
    rule: Callable[..., Any] | None

    def obstacles(self) -> list[Obstacle]:
        on_columns = [
            Obstacle(name, column)
            for constraints in self.constraints
            for name, columns in constraints.columns().items()
            for column in columns
        ]
        return list(dict.fromkeys(on_columns)) + ([Obstacle("rule")] if self.rule else [])

    def without(self, lifted: Sequence[Obstacle]) -> "Wishes":
        rule = None if Obstacle("rule") in lifted else self.rule
        return Wishes(tuple(constraints.without(lifted) for constraints in self.constraints), rule)

    def limits(self, source: EncodedRows | Pixels, relations: Relations | None = None) -> Limits | None:
        """None for images. Refuses constraints that do not suit the columns, or that contradict the relations."""
        if isinstance(source, Pixels):
            return None
        if relations is None:
            each = [Limits.of(source, constraints) for constraints in self.constraints]
        else:
            each = [contradictions.limits_of(source, constraints, relations) for constraints in self.constraints]
        return functools.reduce(operator.and_, each)
