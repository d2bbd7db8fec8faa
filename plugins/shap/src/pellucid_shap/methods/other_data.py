"""What `shap` and `kernel-shap` share to explain texts, images and sequences, beside tables."""

import functools
from typing import Any, Self

import attrs
import numpy as np

from pellucid import Attribution, DataError, NotFittedError, OptionError, explains_rows, options
from pellucid.adapters import flattened, variables_of
from pellucid.data import batches, segments, texts
from pellucid_shap.games import hidden_parts, passages, pictures
from pellucid_shap.games.players import are_groups
from pellucid_shap.methods.background import BackgroundMethod, FittedImages, FittedRows
from pellucid_shap.sampling.of_coalitions.kernel_solver import KernelSolver

_PLAYERS = {
    "texts": ("words", "sentences"),
    "sequences": ("variables", "steps"),
    "images": ("slic", "quickshift", "felzenszwalb"),
    "tables": (),
}
_are_players = (
    options.one_of(*(name for names in _PLAYERS.values() for name in names)) | options.function | options.none
)


@attrs.frozen(eq=False, kw_only=True)
class AnyDataMethod(BackgroundMethod):
    """A text or an image needs no background: its parts are hidden. Its default budget follows the model's size.

    Args:
        groups: Columns that play as one, as in `{"place": ["latitude", "longitude"]}`, or a list of such lists.
        players: For texts, "words" or "sentences"; by default words, unless the budget is too small for so many. For
            sequences, "variables" (the default) or "steps". For images, scikit-image's "slic" (the default),
            "quickshift" or "felzenszwalb", or a function from one image to a (height, width) map of labels.
        hide: What stands in for a hidden word: by default the tokenizer's mask token, "UNK" for a network that takes
            strings, or else nothing. For a hidden segment: "blur", "mean" for the image's mean colour, or a number. By
            default that is the mean of the images of `fit`, or else "blur".
        channels: "first" or "last", where an image's shape leaves that open.
    """

    groups: Any = attrs.field(default=None, validator=are_groups)
    players: Any = attrs.field(default=None, validator=_are_players)
    hide: Any = None
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, categorical: Any = None) -> Self:
        """Take the background: the rows whose values stand in for a feature that is left out.

        Args:
            X: Rows of a table, or sequences. Of images only the mean is kept, and texts need none.
            sample_weight: A weight for each row. By default they count alike.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        X = self.adapter.read(X)
        kind = self._kind_of(X)
        if kind == "tables":
            return super().fit(X, sample_weight=sample_weight, categorical=categorical)
        fitted: FittedRows | FittedImages | None = None
        if kind == "sequences":
            table = flattened(self.adapter, X)
            of_table = self._for(table.adapter, None).fit(table.table, sample_weight=sample_weight)
            assert isinstance(of_table.fitted, FittedRows)
            fitted = attrs.evolve(of_table.fitted, sequence_shape=table.columns.shape)
        elif kind == "images":
            images, _ = segments.read_images(X, self.channels)
            fitted = FittedImages(np.average(images, axis=0, weights=sample_weight))
        self.state.clear()
        return self.keep(fitted)

    @explains_rows
    def explain(self, X: Any, *, target: Any = None, categorical: Any = None) -> Attribution:
        """Each feature's share of each row's output.

        Args:
            X: A table, or one row as a dict or Series; texts; images or photos; or (rows, steps, variables) sequences.
            target: For texts and images, the class or output to explain, or one for each. By default the predicted one.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        kind = self._kind_of(X)
        if target is not None and kind in ("tables", "sequences"):
            raise OptionError(f"target is for texts and images. For {kind}, the result holds every output.")
        if kind == "tables":
            if isinstance(self.fitted, FittedImages) or self._sequence_shape:
                raise DataError("This explainer was fitted on sequences or images, and X is a table.")
            return self._of_table(X, categorical)
        if self.groups:
            raise OptionError(f"groups is for the columns of a table. For {kind}, choose the players.")
        if kind == "sequences":
            return self._of_sequences(X)
        with self.running() as run:
            if kind == "texts":
                rows: Any = texts.as_texts(X)
                make: Any = functools.partial(passages.cut, run.adapter, self.players, self.hide)
            else:
                rows, layout = segments.read_images(X, self.channels)
                default = self.fitted.mean if isinstance(self.fitted, FittedImages) else "blur"
                hide = default if self.hide is None else self.hide
                make = functools.partial(pictures.cut, layout, self.players or "slic", hide)
            return hidden_parts.explain(
                run, X if kind == "texts" else rows, rows, make, target, self._space_of_parts(), self._solver()
            )

    def _kind_of(self, X: Any) -> str:
        if texts.as_texts(X) is not None:
            kind = "texts"
        elif batches.is_frame(X) or np.ndim(X[:1] if isinstance(X, list) else X) < 3:
            kind = "tables"
        else:
            are_sequences = (
                self.players in _PLAYERS["sequences"] or variables_of(self.adapter, batches.as_array(X)) is not None
            )
            kind = "sequences" if are_sequences else "images"
        if not (self.players in (None, *_PLAYERS[kind]) or (callable(self.players) and kind == "images")):
            raise OptionError(f"players={self.players!r} does not suit {kind}.")
        return kind

    def _of_sequences(self, X: Any) -> Attribution:
        """A sequence is a row of a table whose columns play in groups."""
        if self._sequence_shape is None:
            raise NotFittedError(f"{self.name} needs a background: call fit(X) first, with some typical sequences.")
        table = flattened(self.adapter, X)
        if table.columns.shape != self._sequence_shape:
            raise DataError(
                f"These sequences have {table.columns.shape} steps and variables, and those of fit "
                f"{self._sequence_shape}."
            )
        members = dict(zip(table.variables, table.columns.T, strict=True))
        if self.players == "steps":
            members = dict(zip(table.lags, table.columns, strict=True))
        of_table = self._for(table.adapter, {name: columns.tolist() for name, columns in members.items()})
        result = of_table.keep(self.fitted)._of_table(table.table, None)
        info = attrs.evolve(result.info, options=result.info.options | {"groups": None, "players": self.players})
        return attrs.evolve(result, info=info, data=None, made_of=None)

    @property
    def _sequence_shape(self) -> tuple[int, ...] | None:
        return self.fitted.sequence_shape if isinstance(self.fitted, FittedRows) else None

    def _for(self, adapter: Any, groups: Any) -> Self:
        return attrs.evolve(self, adapter=adapter, groups=groups, players=None)

    def _of_table(self, X: Any, categorical: Any) -> Attribution:
        raise NotImplementedError

    def _space_of_parts(self) -> str:
        """For a classifier's texts and images: "probability" or "log-odds"."""
        raise NotImplementedError

    def _solver(self) -> KernelSolver:
        raise NotImplementedError
