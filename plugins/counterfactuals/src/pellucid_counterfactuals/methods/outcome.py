"""The base of the methods that look for another outcome."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from pellucid import (
    Adapter,
    Counterfactual,
    Counterfactuals,
    DataError,
    ModelError,
    NotFittedError,
    OptionError,
    explains_rows,
    options,
)
from pellucid.adapters import retraining
from pellucid.data import EncodedRows, Reference, Table, batches
from pellucid.toolkit import evenly_spaced_rows, format_list
from pellucid_counterfactuals.answers.changes import ChangeReader
from pellucid_counterfactuals.answers.confirmation import Findings, confirmed
from pellucid_counterfactuals.constraints import contradictions, declared, obstacles
from pellucid_counterfactuals.constraints.limits import ColumnStatistics, Limits
from pellucid_counterfactuals.constraints.obstacles import Obstacle
from pellucid_counterfactuals.methods.base import ConstrainedMethod, Task, needs_probabilities, predict_source
from pellucid_counterfactuals.proofs.agreement import reproduces_model
from pellucid_counterfactuals.proofs.bounds import check_provable
from pellucid_counterfactuals.proofs.prover import Prover
from pellucid_counterfactuals.relations.learnt import Relations
from pellucid_counterfactuals.search import solving
from pellucid_counterfactuals.search.breakpoints import breakpoints
from pellucid_counterfactuals.search.goals import ClassGoal, Goal, Predictions, RangeGoal
from pellucid_counterfactuals.search.problem import Answers, Problem
from pellucid_counterfactuals.search.real_rows import RealRows
from pellucid_counterfactuals.search.spaces import Pixels
from pellucid_counterfactuals.stability.margins import Jitter, Spread, needed_safety
from pellucid_counterfactuals.stability.other_models import OtherModel, as_models
from pellucid_counterfactuals.stability.requirements import Judge, Lasting
from pellucid_counterfactuals.stability.retrains import Retrains, Train, Trainer

_SPREAD_ROWS = 1000  # Of the fitted rows, from which the spread of a model's margins is taken.
_TABLE_OPTIONS = "linked", "derived", "unlinked", "stability", "models", "prove"

_probability = options.between(0, 1) | options.Check(
    lambda v: (
        isinstance(v, tuple | list) and len(v) == 2 and all(isinstance(p, Real) for p in v) and 0 <= v[0] < v[1] <= 1
    ),
    "a range (low, high) within 0 to 1",
)
_stability = options.between(0.5, 1) | options.Check(lambda v: v == 0, "0 for the boundary") | options.none
_functions = options.Check(
    lambda v: isinstance(v, Mapping) and all(map(callable, v.values())), "a dict from columns to functions"
)


@attrs.frozen(eq=False, kw_only=True)
class CounterfactualMethod(ConstrainedMethod):
    """A method that looks for another outcome.

    Args:
        probability: The least probability of the wanted class, or a range (low, high) for it.
        count: The most answers for a row. No two change the same columns.
        stability: The chance with which an answer should hold for a retrained model. Without retrains, it only sets a
            margin. 0 gives the nearest point on the boundary. The default on a fitted table is 0.9; it is 0 for
            `counterfactual`, and where `probability` or `margin` is given.
        retrains: How often `fit(X, y)` trains the model again, on bootstrap samples. A fifth of these models guide
            the search, and the others measure the stability of its answers.
        train: A function from rows and their labels to a newly trained model. By default an estimator is cloned.
        models: Other models of the same columns, which must agree with every answer.
        relations: Whether `fit` learns how the columns hang together. What is declared holds either way.
        unlinked: Columns that take no part in learnt relations.
        linked: Lists of columns that only take the combinations of values that the fitted rows have.
        derived: For a column, the function that computes it from a batch of rows.
        prove: For a tree ensemble, the most seconds to spend on each row to prove that no answer changes fewer columns,
            or that there is none.
    """

    default_stability: ClassVar[float] = 0.9

    probability: Any = attrs.field(default=None, validator=_probability | options.none)
    count: int = attrs.field(default=1, validator=options.whole(1, 100))
    stability: float | None = attrs.field(default=None, validator=_stability)
    retrains: int = attrs.field(default=50, validator=options.whole(20) | options.Check(lambda v: v == 0, "0"))
    train: Train | None = attrs.field(default=None, validator=options.function | options.none)
    models: Sequence[Any] = attrs.field(default=(), converter=as_models)
    learns_relations: bool = attrs.field(default=True, alias="relations", validator=options.flag)
    unlinked: tuple[Any, ...] = attrs.field(default=(), converter=declared.as_columns)
    linked: tuple[tuple[Any, ...], ...] = attrs.field(default=(), converter=contradictions.as_links)
    derived: Mapping[Any, Callable[[Any], Any]] = attrs.field(
        factory=dict, converter=declared.or_empty, validator=_functions
    )
    prove: float = attrs.field(default=0, validator=options.number(0))

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.probability is not None and "probabilities" not in self.adapter.capabilities:
            raise ModelError(needs_probabilities("probability"))
        if self.prove:
            self._check_provable()

    @property
    def relations(self) -> Relations:
        """How the columns of the fitted table hang together. Print it to read them."""
        return self._relations(self.unlinked if self.learns_relations else None)

    def _relations(self, unlinked: tuple[Any, ...] | None) -> Relations:
        """With None, only those that are declared."""
        key = "relations", unlinked
        if key not in self.cache:
            scale = ColumnStatistics.of(self.reference.matrix, self.reference.features).scale
            with self.running(has_followed=True) as run:
                self.cache[key] = Relations.of(
                    self.reference, scale, linked=self.linked, derived=self.derived, unlinked=unlinked, run=run
                )
        return self.cache[key]

    def query_model(self, adapter: Adapter, reference: Reference, table: Table) -> dict[str, Any]:
        amounts = [column for column, is_amount in enumerate(self.relations.is_amount) if is_amount]
        facts = super().query_model(adapter, reference, table)
        return facts | {
            "breakpoints": breakpoints(adapter, reference, table, facts["statistics"], self.relations.folding.inputs),
            "real_rows": RealRows.of(reference, self.relations.folding, facts["predictions"], self.seed),
            "jitter": Jitter.of(reference, amounts, self.seed),
        }

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, categorical: Any = None) -> Self:
        """Take inputs like those of training: they give each column's scale and range, and the columns' relations.

        Args:
            y: The labels that the model was trained on. With them it is trained again, to measure `stability`.
            sample_weight: The weights that it was trained with, if any.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        if sample_weight is not None and y is None:
            raise OptionError("sample_weight serves to train the model again, so it needs the labels too.")
        super().fit(X, categorical=categorical)
        if "reference" not in self.state:
            return self
        self._other_models(self.reference.background.table)  # Refuses those that do not suit.
        if y is not None:
            kept = Reference.kept_rows(self.read(self.adapter.read(X))[1], self.seed)
            self.state["labels"] = self._kept_labels(y, kept)
            self.state["sample_weight"] = None if sample_weight is None else _kept_weights(sample_weight, kept)
            self._retrain(self.reference.background.table)
        return self

    def _kept_labels(self, y: Any, kept: np.ndarray) -> np.ndarray:
        labels = batches.as_array(y)
        if labels.shape[:1] != kept.shape:
            raise DataError(f"y must hold a label for each of the {len(kept):,} rows, not shape {labels.shape}.")
        retraining.own_labels(self.adapter, labels)  # Refuses those that the model does not know.
        return labels[kept]

    def _retrain(self, like: Table) -> None:
        """Models are never saved, and are stale once the explained one changes, so `explain` may come here too."""
        if "retrains" in self.cache or not self.retrains:
            return
        if "labels" not in self.state:
            if self.train is not None:
                raise NotFittedError("train needs the labels: call fit(X, y) first.")
            return
        retrains = Retrains()
        try:
            if self.train is None and not retraining.can_retrain(self.adapter):
                raise ModelError("The model cannot be cloned and trained anew.")
            rows = self.fitted_like(like)
            weights = self.state.get("sample_weight")
            trainer = Trainer(self.reference, rows, self.state["labels"], weights, self._sample(like), self.train)
            with self.running(self.matched()) as run:
                retrains = Retrains.of(run, trainer, self.retrains, self.seed)
        except ModelError as error:
            remedy = "train= takes a function that trains the model as you did."
            warnings.warn(f"Stability will not be measured. {error}\n{remedy}", stacklevel=3)
        self.cache["retrains"] = retrains

    def with_categories(self, X: Any, categorical: Any) -> Self:
        if "labels" in self.state:
            self._source(X)  # Brings the retrains up to date, which serve the copy too.
        copy = super().with_categories(X, categorical)
        copy.cache["retrains"] = self.cache.get("retrains", Retrains())
        return copy

    @explains_rows
    def explain(self, X: Any, target: Any = None, *, categorical: Any = None, **request: Any) -> Counterfactuals:
        """Counterfactuals for each row or image.

        Args:
            target: A class, a set of classes of which any will do, or one of these for each row; by default any
                class but the row's own. For regression, a range (low, high), of which one end may be None.
            request: More constraints for this call, or another `margin`, `probability`, `count`, `stability`,
                `models` or `prove`.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        explainer = self._for_call(X, categorical, request)
        adapter, source = explainer._source(X, categorical)
        with explainer.running(adapter) as run:
            predicted = predict_source(run.adapter, source)
            goal = explainer._goal(adapter, target, predicted)
            others = explainer._other_models(source.table) if isinstance(source, EncodedRows) else []
            work = functools.partial(explainer._explain_task, others)
            rows = tuple(row for part in explainer._map_tasks(run, source, goal, predicted, work) for row in part)
            return Counterfactuals(info=run.info(), rows=rows, **explainer._plot_fields(source))

    def _check_provable(self) -> None:
        try:
            trees = self.adapter.trees()
        except ModelError as error:
            raise ModelError("prove needs a tree ensemble whose trees can be read. Leave it out.") from error
        check_provable(trees)

    def _source(self, X: Any, categorical: Any = None) -> tuple[Adapter, EncodedRows | Pixels]:
        adapter, source = super()._source(X, categorical)
        if "reference" not in self.state and (used := [name for name in _TABLE_OPTIONS if getattr(self, name)]):
            if isinstance(source, Pixels):
                raise OptionError(f"{format_list(used)} is for tables. For images, use probability or margin.")
            raise NotFittedError(
                f"{format_list(used)} needs data: call fit(X) first, with rows like those of training."
            )
        if isinstance(source, EncodedRows):
            self._retrain(source.table)
        return adapter, source

    def _other_models(self, like: Table) -> list[OtherModel]:
        if not self.models:
            return []
        sample = self._sample(like)
        return [OtherModel.of(model, f"models[{i}]", self.matched(), sample) for i, model in enumerate(self.models)]

    def _sample(self, like: Table) -> Table:
        background = self.reference.background
        return background.take(evenly_spaced_rows(background.table.rows, _SPREAD_ROWS)).like(like)

    def _goal(self, adapter: Adapter, target: Any, predicted: Predictions) -> Goal:
        goal: Goal
        if adapter.returns == "values":
            goal = RangeGoal.of(adapter, target, predicted)
        else:
            goal = ClassGoal.of(adapter, target, predicted, self.fitted_predictions, self.margin, self.probability)
        offered = adapter.capabilities
        return attrs.evolve(goal, exact="smooth" not in offered or (self.rounded and "gradient" not in offered))

    @property
    def _wanted_stability(self) -> float:
        if self.stability is not None:
            return self.stability
        has_own_margin = self.probability is not None or self.margin
        return 0 if has_own_margin or "reference" not in self.state else self.default_stability

    def _limits_of(self, source: EncodedRows, wishes: declared.Constraints) -> Limits:
        if not self.state:
            return super()._limits_of(source, wishes)
        return contradictions.limits_of(source, wishes, self.relations)

    @property
    def _rounded_columns(self) -> bool | np.ndarray:
        """A value that comes from a group or a formula need not lie on its column's grid."""
        if not self.rounded:
            return False
        return ~np.isin(np.arange(len(self.reference.features)), self.relations.folding.bound)

    def _problem(
        self, adapter: Adapter, task: Task, others: Sequence[OtherModel] = ()
    ) -> tuple[Problem, list[str | None]]:
        problem, reasons = super()._problem(adapter, task)
        if "reference" not in self.state:
            return problem, reasons
        assert isinstance(task.source, EncodedRows) and task.limits is not None
        folding = self.relations.folding
        space, is_stuck = folding.space(problem.space, task.limits.combinations)
        for row, group in zip(*is_stuck.nonzero(), strict=True):
            names = format_list(self.relations.names_in(folding.groups[group]))
            reasons[row] = reasons[row] or f"No values of {names} that occur together meet all of the constraints."
        lasting = self._lasting(adapter, task, others)
        real_rows = self.cache["model_facts"]["real_rows"]
        return attrs.evolve(problem, space=space, folding=folding, lasting=lasting, real_rows=real_rows), reasons

    def _lasting(self, adapter: Adapter, task: Task, others: Sequence[OtherModel]) -> Lasting:
        assert isinstance(task.source, EncodedRows) and self.fitted_predictions is not None
        row_count = len(self.reference.matrix)
        fitted = self.fitted_predictions.take(evenly_spaced_rows(row_count, _SPREAD_ROWS))
        boundary = task.goal.at_boundary()
        retrains = self.cache.get("retrains", Retrains())

        def judge(model: OtherModel) -> Judge:
            return Judge(model.adapter, boundary.for_model(model.adapter, model.predictions))

        def goal_and_predictions(model: OtherModel) -> tuple[Goal, Predictions]:
            return judge(model).goal, model.predictions

        return Lasting(
            source=task.source,
            model=Judge(adapter, boundary),
            spread=Spread.of(boundary, fitted, row_count, list(map(goal_and_predictions, retrains.guides))),
            others=tuple((judge(other), Spread.of(*goal_and_predictions(other), row_count)) for other in others),
            guides=tuple(map(judge, retrains.guides)),
            held_out=tuple(map(judge, retrains.held_out)),
            jitter=self.cache["model_facts"]["jitter"],
            safety=np.full(len(task.source.matrix), needed_safety(self._wanted_stability, len(retrains.guides))),
        )

    def _explain_task(self, others: Sequence[OtherModel], adapter: Adapter, task: Task) -> list[Counterfactual]:
        problem, reasons = self._problem(adapter, task, others)
        settled = solving.without_search(problem, reasons)
        searched = [row for row in range(len(reasons)) if row not in settled]
        problem, findings = self._search(problem, searched)
        findings = attrs.evolve(findings, answers=settled | findings.answers)
        if self.prove:
            assert isinstance(task.source, EncodedRows) and task.limits is not None
            unrounded, _ = task.limits.space(task.source, self.statistics, rounded=False)
            findings = self._prover(adapter, task.source).with_proofs(problem, unrounded, findings, searched)
        if self._wanted_stability:
            findings = solving.with_ranges(problem, findings, searched, self._breakpoints, self._may_round)
        findings = self._with_obstacles(adapter, task, others, findings)
        reader = None
        if isinstance(task.source, EncodedRows):
            relations = self.relations if self.state else Relations(task.source.features)
            reader = ChangeReader(task.source, relations, self.statistics)
        return confirmed(problem, findings, reader, functools.partial(self._plausibility, problem))

    def _search(self, problem: Problem, rows: list[int]) -> tuple[Problem, Findings]:
        return solving.with_fallback(self._solve, self._fallback, self._prepared(problem), rows)

    def _prover(self, adapter: Adapter, source: EncodedRows) -> Prover:
        trees = adapter.trees()
        if "trees_agree" not in self.cache:
            fitted = self.reference.coded(self.fitted_like(source.table))
            self.cache["trees_agree"] = reproduces_model(adapter, trees, fitted, self.seed)
        return Prover(
            trees if self.cache["trees_agree"] else None, self.reference.matrix, self.prove, self._max_columns
        )

    @property
    def _max_columns(self) -> int:
        return len(self.reference.features)

    def _with_obstacles(
        self, adapter: Adapter, task: Task, others: Sequence[OtherModel], findings: Findings
    ) -> Findings:
        """The findings with, for each row without an answer, what would have to be lifted for one."""

        def solvable(lifted: Sequence[Obstacle], rows: list[int]) -> list[int]:
            freer = self._variant(lifted, stability=0, count=1)
            freer_task = task._replace(limits=freer._limits(task.source))
            problem, reasons = freer._problem(adapter, freer_task, () if Obstacle("models") in lifted else others)
            if Obstacle("relations") in lifted:
                problem = problem.without_pairs()
            answers = solving.without_search(problem, reasons)
            searched = [row for row in rows if row not in answers]
            answers |= freer._search(problem, searched)[1].answers
            return [row for row in rows if not isinstance(answers[row], str)]

        failed = {row: answer for row, answer in findings.answers.items() if isinstance(answer, str)}
        if not failed:
            return findings
        asked = self._obstacles()
        if others:
            asked.append(Obstacle("models"))
        if "reference" in self.state and self.relations.folding.pairs is not None:
            asked.append(Obstacle("relations"))
        found = obstacles.find_obstacles(asked, sorted(failed), solvable)
        reasons = {row: failed[row] + obstacles.in_words(lifted) for row, lifted in found.items()}
        names = {row: list(map(str, lifted)) for row, lifted in found.items()}
        return attrs.evolve(findings, answers=findings.answers | reasons, obstacles=names)

    @property
    def _breakpoints(self) -> Any:
        return self.cache["model_facts"]["breakpoints"]

    @property
    def _may_round(self) -> bool:
        return True

    def _prepared(self, problem: Problem) -> Problem:
        return problem

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        raise NotImplementedError

    @property
    def _fallback(self) -> solving.Fallback | None:
        return None

    def _plausibility(self, problem: Problem, row: int, points: np.ndarray) -> np.ndarray | None:
        return None


def _kept_weights(sample_weight: Any, kept: np.ndarray) -> np.ndarray:
    weights = batches.as_array(sample_weight)
    is_numbers = weights.shape == kept.shape and weights.dtype.kind in "biuf"
    if not (is_numbers and np.isfinite(weights).all() and (weights >= 0).all()):
        raise DataError(f"sample_weight must hold a number of at least 0 for each of the {len(kept):,} rows.")
    return weights[kept]
