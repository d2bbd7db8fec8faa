"""Reads a data file into the columns that the model takes, and its labels."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pellucid import Adapter, DataError, ModelError, OptionError, UnseenDataWarning, adapt, options
from pellucid.adapters import Vocabulary
from pellucid.data import batches
from pellucid.toolkit import format_list, suggestion
from pellucid_report.readers import class_labels, doubtful_rows
from pellucid_report.readers.files import formats, headers
from pellucid_report.readers.files.sheets import Sheet
from pellucid_report.readers.values import categories, cells, hashed_categories
from pellucid_report.readers.values.numerals import GAPS

_PLAIN_NUMBER = r"0|[1-9][0-9]{0,14}"  # An ID that stays as it is written, even in a spreadsheet.
_TRIED_ROWS = 20  # Enough to see whether the model takes the table at all.


def read_table(
    path: str | os.PathLike[str],
    model: Any,
    *,
    label: str | None = None,
    id_column: str | None = None,
    keep: Sequence[str] = (),
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    dates: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    warn: Callable[[str], None] | None = None,
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The model's columns from a CSV, Parquet or xlsx file, in the types that it was trained on; and the labels.

    A category that the model never saw is reported with its row, as an `UnseenDataWarning`.

    Args:
        path: The file. Any ending but .parquet and .xlsx is read as CSV.
        model: A model or adapter.
        label: The column of true answers.
        id_column: The column that names the rows. It becomes their index. An ID such as 007 stays text.
        keep: Further columns to return, which the model does not take.
        text: Columns to keep as text, beyond those that the model is known to take so.
        numbers: Columns of numbers that look like codes, such as 007.
        dates: Columns of ISO dates.
        decimal: "." or ",", where the file leaves that open.
        encoding: Of a CSV file, such as "cp1252" or "utf-16".
        sheet: Of a workbook with several.
        warn: A function that gets the text of the `UnseenDataWarning`, in its place.
    """
    (options.one_of(".", ",") | options.none).verify("decimal", decimal)
    adapter = adapt(model)
    path = Path(path).expanduser()
    labels = [label] if label else []
    ids = [id_column] if id_column else []
    is_text = _text_columns(adapter, [*text, *dates, *ids, *(labels if adapter.classes else ())])
    table = formats.open_sheet(path, encoding, sheet, [*(adapter.feature_names or ()), *labels], decimal, is_text)
    text, numbers, dates = ([_column_named(table, name) for name in names] for names in (text, numbers, dates))
    labels = [_column_named(table, name) for name in labels]
    ids = [_column_named(table, name) for name in ids]
    features = _features(table, adapter, [*labels, *ids])
    formats.refuse_uncomputed(table, [*features, *labels, *ids])

    vocabularies_by_name = dict.fromkeys(text, Vocabulary(None)) | _vocabularies(table, adapter, features)
    answers = [name for name in labels if name not in features and adapter.classes]
    vocabularies_by_name |= dict.fromkeys(answers, Vocabulary(adapter.classes))
    stated = dict.fromkeys(numbers, "number") | dict.fromkeys(dates, "date")
    # Parquet's types, and numbers that are read already, stay unless the model or the user knows better.
    raw = {name for name, dtype in table.cells.dtypes.items() if table.line_of and dtype.kind not in "if"}
    untyped = [
        name
        for name in (*features, *labels)
        if name in raw or name in vocabularies_by_name or name in stated or name in labels
    ]
    vocabularies = {name: vocabularies_by_name.get(name) for name in untyped}
    reader = cells.Reader.of(table, vocabularies, stated, decimal)
    X = _typed(reader, features, vocabularies_by_name)
    with_units = [name for name, kind in reader.kinds.items() if kind == "units"]
    if set(with_units) <= set(labels) or not _takes(adapter, X):
        stated |= dict.fromkeys(with_units, "number")
    if stated.keys() & with_units:
        reader = cells.Reader.of(table, vocabularies, stated, decimal)
        X = _typed(reader, features, vocabularies_by_name)

    for name in X.columns[list(adapter.categorical)]:
        vocabulary = vocabularies_by_name.get(name)
        if vocabulary and vocabulary.levels is None and vocabulary.missing_value != "":
            X[name] = hashed_categories.respelled(adapter, table, X, name)
    if doubts := doubtful_rows.describe(table, X, vocabularies_by_name):
        if warn is None:
            warnings.warn(doubts, UnseenDataWarning, stacklevel=2)
        else:
            warn(doubts)
    _refuse_empty_categories(table, X, vocabularies_by_name, adapter)
    y = _labels(reader, adapter, labels[0]) if labels else None
    for name in (_column_named(table, name) for name in keep):
        if name not in X:
            X[name] = table.cells[name].replace("", None).to_numpy()
    if not ids:
        return X, y
    index = _index(table, ids[0])
    return X.set_axis(index), None if y is None else y.set_axis(index)


