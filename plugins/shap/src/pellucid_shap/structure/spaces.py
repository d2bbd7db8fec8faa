"""The scales on which a model's structure can be explained.

A probability or a loss is no sum. Between a row and a background row it changes by some slope times the change of each
sum inside. *Rescaled* values are the sums' credit times that slope. They add up exactly, but are not Shapley values.
"""

from typing import Any, Self

import attrs
import numpy as np

from pellucid import Adapter, DataError, OptionError
from pellucid.adapters import structure
from pellucid.data import as_array

_MIN_SHARE = 1e-7  # A forest can be quite sure, and its log loss would be infinite.


class UnknownLinkError(OptionError):
    """The structure does not say how its sums lead to the wanted output."""


def check_offered(adapter: Adapter, space: str) -> None:
    """Refuse a space that the model has no answer in."""
    if space == "prediction" and "classes" in adapter.capabilities and adapter.returns != "scores":
        raise OptionError("space='prediction' is for regressors. For a classifier, use 'probability' or 'raw'.")


@attrs.frozen(eq=False)
class Space:
    """`whole` is the model's structure, and `part` the one to explain; for a loss, the one that it is a function of."""

    whole: structure.Part
    part: structure.Part
    is_loss: bool
    classifier: bool

    @classmethod
    def of(cls, whole: structure.Part, adapter: Adapter, space: str) -> Self:
        check_offered(adapter, space)
        classifier = "classes" in adapter.capabilities
        is_link = isinstance(whole, structure.Link)
        is_unknown = isinstance(whole, structure.Link) and whole.function is None
        if space == "raw":
            part = whole.inner if is_link and _has_plain_inside(whole) else whole  # type: ignore[union-attr]
            return cls(whole, part, False, classifier)
        if space == "probability" and whole.scale != "probability":
            raise UnknownLinkError.of("This model has no probability to explain", "Use space='raw'.")
        is_sigmoid = isinstance(getattr(whole, "function", None), structure.Sigmoid)
        has_no_log_loss = classifier and (whole.scale != "probability" or (is_sigmoid and whole.outputs > 1))
        if is_unknown or (space == "loss" and has_no_log_loss):
            raise UnknownLinkError.of(
                f"This model's objective has no {space} that can be explained", "Use space='raw'."
            )
        return cls(whole, whole, space == "loss", classifier)

    @property
    def name(self) -> str:
        if self.is_loss:
            return "log loss" if self.classifier else "squared error"
        return self.part.scale

    @property
    def outputs(self) -> int:
        return 1 if self.is_loss else self.part.outputs

    @property
    def is_exact(self) -> bool:
        return self.part.is_linear and not self.is_loss

    def fields(self, adapter: Adapter) -> dict[str, Any]:
        """What a result says of its outputs."""
        is_by_class = self.classifier and not self.is_loss
        return {
            "output_names": ("output",) if self.is_loss else adapter.name_outputs(self.outputs),
            "classes": adapter.class_labels(max(2, self.outputs)) if is_by_class else None,
            "space": self.name,
        }

    def labels(self, adapter: Adapter, y: Any, rows: int) -> np.ndarray | None:
        """For a loss, the true answers: (rows,) positions of classes, or (rows, outputs) values."""
        if not self.is_loss:
            return None
        if y is None:
            raise DataError("space='loss' needs the true answers: explain(X, y).")
        y = as_array(y)
        outputs = self.part.outputs
        if y.shape[:1] != (rows,) or y.size != rows * (1 if self.classifier else outputs):
            raise DataError(f"y must hold the true answer for each of the {rows} rows, but its shape is {y.shape}.")
        if self.classifier:
            return adapter.class_positions(y.ravel(), max(2, outputs), rows)
        if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
            raise DataError("y must be finite numbers. Leave out rows whose answer is missing.")
        return y.reshape(rows, outputs).astype(float)

    def explained(self, y: np.ndarray | None) -> structure.Part:
        """The part to explain for rows with these true answers. It takes (rows, others, raw outputs)."""
        if y is None:
            return self.part
        part = self.part
        function = getattr(part, "function", None)
        if not self.classifier:
            losses = structure.Link(part, _SquaredErrors(y[:, None]), self.name)
            return structure.Sum.stacked([losses], np.full((part.outputs, 1), 1 / part.outputs), 0, self.name)
        is_true = (y[:, None] == np.arange(max(2, part.outputs)))[:, None]
        if isinstance(part, structure.Link) and isinstance(function, structure.Sigmoid | structure.Softmax):
            losses = structure.Link(part.inner, _LogLosses(is_true, function), self.name)
        else:
            losses = structure.Link(part, _LogLosses(is_true, None), self.name)
        return structure.Sum.stacked([losses], np.ones((part.outputs, 1)), 0, self.name)


def _has_plain_inside(link: Any) -> bool:
    """Whether the sum under this link is the model's answer on another scale."""
    return link.function is None or (link.shows_inner and link.inner.is_linear)


@attrs.frozen(eq=False)
class _SquaredErrors:
    y: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.square(values - self.y)

    def slopes(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a + b - 2 * self.y)[..., None] * np.eye(a.shape[-1])


@attrs.frozen(eq=False)
class _LogLosses:
    """The loss in the true class's place, and zero in the others. It takes the inputs of `link`, or probabilities."""

    is_true: np.ndarray  # (rows, 1, classes)
    link: structure.Sigmoid | structure.Softmax | None

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if isinstance(self.link, structure.Softmax):
            return -self.link.logs(values) * self.is_true
        is_second = self.is_true[..., 1:]
        if self.link is not None:
            return np.logaddexp(0, np.where(is_second, -1, 1) * self.link.scale * values)
        if values.shape[-1] == 1:
            return -np.log(np.where(is_second, values, 1 - values).clip(min=_MIN_SHARE))
        return -np.log(values.clip(min=_MIN_SHARE)) * self.is_true

    def slopes(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if isinstance(self.link, structure.Softmax):
            return -self.link.slopes_of_logs(a, b) * self.is_true[..., None, :]
        return structure.secants(self, a, b)
