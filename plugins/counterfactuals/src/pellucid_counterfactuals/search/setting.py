"""All that shapes a problem, apart from its rows: the wishes, the relations, and the stability that is asked for."""

from collections.abc import Sequence

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.data import EncodedRows
from pellucid.toolkit import format_list
from pellucid_counterfactuals.constraints.column_limits import Limits
from pellucid_counterfactuals.constraints.obstacles import Obstacle
from pellucid_counterfactuals.constraints.wishes import Wishes
from pellucid_counterfactuals.fitting.model_facts import ModelFacts
from pellucid_counterfactuals.fitting.records import FittedData, FittedRows
from pellucid_counterfactuals.relations.table_relations import Relations
from pellucid_counterfactuals.search.goals import Goal, Predictions
from pellucid_counterfactuals.search.problem import Problem
from pellucid_counterfactuals.search.spaces import Pixels
from pellucid_counterfactuals.search.tasks import Task
from pellucid_counterfactuals.stability.lasting import Judge, Lasting
from pellucid_counterfactuals.stability.margins import Spread, needed_safety
from pellucid_counterfactuals.stability.other_models import OtherModel
from pellucid_counterfactuals.stability.retrains import Retrains


@attrs.frozen(eq=False, kw_only=True)
class Setting:
    """For images, and without `fit`, there are only wishes."""

    wishes: Wishes
    data: FittedData | None
    count: int

    def limits(self, source: EncodedRows | Pixels) -> Limits | None:
        return self.wishes.limits(source)

    def problem(self, adapter: Adapter, task: Task) -> tuple[Problem, list[str | None]]:
        """The problem, and for each row why it is impossible."""
        problem, reasons = task.problem(adapter, self.data, self.wishes.rule, rounded=False)
        return attrs.evolve(problem, count=self.count), reasons

    def obstacles(self) -> list[Obstacle]:
        """All that could be lifted."""
        return self.wishes.obstacles()

    def without(self, lifted: Sequence[Obstacle]) -> "Setting":
        """The setting that asks only for any one answer, and without these."""
        return attrs.evolve(self, wishes=self.wishes.without(lifted), count=1)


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

    def limits(self, source: EncodedRows | Pixels) -> Limits | None:
        return self.wishes.limits(source, self.relations)

    def problem(self, adapter: Adapter, task: Task) -> tuple[Problem, list[str | None]]:
        assert task.limits is not None
        folding = self.relations.folding
        # A value that comes from a group or a formula need not lie on its column's grid.
        is_free = ~np.isin(np.arange(len(self.relations.features)), folding.bound)
        problem, reasons = task.problem(adapter, self.data, self.wishes.rule, is_free & self.rounded)
        space, is_stuck = folding.space(problem.space, task.limits.combinations)
        for row, group in zip(*is_stuck.nonzero(), strict=True):
            names = format_list(self.relations.names_in(folding.groups[group]))
            reasons[row] = reasons[row] or f"No values of {names} that occur together meet all of the constraints."
        problem = attrs.evolve(
            problem,
            space=space,
            count=self.count,
            folding=folding,
            lasting=self._lasting(adapter, task),
            real_rows=self.facts.real_rows,
        )
        return (problem if self.keeps_pairs else problem.without_pairs()), reasons

    def obstacles(self) -> list[Obstacle]:
        asked = super().obstacles()
        if self.others:
            asked.append(Obstacle("models"))
        if self.relations.folding.pairs is not None:
            asked.append(Obstacle("relations"))
        return asked

    def without(self, lifted: Sequence[Obstacle]) -> "TableSetting":
        return attrs.evolve(
            self,
            wishes=self.wishes.without(lifted),
            count=1,
            stability=0,
            others=() if Obstacle("models") in lifted else self.others,
            keeps_pairs=Obstacle("relations") not in lifted,
        )

    def _lasting(self, adapter: Adapter, task: Task) -> Lasting:
        assert isinstance(task.source, EncodedRows)
        row_count = len(self.data.points)
        fitted = self.facts.predictions.take(self.data.sampled)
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