def _index(table: Sheet, name: Any) -> pd.Index:
    ids = table.cells[name]
    if (is_empty := ids.isna() | ids.astype(str).str.strip().eq("")).any():
        raise table.fault(is_empty.argmax(), name, "but each row needs an ID.")
    are_numbers = table.line_of is not None and ids.astype(str).str.fullmatch(_PLAIN_NUMBER).all()
    return pd.Index(ids.astype(str).astype("int64") if are_numbers else ids, name=name)


def _text_columns(adapter: Adapter, named: Sequence[Any]) -> Callable[[Any], bool]:
    """Says of a name whether the column's cells are needed as they are written, even if they look like numbers."""
    positions = adapter.vocabularies()
    if positions and not adapter.feature_names:
        return lambda name: True
    names = [*named, *(name for position, name in enumerate(adapter.feature_names or ()) if position in positions)]
    keys = set(map(headers.key, names))
    return lambda name: bool(keys) and headers.key(name) in keys


def _column_named(table: Sheet, name: str) -> Any:
    """The column that an option names."""
    names = list(table.cells.columns)
    alike = [name] if name in names else [other for other in names if headers.key(other) == headers.key(name)]
    if len(alike) != 1 or names.count(alike[0]) != 1:
        raise OptionError(f"{table.path.name} needs exactly one column {name!r}. {suggestion(name, names)}")
    return alike[0]


def _features(table: Sheet, adapter: Adapter, others: Sequence[Any]) -> list[Any]:
    """The names of the model's columns, in its order."""
    if table.cells.empty:
        raise DataError(f"{table.path.name} has no rows of data.")
    header = table.cells[:1] if adapter.feature_names else table.cells[:1].drop(columns=others)
    names = batches.aligned(header, adapter.feature_names, adapter.width).columns
    if names.has_duplicates:
        raise DataError(f"{table.path.name} has more than one column named {format_list(names[names.duplicated()])}.")
    return list(names)


def _vocabularies(table: Sheet, adapter: Adapter, features: Sequence[Any]) -> dict[Any, Vocabulary]:
    def cells_of(position: int) -> list[str]:
        distinct = map(str, table.cells[features[position]].dropna().unique().tolist())
        return [cell for cell in distinct if cell.strip() not in GAPS]

    try:
        return {features[position]: vocabulary for position, vocabulary in adapter.vocabularies(cells_of).items()}
    except DataError:
        if any(isinstance(dtype, pd.CategoricalDtype) for dtype in table.cells.dtypes):
            return {}  # The model has not kept enough, but the file has its dtypes.
        raise


def _typed(
    reader: cells.Reader, features: Sequence[Any], vocabularies_by_name: Mapping[Any, Vocabulary]
) -> pd.DataFrame:
    X = reader.sheet.cells[features].copy(deep=False)
    for name in (name for name in features if name in reader.kinds):
        vocabulary = vocabularies_by_name.get(name)
        values = reader.read(name, vocabulary)
        if vocabulary and vocabulary.needs_dtype:
            if len(unseen := categories.unseen(values, vocabulary)):
                raise reader.sheet.fault(unseen[0], name, "which the model was not trained on.")
            values = pd.Series(pd.Categorical(values, list(vocabulary.levels or ()), vocabulary.ordered))
        X[name] = values
    return X.set_axis(list(features), axis=1)


def _takes(adapter: Adapter, X: pd.DataFrame) -> bool:
    """Whether the model takes these rows. One with a transformer of the user's own may take even "$5" as it is."""
    try:
        adapter.predict(X[:_TRIED_ROWS])
    except (DataError, ModelError):
        return False
    return True


def _refuse_empty_categories(
    table: Sheet, X: pd.DataFrame, vocabularies_by_name: Mapping[Any, Vocabulary], adapter: Adapter
) -> None:
    for name, vocabulary in vocabularies_by_name.items():
        if vocabulary.unseen and name in X and (empty := X[name].isna()).any() and not _takes(adapter, X[empty]):
            raise table.fault(empty.argmax(), name, "but CatBoost takes no missing category. Write what training had.")


def _labels(reader: cells.Reader, adapter: Adapter, name: Any) -> pd.Series:
    """The true answers. Where the user has renamed the classes, the file may hold either their names or the model's."""
    if not adapter.classes:
        return reader.read(name, None) if reader.sheet.line_of else reader.sheet.cells[name]
    trained_on = getattr(adapter, "model_classes", None)
    numbers = sorted(set().union(*class_labels.numberings(adapter.classes)))
    faulty_rows = []
    for classes in (adapter.classes, trained_on or tuple(numbers)):
        vocabulary = Vocabulary(classes)
        try:
            labels = reader.read(name, vocabulary, cells.kind_of(vocabulary), lenient=True)
        except DataError:
            continue
        if len(unseen := categories.unseen(labels, vocabulary)):
            faulty_rows.append(unseen[0])
        elif classes is adapter.classes:
            return labels
        elif trained_on:
            return labels.map(dict(zip(trained_on, adapter.classes, strict=True)))
        elif by_number := class_labels.classes_by_number(set(labels.dropna().tolist()), adapter.classes):
            return labels.map(by_number)
    why = f"but the model's classes are {format_list(adapter.classes)}. Name them, in order, with --classes."
    raise reader.sheet.fault(max(faulty_rows, default=0), name, why)
