"""How good the model is on the data, and which rows are worth a closer look."""

from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
from sklearn import metrics

from pellucid import Adapter, DataError
from pellucid.toolkit import format_list, format_value
from pellucid_report.analysis.findings import Finding, z_of_mean

_USEFUL_AREA = 0.7
_CLEAR_LEAD = 2  # Standard errors.


@attrs.frozen(eq=False)
class Answers:
    """What the model says of some rows, and their true answers."""

    predictions: np.ndarray
    probabilities: np.ndarray | None  # (rows, classes)
    truth: np.ndarray | None
    classes: tuple[Any, ...] | None  # None for regression; empty if the model does not name them.

    @classmethod
    def of(cls, adapter: Adapter, X: Any, truth: np.ndarray | None) -> Self:
        if adapter.returns == "values":
            return cls(_values(adapter, X, truth), None, None if truth is None else truth.astype(float), None)
        if "probabilities" not in adapter.capabilities:
            answers = cls(adapter.labels(X), None, truth, adapter.classes or ())
        else:
            probabilities = adapter.probabilities(X)
            classes = adapter.class_labels(probabilities.shape[1])
            # An estimator may have a threshold of its own. A network has none, and a second pass of it would be slow.
            is_network = "gradient" in adapter.capabilities
            labels = np.array(classes, object)[probabilities.argmax(axis=1)] if is_network else adapter.labels(X)
            answers = cls(labels, probabilities, truth, classes)
        if answers.classes and (unknown := set(answers.labelled.true_answers.tolist()) - set(answers.classes)):
            raise DataError(
                f"The labels hold {format_list(sorted(unknown, key=str))}, but the model's classes are "
                f"{format_list(answers.classes)}. Name them, in order, with --classes."
            )
        return answers

    def take(self, rows: np.ndarray) -> Self:
        arrays = (None if array is None else array[rows] for array in (self.probabilities, self.truth))
        return type(self)(self.predictions[rows], next(arrays), next(arrays), self.classes)

    @property
    def is_classifier(self) -> bool:
        return self.classes is not None

    @property
    def known(self) -> np.ndarray:
        """(rows,): which have a true answer."""
        return np.zeros(len(self.predictions), bool) if self.truth is None else pd.notna(self.truth)

    @property
    def labelled(self) -> Self:
        return self.take(np.flatnonzero(self.known))

    @property
    def true_answers(self) -> np.ndarray:
        return np.empty(0) if self.truth is None else self.truth

    @property
    def errors(self) -> np.ndarray:
        """(rows,): 1 for a wrong class, or the size of a miss; NaN without a true answer."""
        errors = np.full(len(self.predictions), np.nan)
        predicted, truth = self.predictions[self.known], self.labelled.true_answers
        errors[self.known] = (
            predicted.astype(object) != truth.astype(object) if self.is_classifier else abs(predicted - truth)
        )
        return errors

    @property
    def confidence(self) -> np.ndarray:
        """(rows,): the probability of each predicted class; NaN if the model gives none."""
        if self.probabilities is None:
            return np.full(len(self.predictions), np.nan)
        return (self.probabilities * self.one_hot(self.predictions)).sum(axis=1)

    def one_hot(self, labels: np.ndarray) -> np.ndarray:
        """(rows, classes)"""
        return pd.Index(self.classes, dtype=object).get_indexer(labels)[:, None] == np.arange(len(self.classes or ()))

    @property
    def error_name(self) -> str:
        return "error rate" if self.is_classifier else "mean absolute error"

    def error_text(self, error: float) -> str:
        return f"{error:.1%}" if self.is_classifier else format_value(float(f"{error:.3g}"))


def _values(adapter: Adapter, X: Any, truth: np.ndarray | None) -> np.ndarray:
    values = adapter.predict(X)
    if values.shape[1] > 1:
        raise DataError(
            f"The model has {values.shape[1]} outputs, and a report explains one. If it is a classifier, "
            "pass --returns logits or --returns probabilities."
        )
    if truth is not None and truth.dtype.kind not in "biuf":
        raise DataError(
            "The model returns values, but the labels are no numbers. If it is a classifier, pass --returns and "
            "--classes."
        )
    return values[:, 0]


def trivial(labelled: Answers) -> Answers:
    """The answers of a model that always gives the commonest class, or the median."""
    truth = labelled.true_answers
    constant = pd.Series(truth).value_counts().index[0] if labelled.is_classifier else np.median(truth)
    return Answers(
        np.full(len(truth), constant, object if labelled.is_classifier else float), None, truth, labelled.classes
    )


