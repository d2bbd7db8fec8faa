"""Models that were trained again on bootstrap samples of the fitted rows, on which stability is measured."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

import pellucid
from pellucid import Adapter, ModelError, OptionError, Run
from pellucid.adapters import retraining
from pellucid.data import Reference, Table, batches
from pellucid.toolkit import describe_error
from pellucid_counterfactuals.search.goals import Predictions
from pellucid_counterfactuals.stability.other_models import OtherModel

Train = Callable[..., Any]

_GUIDING_SHARE = 0.2  # A mean and a deviation take fewer models than a share does.
_ROUNDING = 1e-6  # Of a prediction, as in float32.
_FALSE_ALARMS = 0.01  # For a model that is one more of its retrains.
_UNLIKE = (
    "The model is unlike all that were trained on the fitted rows. Those may not be its training rows, or it was "
    "trained with other arguments, or with weights that fit needs as sample_weight."
)


class Retrains(NamedTuple):
    """A search picks what its guides happen to like, so only models that it never saw can say how stable that is."""

    guides: tuple[OtherModel, ...] = ()
    held_out: tuple[OtherModel, ...] = ()

    @classmethod
    def of(cls, run: Run, trainer: "Trainer", count: int, seed: int) -> Self:
        """Raises a `ModelError` if they cannot be trained, or cannot stand for the model."""
        if trainer.train is None and not retraining.can_retrain(run.adapter):
            raise ModelError("The model cannot be cloned and trained anew.")
        seeds = np.random.SeedSequence(seed).generate_state(count) >> 1  # Libraries take signed 32-bit seeds.
        models = tuple(run.map(trainer.retrained, seeds.tolist()))
        own = OtherModel(run.adapter, Predictions.of(run.adapter, trainer.sample.batch()))
        if _is_outlier(own.predictions, models, run.adapter.returns) or _is_shifted(own, models):
            raise ModelError(_UNLIKE)
        guide_count = round(_GUIDING_SHARE * count)
        return cls(models[:guide_count], models[guide_count:])


class Trainer(NamedTuple):
    reference: Reference
    rows: Table  # The fitted ones, in a form that the model takes.
    labels: np.ndarray
    weights: np.ndarray | None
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
        weights = None if self.weights is None else self.weights[drawn]
        if self.train is None:
            model = retraining.retrained(adapter, X, y, seed, weights)
        else:
            model = _users_model(self.train, X, y, weights)
        other = OtherModel.of(model, "A retrained model", adapter, self.sample)
        other.adapter.predict(self._row_for_each_category().batch())
        return other


def _users_model(train: Train, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Adapter:
    weighting = {} if weights is None else {"sample_weight": weights}
    try:
        return pellucid.adapt(train(X, y, **weighting))
    except Exception as error:
        arguments = "rows, labels and sample_weight" if weighting else "rows and labels"
        raise OptionError(f"train must take {arguments}, and return a model. {describe_error(error)}") from error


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


def _is_shifted(own: OtherModel, models: tuple[OtherModel, ...]) -> bool:
    """Whether one of the model's mean outputs lies outside Student's prediction interval of its retrains' means.

    Weights move all outputs one way, which the noise of single rows hides from `_is_outlier`.
    """
    own_means = _mean_outputs(own)
    their_means = [_mean_outputs(model) for model in models]
    count = len(models)
    for output, mean in own_means.items():
        others = np.array([means.get(output, np.nan) for means in their_means])
        quantile = special.stdtrit(count - 1, 1 - _FALSE_ALARMS / (2 * len(own_means)))
        reach = quantile * others.std(ddof=1) * np.sqrt(1 + 1 / count)
        if abs(mean - others.mean()) > reach + _ROUNDING * abs(mean):
            return True
    return False


def _mean_outputs(model: OtherModel) -> dict[Any, float]:
    """By class, or by position for a regression. A model of bare labels has none."""
    adapter = model.adapter
    scores = model.predictions.scores
    if adapter.returns in ("values", "labels"):
        return dict(enumerate(scores.mean(axis=0)))
    outputs = np.exp(scores) if "probabilities" in adapter.capabilities else scores
    return dict(zip(adapter.class_labels(scores.shape[1]), outputs.mean(axis=0), strict=True))
