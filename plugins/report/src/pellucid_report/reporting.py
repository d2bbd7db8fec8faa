"""The report: from a model and its data to one HTML page."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pellucid import Adapter, DataError, OptionError, adapt, options
from pellucid.adapters import TextModel
from pellucid.data import Table, batches, frames, texts
from pellucid.toolkit import format_list, suggestion
from pellucid_report.analysis.disclosure import SHARED_ROWS, Disclosure
from pellucid_report.pages import image_report, text_report
from pellucid_report.pages.page import Draft, Report
from pellucid_report.pages.table_report import Advice, TableReport
from pellucid_report.readers.class_labels import classes_by_number
from pellucid_report.readers.models.opening import open_model


def report(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    label: Any = None,
    ids: Any = None,
    title: str | None = None,
    classes: Any = None,
    by: Any = None,
    against: Any = None,
    baseline: Any = None,
    rows: Sequence[int] | None = None,
    frozen: Sequence[Any] = (),
    increase: Sequence[Any] = (),
    decrease: Sequence[Any] = (),
    may_change: Sequence[Any] = (),
    include_rows: bool = True,
    audit: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Report:
    """Explain a model of tables, images or texts on one page.

    Args:
        model: A model or adapter, a model's file, or the name or folder of a Hugging Face model.
        X: Rows that it takes, best ones that it was not trained on. For images, a folder with a folder for each class.
            For texts, a list or a column of them.
        y: Their true answers.
        label: Instead of `y`, the column of a frame that holds them.
        ids: A name for each row; by default the index of a pandas frame.
        title: The page's heading.
        classes: Names for the model's classes, in its order.
        by: For a table: the column whose cohorts to compare, which the model need not take; or a cohort for each row.
        against: For a table: a challenger model.
        baseline: For a table: rows of an earlier period, or a pair of those and their true answers.
        rows: The positions of the rows that get a rule and advice; by default a few telling ones.
        frozen: Columns that advice may not change, beside those that are named like a protected trait.
        increase: Columns that it may only raise.
        decrease: Columns that it may only lower.
        may_change: Columns that it may change, although they are named like a protected trait or an age.
        include_rows: False makes a page for sharing, which holds nothing that fewer than five rows share.
        audit: For images: also look for shortcuts with DiVE, which takes some minutes.
        seed: For the samples, and for every method.
        n_jobs: For every method.
        progress: True names each step on standard error.
    """
    (options.workers | options.none).verify("n_jobs", n_jobs)
    options.whole(0).verify("seed", seed)
    options.flag.verify("include_rows", include_rows)
    unnamed = _adapted(model)
    adapter = unnamed if classes is None else adapt(unnamed, classes=classes)
    if label is not None:
        if y is not None:
            raise OptionError("label must name a column of X, in place of y. Pass only one of them.")
        X, y = _split_off_label(X, label)
    if title is None:
        subject = label or getattr(y, "name", None)
        title = f"How the model predicts {subject}" if subject else "Model report"
    shared_options = {"seed": seed, "n_jobs": n_jobs, "progress": progress and None}
    name = getattr(adapter.model, "__name__", type(adapter.model).__name__)
    draft = Draft(title, progress, Disclosure(1 if include_rows else SHARED_ROWS), shared_options, {"model": name})
    advice = Advice.of(frozen, increase, decrease, may_change)
    for_tables = {"by": by, "against": against, "baseline": baseline, "rows": rows, **advice._asdict()}

    if isinstance(X, str | os.PathLike):
        _refuse(for_tables | {"y": y}, "a folder of images")
        return image_report.made(draft, adapter, X, audit)
    _refuse({"audit": audit or None}, "tables or texts")
    if (strings := _texts_of(adapter, X)) is not None:
        _refuse(for_tables, "texts")
        truth = _true_answers(y, len(strings), unnamed, adapter)
        return text_report.made(draft, adapter, strings, _ids_of(X, ids), truth)

    row_ids = _ids_of(X, ids)
    truth = _true_answers(y, batches.length(X), unnamed, adapter)
    maker = TableReport(draft, adapter, X, Table.of(X, adapter), row_ids, truth)
    challenger = None if against is None else _adapted(against, classes)
    earlier = None
    if baseline is not None:
        earlier_X, earlier_y = baseline if isinstance(baseline, tuple) else (baseline, None)
        if earlier_y is None and label in getattr(earlier_X, "columns", ()):
            earlier_X, earlier_y = _split_off_label(earlier_X, label)
        earlier = earlier_X, _true_answers(earlier_y, batches.length(earlier_X), unnamed, adapter)
    return maker.made(rows, advice, None if by is None else _cohorts(X, by), challenger, earlier)


def _adapted(model: Any, classes: Any = None) -> Adapter:
    adapter = adapt(open_model(model) if isinstance(model, str | os.PathLike) else model)
    return adapter if classes is None else adapt(adapter, classes=classes)


def _refuse(given: dict[str, Any], data: str) -> None:
    if used := [
        name for name, value in given.items() if value is not None and not (isinstance(value, list) and not value)
    ]:
        raise OptionError(f"{format_list(used)} cannot be used with {data}.")


def _split_off_label(X: Any, label: Any) -> tuple[Any, Any]:
    if not batches.is_frame(X) or label not in X.columns:
        raise OptionError(
            f"label must name a column of X, in place of y. {suggestion(label, getattr(X, 'columns', ()))}"
        )
    features = [position for position, name in enumerate(X.columns) if name != label]
    return batches.select(X, features), X[label]


def _texts_of(adapter: Adapter, X: Any) -> list[str] | None:
    """A frame counts as texts only for a model with a tokenizer."""
    if not batches.is_frame(X):
        return texts.as_texts(X)
    if TextModel.behind(adapter).tokenizer is None:
        return None
    if X.shape[1] != 1:
        raise DataError(
            f"The model reads one column of texts, and the data has {format_list(X.columns)}. Pass that one."
        )
    return texts.as_texts(list(X[X.columns[0]]))


def _ids_of(X: Any, ids: Any) -> tuple[str, np.ndarray] | None:
    """What the IDs are called, and their values. An index that only counts the rows holds none."""
    if ids is None and frames.row_ids(X) is not None and (X.index.name or not X.index.equals(pd.RangeIndex(len(X)))):
        ids = X.index.to_flat_index().rename(X.index.name or "index")
    if ids is None:
        return None
    if len(ids) != batches.length(X):
        raise OptionError(f"ids must hold one for each of the {batches.length(X)} rows, not {len(ids)}.")
    return str(getattr(ids, "name", None) or "ID"), np.fromiter(ids, object)


def _true_answers(y: Any, row_count: int, unnamed: Adapter, named: Adapter) -> np.ndarray | None:
    """Where the classes were given names, the labels may still be the model's own."""
    if y is None:
        return None
    truth = batches.as_array(y)
    if truth.shape[1:] == (1,):
        truth = truth[:, 0]
    if truth.shape != (row_count,):
        raise DataError(f"y must hold one answer for each of the {row_count} rows, not shape {truth.shape}.")
    labels = set(truth[pd.notna(truth)].tolist())
    if not labels:
        raise DataError("The labels are all missing. Leave them out.")
    if not named.classes or labels <= set(named.classes):
        return truth
    names = None
    if unnamed.classes is not None and unnamed.classes != named.classes:
        names = dict(zip(unnamed.classes, named.classes, strict=False))
    elif all(isinstance(name, str) and not name.isdigit() for name in named.classes):
        names = classes_by_number(labels, named.classes)
    if names is None or not labels <= set(names):
        return truth
    return np.array([names.get(label) for label in truth.tolist()], object)


def _cohorts(X: Any, by: Any) -> tuple[str, np.ndarray]:
    if not np.ndim(by):
        if by not in getattr(X, "columns", ()):
            raise OptionError(f"by must be a column of the data. {suggestion(by, getattr(X, 'columns', ()))}")
        return str(by), np.array(list(X[by]), object)
    if len(by) != batches.length(X):
        raise OptionError(f"by must be a column, or a cohort for each of the {batches.length(X)} rows, not {len(by)}.")
    return str(getattr(by, "name", None) or "the cohort"), np.array(list(by), object)
