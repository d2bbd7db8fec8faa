"""What every adapter does: batching, column order, and checks on the model's answers."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from pellucid import options
from pellucid.adapters import answers, names
from pellucid.adapters.estimators import offsets
from pellucid.adapters.protocols.trees import TreeModel
from pellucid.adapters.snapshots import Snapshot, snapshot
from pellucid.data import batches, loaders
from pellucid.data.images import photos
from pellucid.errors import ModelError, OptionError, PellucidError
from pellucid.toolkit.messages import describe_error, format_list, suggestion

RETURNS = ("values", "logits", "probabilities", "scores", "labels")


# For a column's position, the distinct texts that some data holds there.
CellsOf = Callable[[int], Sequence[str]]


class Vocabulary(NamedTuple):
    """What a column held in training. Without `levels` it is any text."""

    levels: Sequence[Any] | None
    needs_dtype: bool = False  # Whether the model wants a categorical dtype.
    missing_value: Any = np.nan  # What it takes for an empty cell.
    ordered: bool = False  # Whether that dtype was an ordered one.
    # Without `levels`: a function that picks, from texts that come commonest first, those that are new to the model.
    unseen: Callable[[Sequence[str]], set[str]] | None = None


@attrs.define
class Meter:
    """Counts the rows sent to a model."""

    rows: int = 0

    def add(self, rows: int) -> None:
        self.rows += rows


@attrs.frozen(eq=False, repr=False)
class Adapter:
    """A model behind one interface. A subclass defines `call`; all else has a default.

    What only some models offer is in `TreeModel`, `NetworkAdapter` and `TextModel`.

    Args:
        model: The model itself.
        returns: What `call` gives: "values", "logits", "probabilities", "scores" or "labels".
        classes: A classifier's labels, in the order of its outputs.
        batch_size: The most rows in one call.
        feature_names: The model's columns, in its order. Without them, a frame reaches it in the user's order.
        output_names: Names for the outputs of a model that returns values.
        width: The number of its columns.
        categorical: The positions of the columns that it takes as categories.
        preprocess: A function from one raw photo to the model's input for it.
        output: Which part of the model's answer counts: a key, a position, or a function of the answer.
        scale: What the numbers of `call` are, where `returns` does not say it, such as "log-probability".
    """

    # Unless `batch_size` is given, a call holds at most this many rows, and at most this many numbers.
    max_rows: ClassVar[int] = 2**16
    max_cells: ClassVar[int] = 2**22
    has_several_answers: ClassVar[bool] = False  # Whether `call` heeds the option `output`.

    model: Any
    returns: str = attrs.field(default="values", kw_only=True, validator=options.one_of(*RETURNS))
    classes: tuple[Any, ...] | None = attrs.field(
        default=None, kw_only=True, converter=names.listed, validator=names.distinct
    )
    batch_size: int | None = attrs.field(default=None, kw_only=True, validator=options.whole(1) | options.none)
    feature_names: tuple[Any, ...] | None = attrs.field(
        default=None, kw_only=True, converter=names.listed, validator=names.distinct
    )
    output_names: tuple[Any, ...] | None = attrs.field(
        default=None, kw_only=True, converter=names.listed, validator=names.distinct
    )
    # The number of columns, and the positions of those that hold categories, where the model knows them.
    width: int | None = attrs.field(default=None, kw_only=True)
    categorical: tuple[int, ...] = attrs.field(default=(), kw_only=True)
    preprocess: Any = attrs.field(default=None, kw_only=True, validator=options.function | options.none)
    # Whether `predict` gets what `read` has made. So it is inside a method, which reads its data once.
    takes_prepared: bool = attrs.field(default=False, kw_only=True)
    output: Any = attrs.field(default=None, kw_only=True, validator=answers.is_choice)
    scale: str | None = attrs.field(default=None, kw_only=True)
    meter: Meter = attrs.field(factory=Meter, kw_only=True)

    def call(self, batch: Any) -> Any:
        """The model's answer to one batch, of the kind that `returns` names."""
        raise NotImplementedError(f"{type(self).__name__} must define call")

    @property
    def capabilities(self) -> frozenset[str]:
        """What methods may ask of this model."""
        tree_model = TreeModel.behind(self)
        offered = {
            "predict": True,
            "trees": tree_model.has_trees,
            "trees inside": tree_model.has_trees_inside,
            "smooth": self.returns != "labels" and not tree_model.has_trees,
            "classes": self.returns != "values",
            "probabilities": self.returns in ("logits", "probabilities"),
        }
        return frozenset(name for name, has in offered.items() if has)

    @property
    def threaded(self) -> bool:
        """Whether the model computes on threads of its own, and not with NumPy's."""
        return bool(self.capabilities & {"gradient", "trees inside"})

    def may_read_index(self, is_default: bool) -> bool:
        """Whether to test that the model ignores a frame's index, which `is_default` if it only counts the rows."""
        return False

    def with_gradients(self) -> "Adapter":
        """For a method that needs gradients: an adapter of the same model that offers them, if there is one."""
        return self

    def read(self, X: Any) -> Any:
        """The user's data as the model takes it. Photos are preprocessed, and a loader's examples are put on disk."""
        if loaders.is_loader(X):
            return self.read_labelled(X)[0]
        return X if self.preprocess is None else photos.prepared(X, self.preprocess)

    def read_labelled(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        """`read`, and the labels: `y`, or else those of a loader."""
        if not loaders.is_loader(X):
            return self.read(X), y
        X, labels = loaders.spooled(X, self.read)
        return X, labels if y is None else y

    def multiplications(self, example: Any) -> float | None:
        """About how many the model does for this batch of one row. None if that is not known."""
        return None

    def vocabularies(self, cells_of: CellsOf | None = None) -> dict[int, Vocabulary]:
        """By position, the columns that the model is known to take as categories or as text.

        Some libraries keep too little of their categories. The cells of the data at hand may then supply the rest.
        """
        return {}

    def snapshot(self) -> Snapshot:
        """The model's present state. What was computed from the model is stale once a new snapshot differs."""
        return snapshot(self.model)

    def digest(self) -> str | None:
        """A hash of all that decides the model's answers, which another process can compare; None if there is none."""
        return None

    def check_current(self, present: Snapshot | None = None) -> None:
        """Refuse a model that was trained again, and no longer has the classes or columns that were read from it."""

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """Held for a whole run, or a worker's job. It puts the model into the mode in which it is explained."""
        return contextlib.nullcontext()

    def configured(self, **changes: Any) -> Self:
        """A copy with the user's options applied."""
        if "tokenizer" in changes and not hasattr(self, "tokenizer"):
            raise OptionError("tokenizer is for PyTorch and Keras networks. Other models get texts as they are.")
        if "output" in changes and not self.has_several_answers:
            raise OptionError("output is for networks and functions that return a tuple or a dict.")
        if "offset" in changes and not hasattr(self, "offset"):
            raise offsets.unsupported()
        if changes.get("returns") == "log-probabilities":  # They are logits too.
            changes |= {"returns": "logits", "scale": "log-probability"}
        elif "returns" in changes:
            changes["scale"] = None
        new = attrs.evolve(self, **changes)
        if new.returns == "values" and new.classes is not None:
            raise OptionError("classes needs a classifier: pass returns='logits', 'probabilities' or 'labels' too.")
        if new.returns != "values" and new.output_names is not None:
            raise OptionError("A classifier's outputs are its classes: pass classes instead of output_names.")
        if new.feature_names is not None and self.width not in (None, len(new.feature_names)):
            raise OptionError(f"The model takes {self.width} columns, but feature_names has {len(new.feature_names)}.")
        return new

    def metered(self) -> Self:
        """A copy that counts its rows from zero."""
        return attrs.evolve(self, meter=Meter())

    def rows_per_call(self, cells_per_row: int) -> int:
        """How many rows of this size one call of the model may hold."""
        return self.batch_size or max(1, min(self.max_rows, self.max_cells // max(1, cells_per_row)))

    def predict(self, X: Any) -> np.ndarray:
        """The model's answers as it gives them: (rows, outputs) numbers, or (rows,) labels."""
        if self.returns == "labels":
            return self.labels(X)
        return np.concatenate([self.checked(answer, rows) for answer, rows in self._answers(X)])

    def _answers(self, X: Any) -> Iterator[tuple[Any, int]]:
        is_raw = (self.preprocess is not None and not self.takes_prepared) or loaders.is_loader(X)
        return self.ask(self.call, self.read(X) if is_raw else X)

    def probabilities(self, X: Any) -> np.ndarray:
        """(rows, classes), with a column for both classes of a two-class model."""
        if "probabilities" not in self.capabilities:
            raise ModelError(
                f"This needs class probabilities, and the model returns {self.returns}. If it can give them, "
                "pass returns='probabilities' or 'logits' to pellucid.adapt."
            )
        return answers.probabilities(self.predict(X), self.returns)

    def labels(self, X: Any) -> np.ndarray:
        """(rows,): the class that the model gives each row."""
        if self.returns == "values":
            raise ModelError(
                "This needs a classifier: pass returns='logits', 'probabilities' or 'labels' to pellucid.adapt."
            )
        if self.returns == "labels":
            labels = np.concatenate([answers.labels(answer, rows) for answer, rows in self._answers(X)])
            if self.classes is not None:
                answers.positions(labels, self.classes)
            return labels
        scores = answers.by_class(self.predict(X), self.returns)
        return answers.label_array(self.class_labels(scores.shape[1]))[scores.argmax(axis=1)]

    def outputs(self, X: Any) -> np.ndarray:
        """(rows, outputs), as methods on tables explain them: `output_space` names the scale.

        Two classes have one output, the second class's.
        """
        if self.returns == "values":
            return self.predict(X)
        if self.returns == "scores":
            scores = answers.by_class(self.predict(X), "scores")
            return scores[:, 1:] - scores[:, :1] if scores.shape[1] == 2 else scores
        if self.returns != "labels":
            probabilities = self.probabilities(X)
        elif self.classes is None:
            raise ModelError("The model returns labels: pass all of them to pellucid.adapt as classes=[...].")
        else:
            positions = answers.positions(self.labels(X), self.classes)
            probabilities = (positions[:, None] == range(len(self.classes))).astype(float)
        return probabilities[:, 1:] if probabilities.shape[1] == 2 else probabilities

    @property
    def output_space(self) -> str:
        """The scale of `outputs`."""
        spaces = {"values": self.scale or "prediction", "scores": "score", "labels": "share predicted"}
        return spaces.get(self.returns, "probability")

    def name_outputs(self, count: int) -> tuple[Any, ...]:
        """Names for the `count` columns of `outputs`."""
        if self.returns != "values":
            return self.class_labels(max(count, 2))[-count:]
        if self.output_names:
            return self.output_names
        return ("output",) if count == 1 else tuple(f"output {i}" for i in range(count))

    def class_labels(self, count: int) -> tuple[Any, ...]:
        """The labels of a model that turned out to have `count` classes."""
        return self.classes or tuple(range(count))

    def class_positions(self, target: Any, count: int, rows: int, *, may_be_position: bool = False) -> np.ndarray:
        """The position among the `count` classes of `target`, which is one label or one label a row."""
        classes = self.class_labels(count)
        if hasattr(target, "shape"):
            target = batches.as_array(target)
        wanted = np.atleast_1d(np.asarray(target, object))
        if wanted.shape not in ((1,), (rows,)):
            raise OptionError(f"target must be one class or one for each of the {rows} rows, not {wanted.shape}.")
        wanted = np.array([names.class_named(label, classes, may_be_position) for label in wanted], object)
        for label in wanted:
            if label not in classes:
                raise OptionError(f"{format_list([label])} is not a class of the model. {suggestion(label, classes)}")
        return np.broadcast_to(answers.positions(wanted, classes), rows).copy()

    def checked(self, answer: Any, rows: int) -> np.ndarray:
        """One batch's answer as (rows, outputs), if it is what the adapter was told to expect."""
        values = answers.numbers(answer, rows)
        answers.check_width(values.shape[1], self.returns, self.classes, self.output_names)
        if self.returns == "probabilities":
            answers.check_probabilities(values)
        return values

    def ask(self, function: Callable[[Any], Any], X: Any) -> Iterator[tuple[Any, int]]:
        """`function` of each batch of `X`, in the model's column order, with that batch's number of rows."""
        X = batches.aligned(X, self.feature_names, self.width)

        def answer(part: slice) -> tuple[Any, int]:
            count = part.stop - part.start
            with self.sending(count):
                return function(batches.take(X, part)), count

        rows = batches.length(X)
        batcher = batches.Batcher(self.rows_per_call(batches.row_size(X)))
        return batcher.each(rows, answer)

    @contextlib.contextmanager
    def sending(self, rows: int) -> Iterator[None]:
        """Count rows that go to the model, and report its failure as ours."""
        self.meter.add(rows)
        try:
            yield
        except Exception as error:
            if isinstance(error, PellucidError) or batches.is_out_of_memory(error):
                raise
            raise ModelError(
                "The model failed on a batch. Check that it accepts this data as it is. It said: "
                f"{describe_error(error)}"
            ) from error

    def __repr__(self) -> str:
        classes = "" if self.classes is None else f", classes=[{format_list(self.classes)}]"
        return f"{type(self).__name__}({type(self.model).__name__}, returns={self.returns!r}{classes})"
