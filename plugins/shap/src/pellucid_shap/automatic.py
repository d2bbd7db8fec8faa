"""Shapley values of any model, by the best algorithm that it allows."""

from typing import Any

import attrs

from pellucid import Attribution, ModelError, NotFittedError, OptionError, Run, options
from pellucid.data import Background, Table
from pellucid_shap import black_box, large_background, spaces
from pellucid_shap.effort import Effort
from pellucid_shap.kernel_solver import KernelSolver
from pellucid_shap.other_data import AnyDataMethod
from pellucid_shap.players import Players
from pellucid_shap.solver import MisreadError
from pellucid_shap.structured import StructuredModel


@attrs.frozen(eq=False, kw_only=True)
class Shap(AnyDataMethod):
    """Reads trees and linear models, also inside pipelines and wrappers, and samples any other model.

    The result's `info["algorithm"]` says what ran, and `info["exact"]` whether the values are exact.

    Args:
        space: The output to explain. "raw" is the scale on which the model is a sum, such as the log-odds of a booster
            or a logistic regression; for a model without one it is its own answer. "probability" and "prediction" are
            that answer for a classifier and a regressor. For texts and images, the raw scale of a model that
            returns logits is the log-odds of the class.
        tolerance: Sampling stops once no standard error is over this share of the row's largest value, and the result's
            `converged` marks the rows that got there. By default it aims at 0.005, and 0.05 counts as converged.
        budget: About the most predictions that sampling may spend on one row. By default 20,000, or 1,000 for each
            feature if that is more; with a `tolerance` of your own, a million.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.linear_model import LogisticRegression

        from pellucid_shap import Shap

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LogisticRegression(max_iter=1000).fit(X, y)
        print(Shap(model).fit(X).explain(X[:3]))
        ```
    """

    space: str = attrs.field(default="raw", validator=options.one_of("raw", "probability", "prediction"))
    tolerance: float | None = attrs.field(default=None, validator=options.positive | options.none)
    budget: int | None = attrs.field(default=None, validator=options.whole(1) | options.none)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        spaces.check_offered(self.adapter, self.space)
        model = self._model()
        if self.space == "probability" and isinstance(model, str) and self.adapter.output_space != "probability":
            raise OptionError(
                f"This model has no probability to explain, as it returns {self.adapter.returns}. Use space='raw', or "
                "pass returns='probabilities' or 'logits' to pellucid.adapt."
            )

    def _space_of_parts(self) -> str:
        return "log-odds" if self.space == "raw" and self.adapter.returns == "logits" else "probability"

    def _solver(self) -> KernelSolver:
        return KernelSolver(self.budget, self.tolerance, False, self.seed)

    def _of_table(self, X: Any, categorical: Any) -> Attribution:
        model = self._model()
        adapter, table = self.read(X, categorical)
        background = self.state.get("background")
        with self.running(adapter, has_followed=True) as run:
            outcome = model if isinstance(model, str) else self._from_structure(run, model, table, background)
            if isinstance(outcome, Attribution):
                return outcome
            if background is None:
                raise NotFittedError(
                    "shap needs a background to sample this model: call fit(X) first, with some typical rows. "
                    + outcome
                )
            players = Players(table, self.groups)
            effort = Effort.of(self.tolerance, self.budget, len(players))
            result = black_box.explain(run, table, background, players, effort, self.row_random)
            result.info.details["reason"] = outcome
            return result

    def _model(self) -> StructuredModel | str:
        """The model's present structure, or why it has none."""
        self.cache.follow(self.adapter)
        if "model" not in self.cache:
            self.cache["model"] = self._read()
        return self.cache["model"]

    def _read(self) -> StructuredModel | str:
        if self.adapter.returns == "labels":
            return "It returns only labels."
        try:
            space = spaces.Space.of(self.adapter.structure(), self.adapter, self.space)
        except (ModelError, spaces.UnknownLinkError) as error:
            return _first_clause(error)
        return StructuredModel(space, self.groups, is_whole=True)

    def _from_structure(
        self, run: Run, model: StructuredModel, table: Table, background: Background | None
    ) -> Attribution | str:
        """The result, or why the model must be sampled after all."""
        model.check_background(background)
        plan = model.plan(run.adapter, table, background)
        if plan.players.mixes_everything:
            return "A transformer mixes its columns."
        try:
            if background is None or model.space.is_exact or background.table.rows <= large_background.MAX_ROWS:
                return model.explain(run, table, background, plan=plan)
            if "folds" not in self.cache:
                self.cache["folds"] = large_background.Folds.of(run.adapter, background, table, self.seed)
            return self.cache["folds"].explain(run, model, plan, table)
        except MisreadError as error:
            return _first_clause(error)


def _first_clause(error: Exception) -> str:
    """The cause, without the advice to use another method."""
    return str(error).partition(", so ")[0].partition(". ")[0] + "."
