"""The model and the data that a command names."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs
import click
import pandas as pd

import pellucid
from pellucid import Adapter, DataError, ModelError, OptionError
from pellucid.adapters import TextModel
from pellucid.data import photos
from pellucid.toolkit import format_list
from pellucid_report.readers.files import headers
from pellucid_report.readers.models.opening import open_model
from pellucid_report.readers.tables import read_table

_FILE_SETTINGS = "label", "text", "numbers", "dates", "decimal", "encoding", "sheet"


@attrs.frozen(eq=False)
class Inputs:
    """`X` is a frame, a series of texts or a list of photos. For a model that knows no column names, it is an array."""

    adapter: Adapter
    X: Any
    y: pd.Series | None
    ids: pd.Index | None
    flags: Mapping[str, Any]
    kept: pd.DataFrame | None = None  # The columns that were asked for beside the model's.
    notice: str = ""  # What was left out of a folder.

    @classmethod
    def of(cls, model: Path, data: Path, flags: Mapping[str, Any], keep: Sequence[str] = ()) -> Self:
        adapter = adapted(model, flags)
        if data.is_dir():
            folder = photos.PhotoFolder.of(data)
            names = pd.Index([path.relative_to(data).as_posix() for path in folder.paths], name="photo")
            return cls(adapter, folder.paths, None, names, flags, notice=folder.notice)
        X, y = _read(data, adapter, flags, id_column=flags["id_column"], keep=keep)
        y = None if y is None else y.rename(flags["label"])
        ids = X.index if flags["id_column"] else None
        if TextModel.behind(adapter).tokenizer is not None:
            return cls(adapter, _column_of_texts(X, flags["text"]), y, ids, flags)
        if adapter.feature_names is not None or not all(dtype.kind in "biuf" for dtype in X.dtypes):
            return cls(adapter, X, y, ids, flags, X)
        # A model that knows no names was trained on an array, and gets one.
        return cls(pellucid.adapt(adapter, feature_names=X.columns), X.to_numpy(float), y, ids, flags, X)

    def read_like(self, path: Path, needs_label: bool = True) -> tuple[Any, Any]:
        """The rows and labels of another file, in the same form."""
        try:
            X, y = _read(path, self.adapter, self.flags)
        except OptionError:
            if needs_label:
                raise
            X, y = _read(path, self.adapter, {**self.flags, "label": None})
        if isinstance(self.X, pd.Series):
            return X[self.X.name], y
        return X if isinstance(self.X, pd.DataFrame) else X.to_numpy(float), y

    def column(self, name: str) -> Any:
        """One that was kept, by a name that may be spelt another way. It is the name itself if there is none."""
        columns = () if self.kept is None else self.kept.items()
        return next((values for key, values in columns if headers.key(key) == headers.key(name)), name)

    def as_texts(self) -> Self | None:
        """The same with a series, if the data is one column of texts that the model takes as they are."""
        if isinstance(self.X, pd.Series):
            return self
        if not isinstance(self.X, pd.DataFrame) or self.adapter.feature_names is not None:
            return None
        if self.X.shape[1] != 1 and len(self.flags["text"]) != 1:
            return None
        column = _column_of_texts(self.X, self.flags["text"])
        try:
            self.adapter.predict(column[:2].tolist())
        except (DataError, ModelError):
            return None
        return attrs.evolve(self, X=column)

    def check_model_takes_them(self) -> None:
        """If the model refuses the rows, its own message rarely names the column at fault."""
        try:
            self.adapter.predict(self.X[:100])
        except (DataError, ModelError) as error:
            kinds = [dtype.kind for dtype in getattr(self.X, "dtypes", ())]
            places = [
                place for place, kind in enumerate(kinds) if kind == "O" and place not in self.adapter.categorical
            ]
            hint = ""
            if places:
                names = format_list(self.X.columns[places])
                hint = f" The columns {names} were read as text; see --numbers, --dates and --label."
            advice = "It must take a table. Parquet keeps types that other files cannot."
            raise DataError(f"The model does not take this data.{hint} {advice}\n{error}") from error


def adapted(model: Path, flags: Mapping[str, Any]) -> Adapter:
    opened = open_model(model, trust=flags["trust"])
    return pellucid.adapt(
        opened, returns=flags["returns"], classes=flags["classes"] or None, offset=flags["offset"] or None
    )


def _read(path: Path, adapter: Adapter, flags: Mapping[str, Any], **more: Any) -> tuple[Any, Any]:
    """`read_table`, which says on standard error what the model never saw, even when all else is quiet."""
    settings = {name: flags[name] for name in _FILE_SETTINGS}
    return read_table(path, adapter, warn=_print_warning, **settings, **more)


def _print_warning(text: str) -> None:
    click.echo(textwrap.indent(text, "Warning: "), err=True)


def _column_of_texts(X: pd.DataFrame, named: Sequence[str]) -> pd.Series:
    names = [name for name in X.columns if not named or headers.key(name) in map(headers.key, named)]
    if len(names) != 1:
        raise OptionError(f"The model reads one column of texts. Name one of {format_list(X.columns)} with --text.")
    return X[names[0]].fillna("").astype(str)
