"""Shapley values of any model, by the best algorithm that it allows."""

from typing import Any

import attrs

from pellucid import Attribution, ModelError, NotFittedError, OptionError, Run, options
from pellucid.adapters import TreeModel
from pellucid.data import Background, Table
from pellucid.toolkit import evenly_spaced_rows
from pellucid_shap.games.players import Players
from pellucid_shap.methods.other_data import AnyDataMethod
from pellucid_shap.methods.structured import Sampling, StructuredModel
from pellucid_shap.sampling import black_box
from pellucid_shap.sampling.effort import Effort
from pellucid_shap.sampling.of_coalitions.kernel_solver import KernelSolver
from pellucid_shap.structure import own_answers, spaces
from pellucid_shap.structure.terms import MisreadError

_MIXES = "A transformer mixes its columns."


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
            feature if that is more. With a `tolerance` of your own, or where the model is read, a million.
        rescale: Where a curve such as a calibration follows the model's sums, multiply their values by its slope. That
            is many times faster and adds up, but gives no Shapley values: some rows' are far off.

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
    rescale: bool = attrs.field(default=False, validator=options.flag)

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
        background = self.background
        with self.running(adapter, has_followed=True) as run:
            if isinstance(model, str):
                return self._sampled(run, table, background, model)
            model.check_background(background)
            if self._mixes_columns(run, model, table, background):
                return self._sampled(run, table, background, _MIXES)
            return self._from_structure(run, model, table, background)

    def _sampled(self, run: Run, table: Table, background: Background | None, reason: str) -> Attribution:
        if background is None:
            raise NotFittedError(
                f"shap needs a background to sample this model: call fit(X) first, with some typical rows. {reason}"
            )
        players = Players(table, self.groups)
        effort = Effort.of(self.tolerance, self.budget, len(players))
        result = black_box.explain(run, table, background, players, effort, self.row_random)
        result.info.details.update(reason=reason, checked=True)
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
            space = spaces.Space.of(TreeModel.behind(self.adapter).structure(), self.adapter, self.space)
        except (ModelError, spaces.UnknownLinkError) as error:
            return error.cause or str(error)
        return StructuredModel(space, self.groups, is_whole=True)

    def _mixes_columns(self, run: Run, model: StructuredModel, table: Table, background: Background | None) -> bool:
        """This decides the scale, so it is judged on the background alone, and not on the rows of a call."""
        if background is None or not model.has_users_steps:
            return False
        if "mixes" not in self.cache:
            rows = background.take(evenly_spaced_rows(background.table.rows)).like(table)
            self.cache["mixes"] = model.plan(run.adapter, rows, None).players.mixes_everything
        return self.cache["mixes"]

    def _from_structure(
        self, run: Run, model: StructuredModel, table: Table, background: Background | None
    ) -> Attribution:
        """Where the structure gives no Shapley values for these rows, the model is sampled on the same scale."""
        sampling = None
        if not (model.space.is_exact or self.rescale):
            if background is None:
                raise NotFittedError(
                    f"This model's {model.space.name} is no sum over its trees, so its Shapley values need a "
                    "background: call fit(X) first, with some typical rows. rescale=True approximates them without one."
                )
            sampling = Sampling(Effort.without_the_model(self.tolerance, self.budget), self.row_random)
        plan = model.plan(run.adapter, table, background)
        is_misread = TreeModel.behind(run.adapter).may_predict_otherwise
        if plan.players.mixes_everything:
            reason = _MIXES
        elif plan.players.shares_credit and background is not None and not self.rescale:
            reason = "Its trees split on combinations of columns."
        else:
            try:
                return model.explain(run, table, background, plan=plan, sampling=sampling)
            except MisreadError as error:
                reason = error.cause or str(error)
                is_misread = True
        fields = model.space.fields(run.adapter)
        run.adapter = own_answers.on_scale(run.adapter, plan, model.space, is_misread=is_misread)
        return attrs.evolve(self._sampled(run, table, background, reason), **fields)
