"""All that shapes a problem, apart from its rows: the constraints, the relations, and the wanted stability."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.data import EncodedRows
from pellucid.toolkit import format_list
from pellucid_counterfactuals.constraints import contradictions
from pellucid_counterfactuals.constraints.column_limits import Limits
from pellucid_counterfactuals.constraints.declared import Constraints
from pellucid_counterfactuals.constraints.obstacles import Obstacle
from pellucid_counterfactuals.fitting.model_facts import ModelFacts
from pellucid_counterfactuals.fitting.records import FittedData, FittedImages, FittedRows
from pellucid_counterfactuals.relations.table_relations import Relations
from pellucid_counterfactuals.search.goals import Goal, Predictions
from pellucid_counterfactuals.search.problem import Problem
from pellucid_counterfactuals.search.spaces import Pixels, pixel_space
from pellucid_counterfactuals.search.tasks import Task
from pellucid_counterfactuals.stability.lasting import Judge, Lasting
from pellucid_counterfactuals.stability.margins import Spread, needed_safety
from pellucid_counterfactuals.stability.other_models import OtherModel
from pellucid_counterfactuals.stability.retrains import Retrains


@attrs.frozen(eq=False, kw_only=True)
class Setting:
    """For images, and without `fit`, there are only constraints."""

    constraints: tuple[Constraints, ...]  # Where several name a column, all hold. The first has the costs.
    rule: Callable[..., Any] | None
    data: FittedData | None
    count: int = 1

    def limits(self, source: EncodedRows | Pixels) -> Limits | None:
        """None for images. Refuses constraints that do not suit the columns."""
        if isinstance(source, Pixels):
            return None
        return functools.reduce(operator.and_, [self._limits_of(source, each) for each in self.constraints])

    def _limits_of(self, source: EncodedRows, constraints: Constraints) -> Limits:
        return Limits.of(source, constraints)

    def problem(self, adapter: Adapter, task: Task) -> tuple[Problem, list[str | None]]:
        """The problem, and for each row why it is impossible."""
        reasons: list[str | None] = [None] * len(task.predicted.scores)
        if isinstance(task.source, Pixels):
            space = pixel_space(task.source, self.data.value_range if isinstance(self.data, FittedImages) else None)
        else:
            assert task.limits is not None
            statistics = self.data.statistics if isinstance(self.data, FittedRows) else None
            space, reasons = task.limits.space(task.source, statistics, self._rounded_columns)
        problem = Problem(
            adapter=adapter,
            source=task.source,
            space=space,
            unfolded_space=space,
            goal=task.goal,
            predicted=task.predicted,
            rule=self.rule,
            count=self.count,
        )
        return problem.with_rounding_margin(), reasons

    @property
    def _rounded_columns(self) -> bool | np.ndarray:
        return False

    def obstacles(self) -> list[Obstacle]:
        """All that could be lifted."""
        named = [each.columns() for each in self.constraints]
        pairs = [(name, column) for by_name in named for name, columns in by_name.items() for column in columns]
        return [Obstacle(*pair) for pair in dict.fromkeys(pairs)] + ([Obstacle("rule")] if self.rule else [])

    def without(self, lifted: Sequence[Obstacle]) -> Self:
        """The setting that asks only for any one answer, and without these."""
        constraints = tuple(each.without(lifted) for each in self.constraints)
        rule = None if Obstacle("rule") in lifted else self.rule
        return attrs.evolve(self, constraints=constraints, rule=rule, count=1)


@attrs.frozen(eq=False, kw_only=True)
class TableSetting(Setting):
    """On a fitted table, answers also keep to the relations, and last."""

    data: FittedRows
    relations: Relations
    facts: ModelFacts
    others: Sequence[OtherModel]
    stability: float
    rounded: bool  # Whether every number of an answer has its column's own precision.
    keeps_pairs: bool = True  # Whether the pairs of values that the data rules out are ruled out in answers too.

    def _limits_of(self, source: EncodedRows, constraints: Constraints) -> Limits:
        return contradictions.limits_of(source, constraints, self.relations)

    @property
    def _rounded_columns(self) -> bool | np.ndarray:
        """A value that comes from a group or a formula need not lie on its column's grid."""
        return self.rounded and ~np.isin(np.arange(len(self.relations.features)), self.relations.folding.bound)

    def problem(self, adapter: Adapter, task: Task) -> tuple[Problem, list[str | None]]:
        assert task.limits is not None
        problem, reasons = super().problem(adapter, task)
        folding = self.relations.folding
        if not self.keeps_pairs:
            folding = attrs.evolve(folding, pairs=None)
        space, is_stuck = folding.space(problem.space, task.limits.combinations)
        for row, group in zip(*is_stuck.nonzero(), strict=True):
            names = format_list(self.relations.names_in(folding.groups[group]))
            reasons[row] = reasons[row] or f"No values of {names} that occur together meet all of the constraints."
        lasting = self._lasting(adapter, task)
        problem = attrs.evolve(problem, space=space, folding=folding, lasting=lasting, real_rows=self.facts.real_rows)
        return problem, reasons

    def obstacles(self) -> list[Obstacle]:
        asked = super().obstacles()
        if self.others:
            asked.append(Obstacle("models"))
        if self.relations.folding.pairs is not None:
            asked.append(Obstacle("relations"))
        return asked

    def without(self, lifted: Sequence[Obstacle]) -> Self:
        others = () if Obstacle("models") in lifted else self.others
        keeps_pairs = Obstacle("relations") not in lifted
        return attrs.evolve(super().without(lifted), stability=0, others=others, keeps_pairs=keeps_pairs)

    def _lasting(self, adapter: Adapter, task: Task) -> Lasting:
        assert isinstance(task.source, EncodedRows)
        row_count = len(self.data.points)
        fitted = self.facts.real_rows.predictions.take(self.data.sampled)
        boundary = task.goal.at_boundary()
        retrains = self.facts.retrains or Retrains()

        def judge(model: OtherModel) -> Judge:
            return Judge(model.adapter, boundary.for_model(model.adapter, model.predictions))

        def goal_and_predictions(model: OtherModel) -> tuple[Goal, Predictions]:
            return judge(model).goal, model.predictions

        return Lasting(
            source=task.source,
            model=Judge(adapter, boundary),
            spread=Spread.of(boundary, fitted, row_count, list(map(goal_and_predictions, retrains.guides))),
            others=tuple((judge(other), Spread.of(*goal_and_predictions(other), row_count)) for other in self.others),
            guides=tuple(map(judge, retrains.guides)),
            held_out=tuple(map(judge, retrains.held_out)),
            jitter=self.facts.jitter,
            safety=np.full(len(task.source.matrix), needed_safety(self.stability, len(retrains.guides))),
        )
