"""Models that were trained again on bootstrap samples of the fitted rows, on which stability is measured."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

import pellucid
from pellucid import Adapter, ModelError, OptionError, Run
from pellucid.adapters import retraining
from pellucid.data import Reference, Table, batches
from pellucid.toolkit import describe_error
from pellucid_counterfactuals.goals import Predictions
from pellucid_counterfactuals.other_models import OtherModel

Train = Callable[[Any, Any], Any]

_GUIDING_SHARE = 0.2  # A mean and a deviation take fewer models than a share does.
_ROUNDING = 1e-6  # Of a prediction, as in float32.
_UNLIKE = (
    "The model is unlike all that were trained on the fitted rows. Those may not be its training rows, or it was "
    "trained with weights or other arguments."
)


class Retrains(NamedTuple):
    """A search picks what its guides happen to like, so only models that it never saw can say how stable that is."""

    guides: tuple[OtherModel, ...] = ()
    held_out: tuple[OtherModel, ...] = ()

    @classmethod
    def of(cls, run: Run, trainer: "Trainer", count: int, seed: int) -> Self:
        """Raises a `ModelError` if they cannot be trained, or cannot stand for the model."""
        seeds = np.random.SeedSequence(seed).generate_state(count) >> 1  # Libraries take signed 32-bit seeds.
        models = tuple(run.map(trainer.retrained, seeds.tolist()))
        if _is_outlier(Predictions.of(run.adapter, trainer.sample.batch()), models, run.adapter.returns):
            raise ModelError(_UNLIKE)
        guide_count = round(_GUIDING_SHARE * count)
        return cls(models[:guide_count], models[guide_count:])


class Trainer(NamedTuple):
    reference: Reference
    rows: Table  # The fitted ones, in a form that the model takes.
    labels: np.ndarray
    sample: Table  # Some of them, on which the models are compared.
    train: Train | None  # The user's own function.

    def retrained(self, adapter: Adapter, seed: int) -> OtherModel:
        """A sample must have every class. It is given every category too, if the model cannot do without one."""
        drawn = np.random.default_rng(seed).integers(self.rows.rows, size=self.rows.rows)
        if adapter.returns != "values":
            drawn = _with_each(drawn, self.labels.astype(str).reshape(len(self.labels), -1)[:, 0])
        try:
            return self._trained_on(drawn, adapter, seed)
        except ModelError:
            for column in self._category_columns():
                drawn = _with_each(drawn, column)
            return self._trained_on(drawn, adapter, seed)

    def _category_columns(self) -> list[np.ndarray]:
        pairs = zip(self.reference.features, self.reference.matrix.T, strict=True)
        return [np.nan_to_num(values, nan=-1) for feature, values in pairs if feature.kind == "category"]

    def _row_for_each_category(self) -> Table:
        firsts = [np.unique(column, return_index=True)[1] for column in self._category_columns()]
        return self.rows.take(np.unique(np.concatenate([[0], *firsts])))

    def _trained_on(self, drawn: np.ndarray, adapter: Adapter, seed: int) -> OtherModel:
        X = batches.select(self.rows.take(drawn).batch(), self.rows.model_positions.tolist())
        y = self.labels[drawn]
        model = retraining.retrained(adapter, X, y, seed) if self.train is None else _users_model(self.train, X, y)
        other = OtherModel.of(model, "A retrained model", adapter, self.sample)
        other.adapter.predict(self._row_for_each_category().batch())
        return other


def _users_model(train: Train, X: Any, y: np.ndarray) -> Adapter:
    try:
        return pellucid.adapt(train(X, y))
    except Exception as error:
        raise OptionError(f"train must take rows and labels, and return a model. {describe_error(error)}") from error


def _with_each(drawn: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The drawn rows, and one more for each value that they lack."""
    distinct, firsts = np.unique(values, return_index=True)
    return np.append(drawn, firsts[~np.isin(distinct, values[drawn])])


def _is_outlier(own: Predictions, models: tuple[OtherModel, ...], returns: str) -> bool:
    """Whether the model disagrees with its retrains more than any of those does with the others.

    Were it one of them, that would happen once in as many times as there are models. It has seen all the rows, and so
    usually lies in their middle.
    """
    everyone = [own, *(model.predictions for model in models)]
    if returns == "values":
        answers = np.array([predicted.scores.ravel() for predicted in everyone])
        deviations = np.abs(answers - answers.mean(axis=0)) - _ROUNDING * np.abs(answers)
        disagreement = np.square(deviations.clip(0)).mean(axis=1)
    else:
        labels = np.array([predicted.labels for predicted in everyone])
        disagreement = np.array([(labels != line).mean() for line in labels])
    return bool(disagreement[0] > disagreement[1:].max())