def scores(labelled: Answers) -> dict[str, float]:
    truth = labelled.true_answers
    if not labelled.is_classifier:
        return {
            "mean absolute error": float(labelled.errors.mean()),
            "root mean squared error": float(metrics.root_mean_squared_error(truth, labelled.predictions)),
            "R²": float(metrics.r2_score(truth, labelled.predictions)),
        }
    is_right = pd.Series(1 - labelled.errors)
    figures = {"accuracy": float(is_right.mean()), "balanced accuracy": float(is_right.groupby(truth).mean().mean())}
    if len(labelled.classes or ()) == 2 == len(set(truth.tolist())):
        ranking = labelled.one_hot(labelled.predictions) if labelled.probabilities is None else labelled.probabilities
        figures["area under the ROC curve"] = float(metrics.roc_auc_score(labelled.one_hot(truth)[:, 1], ranking[:, 1]))
    return figures


def score_table(models: dict[str, Answers]) -> dict[str, list[Any]]:
    """A line for each measure that the first has, and a column for each model."""
    by_model = {name: scores(answers.labelled) for name, answers in models.items()}
    measures = list(next(iter(by_model.values())))
    columns = {name: [figures.get(measure, "") for measure in measures] for name, figures in by_model.items()}
    return {"measure": measures, **columns}


def by_class(labelled: Answers, min_rows: int) -> dict[str, list[Any]]:
    truth = labelled.true_answers.astype(object)
    predicted = labelled.predictions.astype(object)
    sizes = pd.Series(truth).value_counts()
    classes = sizes.index[sizes >= min_rows].tolist()
    right = predicted == truth
    return {
        "true class": classes,
        "rows": [int((truth == label).sum()) for label in classes],
        "share found": [f"{right[truth == label].mean():.1%}" for label in classes],
        "right when predicted": [_share_right(right[predicted == label], min_rows) for label in classes],
    }


def _share_right(right: np.ndarray, min_rows: int) -> str:
    if not len(right):
        return "never"
    return f"{right.mean():.1%}" if len(right) >= min_rows else "seldom"


def verdict(labelled: Answers, unit: str, shows_rows: bool) -> str:
    """How good the model is, against a trivial one. `unit` is what the rows are, in the plural."""
    constant = trivial(labelled)
    ours, theirs = labelled.errors.mean(), constant.errors.mean()
    answer = format_value(constant.predictions.tolist()[0])
    count = f"{len(labelled.predictions):,} {unit}"
    if not labelled.is_classifier:
        answer = answer if shows_rows else "the median"  # It is one row's value.
        return (
            f"On {count}, the model misses by {labelled.error_text(ours)} on average. Always answering {answer} would "
            f"miss by {labelled.error_text(theirs)}."
        )
    area = scores(labelled).get("area under the ROC curve") if labelled.probabilities is not None else None
    ranking = "" if area is None else f" Its area under the ROC curve is {area:.2f}, where chance has 0.5."
    against = f"against {1 - theirs:.1%} for always answering {answer}"
    return f"The model is right on {1 - ours:.1%} of {count}, {against}.{ranking}"


def weakness(labelled: Answers) -> list[Finding]:
    if z_of_mean(trivial(labelled).errors - labelled.errors) >= _CLEAR_LEAD:
        return []
    text = f"The model's {labelled.error_name} is not clearly lower than that of a constant answer."
    if labelled.probabilities is not None and scores(labelled).get("area under the ROC curve", 0) >= _USEFUL_AREA:
        text += " It does rank the rows well, so another threshold may make it useful."
    return [Finding("weak model", text, "quality")]


def telling(answers: Answers) -> dict[int, str]:
    """A few rows, and why each was chosen."""
    predicted = answers.predictions
    errors = np.nan_to_num(answers.errors)
    picks: list[tuple[Any, str]] = []
    if not answers.is_classifier:
        picks += [(predicted.argmax(), "the highest prediction"), (predicted.argmin(), "the lowest prediction")]
        picks += [(errors.argmax(), "the largest error")] if errors.any() else []
    else:
        confidence = np.nan_to_num(answers.confidence)
        is_not_wrong = errors == 0
        for label in pd.Series(predicted[is_not_wrong]).value_counts().index[:2]:
            members = np.flatnonzero((predicted == label) & is_not_wrong)
            by_confidence = members[np.argsort(confidence[members], kind="stable")]
            picks.append((by_confidence[len(members) // 2], f"a typical case of {format_value(label)}"))
        if errors.any():
            why = "a mistake" if answers.probabilities is None else "the most confident mistake"
            picks.append((np.where(errors, confidence, -1).argmax(), why))
        if answers.probabilities is not None:
            picks.append((confidence.argmin(), "the closest call"))
    rows: dict[int, str] = {}
    for row, why in picks:
        rows.setdefault(int(row), why)
    return rows
