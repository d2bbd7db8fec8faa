"""The base of the methods that look for another outcome."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import attrs

from pellucid import Adapter, Counterfactuals, ModelError, NotFittedError, OptionError, explains_rows, options
from pellucid.adapters import TreeModel
from pellucid.data import EncodedRows, Reference, Table
from pellucid.toolkit import format_list
from pellucid_counterfactuals.answers.advice import advise
from pellucid_counterfactuals.constraints import contradictions, declared
from pellucid_counterfactuals.fitting.model_facts import ModelFacts
from pellucid_counterfactuals.fitting.records import FittedRows, Labels
from pellucid_counterfactuals.methods.base import ConstrainedMethod, needs_probabilities
from pellucid_counterfactuals.proofs.agreement import reproduces_model
from pellucid_counterfactuals.proofs.bounds import check_provable
from pellucid_counterfactuals.proofs.prover import Prover
from pellucid_counterfactuals.relations.table_relations import Relations
from pellucid_counterfactuals.search.goals import ClassGoal, Goal, Predictions, RangeGoal
from pellucid_counterfactuals.search.setting import Setting, TableSetting
from pellucid_counterfactuals.search.solving import Solver
from pellucid_counterfactuals.search.spaces import Pixels
from pellucid_counterfactuals.search.tasks import Task, predict_source
from pellucid_counterfactuals.stability.other_models import OtherModel, as_models
from pellucid_counterfactuals.stability.retrains import Retrains, Train, Trainer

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
    """

    default_stability: ClassVar[float] = 0.9
    rounded: ClassVar[bool] = False  # Whether every number of an answer has its column's own precision.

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
    prove: float = attrs.field(default=0, init=False, repr=False)  # An option only of the methods that take trees.

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.probability is not None and "probabilities" not in self.adapter.capabilities:
            raise ModelError(needs_probabilities("probability"))
        if self.prove:
            check_provable(self.adapter)

    @property
    def relations(self) -> Relations:
        """How the columns of the fitted table hang together. Print it to read them."""
        return self._relations(self.unlinked if self.learns_relations else None)

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, categorical: Any = None) -> Self:
        """Take rows or images like those of training: they give each column's scale and range, and the relations.

        Args:
            y: The labels that the model was trained on. With them it is trained again, to measure `stability`.
            sample_weight: The weights that it was trained with, if any.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        if sample_weight is not None and y is None:
            raise OptionError("sample_weight serves to train the model again, so it needs the labels too.")
        fitted = self._keep_data(self._read_data(X, categorical))
        if isinstance(rows := fitted.data, FittedRows):
            self._other_models(rows.table)  # Refuses those that do not suit.
            if y is not None:
                kept = Reference.kept_rows(rows.reader.read(self.adapter.read(X))[1], self.seed)
                fitted.labels = Labels.of(self.adapter, y, sample_weight, kept)
                self._retrain(rows.table)
        self._train(fitted)
        return self

    @explains_rows
    def explain(self, X: Any, target: Any = None, *, categorical: Any = None, **request: Any) -> Counterfactuals:
        """Counterfactuals for each row or image.

        Args:
            target: A class, a set of classes of which any will do, or one of these for each row; by default any
                class but the row's own. For regression, a range (low, high), of which one end may be None.
            request: More constraints for this call, or another `margin`, `probability`, `count`, `stability`,
                `models` or, if the method has it, `prove`.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        return self._for_call(X, categorical, request)._explain(X, target, categorical)

    def _explain(self, X: Any, target: Any, categorical: Any) -> Counterfactuals:
        adapter, source = self._source(X, categorical)
        with self.running(adapter) as run:
            predicted = predict_source(run.adapter, source)
            goal = self._goal(adapter, target, predicted)
            others = self._other_models(source.table) if isinstance(source, EncodedRows) else []
            setting = self._setting(others)
            task = Task(source, goal, predicted, setting.limits(source))
            work = functools.partial(advise, setting, self._solver(), self._prover(run.adapter, source))
            parts = task.map(run, work, self.rows_at_once, self.cells_at_once)
            rows = tuple(row for part in parts for row in part)
            return Counterfactuals(info=run.info(), rows=rows, **self._plot_fields(source))

    def _solver(self) -> Solver:
        """The method's own search."""
        raise NotImplementedError

    def _relations(self, unlinked: tuple[Any, ...] | None) -> Relations:
        """With None, only those that are declared."""
        rows = self._rows

        def learn() -> Relations:
            scale = rows.statistics.scale
            with self.running(has_followed=True) as run:
                return Relations.of(
                    rows.reference, scale, linked=self.linked, derived=self.derived, unlinked=unlinked, run=run
                )

        return self._cached(("relations", unlinked), learn)

    def _follow_model(self, rows: FittedRows, like: Table) -> None:
        super()._follow_model(rows, like)
        predictions = self._fitted_predictions
        assert predictions is not None
        self._cached("model_facts", lambda: ModelFacts.of(rows, like, predictions, self.relations, self.seed))

    @property
    def _facts(self) -> ModelFacts:
        return self.cache["model_facts"]

    @property
    def _labels(self) -> Labels | None:
        return None if self.fitted is None else self.fitted.labels

    def _retrain(self, like: Table) -> None:
        """Models are never saved, and are stale once the explained one changes, so `explain` may come here too."""
        if not self.retrains or (self.fitted is not None and self._facts.retrains is not None):
            return
        if self._labels is None:
            if self.train is not None:
                raise NotFittedError("train needs the labels: call fit(X, y) first.")
            return
        rows = self._rows
        labels, weights = self._labels
        trainer = Trainer(rows.reference, rows.reader.fitted_like(like), labels, weights, rows.sample(like), self.train)
        try:
            with self.running(self.matched()) as run:
                self._facts.retrains = Retrains.of(run, trainer, self.retrains, self.seed)
        except ModelError as error:
            remedy = "train= takes a function that trains the model as you did."
            warnings.warn(f"Stability will not be measured. {error}\n{remedy}", stacklevel=3)
            self._facts.retrains = Retrains()

    def _with_categories(self, X: Any, categorical: Any) -> Self:
        copy = super()._with_categories(X, categorical)
        if self._labels is not None:
            self._source(X)  # Brings the retrains up to date, which serve the copy too.
            copy._facts.retrains = self._facts.retrains
        return copy

    def _source(self, X: Any, categorical: Any = None) -> tuple[Adapter, EncodedRows | Pixels]:
        adapter, source = super()._source(X, categorical)
        used = [name for name in _TABLE_OPTIONS if getattr(self, name)]
        if used and isinstance(source, Pixels):
            raise OptionError(f"{format_list(used)} is for tables. For images, use probability or margin.")
        if used and self.fitted is None:
            raise NotFittedError(
                f"{format_list(used)} needs data: call fit(X) first, with rows like those of training."
            )
        if isinstance(source, EncodedRows):
            self._retrain(source.table)
        return adapter, source

    def _other_models(self, like: Table) -> list[OtherModel]:
        if not self.models:
            return []
        sample = self._rows.sample(like)
        return [OtherModel.of(model, f"models[{i}]", self.matched(), sample) for i, model in enumerate(self.models)]

    def _goal(self, adapter: Adapter, target: Any, predicted: Predictions) -> Goal:
        goal: Goal
        if adapter.returns == "values":
            goal = RangeGoal.of(adapter, target, predicted)
        else:
            goal = ClassGoal.of(adapter, target, predicted, self._fitted_predictions, self.margin, self.probability)
        offered = adapter.capabilities
        return attrs.evolve(goal, exact="smooth" not in offered or (self.rounded and "gradient" not in offered))

    def _setting(self, others: Sequence[OtherModel] = ()) -> Setting:
        plain = attrs.evolve(super()._setting(), count=self.count)
        if not isinstance(self._data, FittedRows):
            return plain
        has_own_margin = self.probability is not None or self.margin
        default = 0 if has_own_margin else self.default_stability
        return TableSetting(
            **attrs.asdict(plain, recurse=False),
            relations=self.relations,
            facts=self._facts,
            others=others,
            stability=default if self.stability is None else self.stability,
            rounded=self.rounded,
        )

    def _prover(self, adapter: Adapter, source: EncodedRows | Pixels) -> Prover | None:
        if not self.prove or isinstance(source, Pixels):
            return None
        facts = self._facts
        if facts.trees_agree is None:
            fitted = self._rows.encoded(source.table)
            facts.trees_agree = reproduces_model(adapter, TreeModel.behind(adapter).trees(), fitted, self.seed)
        return Prover(facts.trees_agree, self._rows.points, self.prove, self._max_columns)

    @property
    def _max_columns(self) -> int:
        return len(self._rows.reference.features)
