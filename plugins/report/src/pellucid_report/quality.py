"""How good the model is on the data, and which rows are worth a closer look."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from pellucid import Adapter, DataError
from pellucid.toolkit import format_list, format_value


class Answers(NamedTuple):
    """What the model says of some rows. `scores` are a classifier's probabilities, if it has them."""

    predictions: np.ndarray
    scores: np.ndarray | None
    truth: np.ndarray | None
    known: np.ndarray  # Which rows have a true answer.
    classifier: bool

    @classmethod
    def of(cls, adapter: Adapter, X: Any, truth: np.ndarray | None, known: np.ndarray) -> "Answers":
        if adapter.returns == "values":
            values = adapter.predict(X)
            if values.shape[1] > 1:
                raise DataError(
                    f"The model has {values.shape[1]} outputs, and a report explains one. If it is a classifier, "
                    "pass --returns logits or --returns probabilities."
                )
            if truth is not None and truth.dtype.kind not in "biuf":
                raise DataError(
                    "The model returns values, but the labels are no numbers. If it is a classifier, pass "
                    "--returns and --classes."
                )
            return cls(values[:, 0], None, truth, known, False)
        scores = adapter.probabilities(X) if "probabilities" in adapter.capabilities else None
        classes = adapter.classes or (scores is not None and adapter.class_labels(scores.shape[1]))
        if truth is not None and classes and (unknown := {*truth[known].tolist()} - {*classes}):
            raise DataError(
                f"The labels hold {format_list(sorted(unknown, key=str))}, "
                f"but the model's classes are {format_list(classes)}. "
                "Name them, in order, with --classes."
            )
        return cls(adapter.labels(X), scores, truth, known, True)


def scores(answers: Answers, adapter: Adapter) -> dict[str, list[Any]]:
    """Each measure, beside that of a model that always gives the same answer."""
    assert answers.truth is not None
    truth = answers.truth[answers.known]
    predicted = answers.predictions[answers.known]
    if not answers.classifier:
        truth = truth.astype(float)
        lines = [
            ("mean absolute error", np.abs(predicted - truth).mean(), np.abs(np.median(truth) - truth).mean()),
            ("root mean squared error", metrics.root_mean_squared_error(truth, predicted), truth.std()),
            ("R²", metrics.r2_score(truth, predicted), 0.0),
        ]
    else:
        classes = list(dict.fromkeys(truth.tolist()))
        right = predicted == truth
        members = [truth == label for label in classes]
        lines = [
            ("accuracy", right.mean(), max(in_class.mean() for in_class in members)),
            ("balanced accuracy", np.mean([right[in_class].mean() for in_class in members]), 1 / len(classes)),
        ]
        if answers.scores is not None and answers.scores.shape[1] == len(classes) == 2:
            area = metrics.roc_auc_score(truth == adapter.class_labels(2)[1], answers.scores[answers.known, 1])
            lines.append(("area under the ROC curve", area, 0.5))
    names, model, constant = zip(*lines, strict=True)
    return {
        "measure": list(names),
        "this model": list(map(float, model)),
        "a constant answer": list(map(float, constant)),
    }


def by_class(answers: Answers) -> dict[str, list[Any]]:
    assert answers.truth is not None
    truth = answers.truth[answers.known]
    predicted = answers.predictions[answers.known]
    classes = sorted({*truth.tolist()}, key=str)
    right = predicted == truth
    return {
        "true class": classes,
        "rows": [int((truth == label).sum()) for label in classes],
        "share found": [f"{right[truth == label].mean():.1%}" for label in classes],
        "right when predicted": [
            f"{right[predicted == label].mean():.1%}" if (predicted == label).any() else "never" for label in classes
        ],
    }


def telling(answers: Answers) -> dict[int, str]:
    """A few rows, and why each was chosen."""
    predicted = answers.predictions
    truth = answers.truth
    picks: list[tuple[Any, str]] = []
    if not answers.classifier:
        picks += [(predicted.argmax(), "the highest prediction"), (predicted.argmin(), "the lowest prediction")]
        if truth is not None:
            errors = np.where(answers.known, np.abs(predicted - truth), -1)
            picks.append((errors.argmax(), "the largest error"))
    else:
        confidence = np.zeros(len(predicted)) if answers.scores is None else answers.scores.max(axis=1)
        labels, counts = np.unique(predicted.astype(str), return_counts=True)
        for label in labels[np.argsort(-counts)[:2]]:
            members = np.flatnonzero(predicted.astype(str) == label)
            by_confidence = members[np.argsort(confidence[members], kind="stable")]
            picks.append((by_confidence[len(members) // 2], f"a typical case of {format_value(label)}"))
        if answers.scores is not None:
            picks.append((confidence.argmin(), "the closest call"))
        if truth is not None and (wrong := answers.known & (predicted != truth)).any():
            why = "a mistake" if answers.scores is None else "the most confident mistake"
            picks.append((np.where(wrong, confidence, -1).argmax(), why))
    rows: dict[int, str] = {}
    for row, why in picks:
        rows.setdefault(int(row), why)
    return rows
