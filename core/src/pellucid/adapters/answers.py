"""Checks a model's answers, and converts between their kinds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pellucid import options
from pellucid.data.batches import as_array
from pellucid.errors import ModelError
from pellucid.toolkit.messages import describe_error, format_list

_SUM_TOLERANCE = 2e-2  # How far probabilities may be from adding up to 1. It leaves room for bfloat16.
_RANGE_TOLERANCE = 1e-6  # How far rounding in float32 may take a probability outside 0 to 1.


is_choice = options.Check(
    lambda value: callable(value) or isinstance(value, str | int | None), "a key, a position or a function"
)


def chosen(answer: Any, choice: Any) -> Any:
    """One array of a network's answer. Without a choice, it is the "logits", or else the first that there is."""
    if callable(choice):
        return chosen(choice(answer), None)
    parts = _parts(answer)
    if choice is None:
        if parts is None:
            return answer
        first = next(_arrays(answer), None)
        if first is None:
            raise ModelError(f"The model returned a {type(answer).__name__} that holds no tensor. Let it return one.")
        return first
    if parts is None:
        raise ModelError(f"output={choice!r} chooses among several outputs, but the model returns one. Leave it out.")
    if choice in parts:
        return chosen(parts[choice], None)
    if isinstance(choice, int) and -len(parts) <= choice < len(parts):
        return chosen(list(parts.values())[choice], None)
    raise ModelError(f"The model's answer has no output {choice!r}. It has {format_list(parts)}.")


def _arrays(answer: Any) -> Iterator[Any]:
    parts = _parts(answer)
    if parts is None:
        yield answer
        return
    for part in [parts["logits"]] if "logits" in parts else parts.values():
        yield from _arrays(part)


def _parts(answer: Any) -> Mapping[Any, Any] | None:
    """Those of a dict, a tuple or an object with fields, by name or position. An array has none."""
    if hasattr(answer, "shape"):
        return None
    if hasattr(answer, "_asdict"):
        return answer._asdict()
    if isinstance(answer, tuple | list):
        return dict(enumerate(answer))
    if isinstance(answer, Mapping):
        return answer
    fields = getattr(answer, "__dict__", {})
    return fields | {"logits": answer.logits} if hasattr(answer, "logits") else fields


def numbers(answer: Any, rows: int) -> np.ndarray:
    """An answer as finite (rows, outputs) numbers."""
    try:
        array = as_array(answer)
        if array.dtype.kind in "USc" or answer is None:
            raise TypeError(f"it returned {type(answer).__name__} of {array.dtype}")
        values = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The model must return one array of numbers ({describe_error(error)}). "
            "If it returns class labels, pass returns='labels' to pellucid.adapt."
        ) from error
    if values.ndim == 0 and rows == 1:  # A model that ends in squeeze().
        values = values.reshape(1)
    if values.ndim not in (1, 2) or len(values) != rows or not values.size:
        raise ModelError(
            f"The model returned shape {values.shape} for {rows} rows. It must return ({rows},) or ({rows}, outputs): "
            "wrap it so that it does."
        )
    values = values.reshape(rows, -1)
    if not np.isfinite(values).all():
        raise ModelError(
            f"The model returned NaN or infinity for {(~np.isfinite(values)).any(axis=1).sum()} of {rows} rows. "
            "Check that it handles missing values, and every mix of the values in the data."
        )
    return values


def labels(answer: Any, rows: int) -> np.ndarray:
    """An answer as (rows,) labels."""
    values = as_array(answer)
    if values.shape not in ((rows,), (rows, 1)):
        raise ModelError(
            f"The model returned shape {values.shape} for {rows} rows, but labels have shape ({rows},). "
            "If these are probabilities or logits, say so with returns=... in pellucid.adapt."
        )
    if (values != values).any() or (values.dtype == object and any(label is None for label in values.flat)):
        raise ModelError("The model returned NaN or None as a label. Check that it handles missing values.")
    return values.reshape(rows).copy()


def gradient(answer: Any) -> np.ndarray:
    """A gradient, if it is finite."""
    values = as_array(answer)
    if not np.isfinite(values).all():
        raise ModelError("The model's gradient is NaN or infinite. Look for a root, logarithm or division at zero.")
    return values


def check_width(width: int, returns: str, classes: Sequence[Any] | None, names: Sequence[Any] | None) -> None:
    """Refuse an answer with more or fewer outputs than were named."""
    if classes is not None and len(classes) != max(width, 2) and len(classes) != width:
        raise ModelError(
            f"The model returned {width} {returns} a row, but there are {len(classes)} classes "
            f"({format_list(classes)}). Pass one class for each output, or two for a single output."
        )
    if names is not None and len(names) != width:
        raise ModelError(f"The model returned {width} outputs, but output_names has {len(names)}. Name each once.")


def check_probabilities(values: np.ndarray) -> None:
    """Refuse numbers that are no probabilities of classes that exclude each other."""
    if values.min() < -_RANGE_TOLERANCE or values.max() > 1 + _RANGE_TOLERANCE:
        raise ModelError(
            f"The model's probabilities run from {values.min():.3g} to {values.max():.3g}. "
            "If they are logits or log-probabilities, pass returns='logits' to pellucid.adapt."
        )
    if values.shape[1] > 1 and np.abs(values @ np.ones(values.shape[1]) - 1).max() > _SUM_TOLERANCE:
        raise ModelError(
            "The model's probabilities do not add up to 1. For independent outputs, as in a multi-label model, "
            "pass returns='values' to pellucid.adapt."
        )


def by_class(values: np.ndarray, returns: str) -> np.ndarray:
    """One column a class: a single output speaks for the second of two classes."""
    if values.shape[1] > 1:
        return values
    first_class = 1 - values if returns == "probabilities" else np.zeros_like(values)
    return np.hstack([first_class, values])


def probabilities(values: np.ndarray, returns: str) -> np.ndarray:
    """(rows, classes) probabilities, from probabilities or logits."""
    values = by_class(values, returns)
    if returns == "probabilities":
        return values
    weights: np.ndarray = np.exp(values - values.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def label_array(classes: Sequence[Any]) -> np.ndarray:
    """Labels as an array, without turning numbers among text into text."""
    return np.array(classes, dtype=None if len(set(map(type, classes))) == 1 else object)


def positions(labels: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
    """Where each label stands among the classes."""
    class_positions = np.full(len(labels), -1)
    for position, label in enumerate(classes):
        class_positions[labels == label] = position
    if (class_positions < 0).any():
        raise ModelError(
            f"The model returned the label {format_list(labels[class_positions < 0][:1])}, "
            f"which is not among {format_list(classes)}. "
            "Pass all of its labels to pellucid.adapt as classes=[...]."
        )
    return class_positions
