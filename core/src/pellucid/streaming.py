"""Explains a Parquet file of any size, a chunk at a time, and goes on after a crash."""

import copy
import functools
import hashlib
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from pellucid import options
from pellucid.data import batches
from pellucid.data.tables import frames
from pellucid.errors import DataError, FileError, OptionError
from pellucid.explainers.base import Explainer
from pellucid.storage import archive
from pellucid.storage.loading import load
from pellucid.toolkit.differences import first_difference
from pellucid.toolkit.messages import describe_error, require

_PROBED_ROWS = 4  # Explained at every start, and compared with the results of the run in the folder.
_PLAN = "plan.pellucid"
_RECORDS = "checks"  # The folder that says, for each chunk, which model it was made with, and what its file holds.
_ROUNDING = 1e-4  # How far the same model's answers may differ between runs, as a share of their size.


@attrs.frozen
class Chunks:
    """The saved results in the file's order. `starts` has each one's first row, and iterating loads one at a time."""

    paths: tuple[Path, ...]
    starts: tuple[int, ...]
    rows: int

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int | slice) -> Any:
        return list(map(load, self.paths[number])) if isinstance(number, slice) else load(self.paths[number])

    def __iter__(self) -> Iterator[Any]:
        return map(load, self.paths)


def stream(
    explainer: Explainer,
    source: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    chunk_rows: int = 100_000,
    columns: Sequence[str] | None = None,
    prepare: Callable[[Any], Any] = lambda frame: frame,
    **arguments: Any,
) -> Chunks:
    """Explain every row of a Parquet file, into one `.pellucid` file for each chunk. Call it again to resume.

    Args:
        explainer: A method that works row by row, already fitted if it needs that.
        source: The Parquet file.
        folder: Where the results go. One that holds those of another file, method or model is refused.
        chunk_rows: The most rows in memory at once.
        columns: Those to read; by default all.
        prepare: From a chunk as a pandas frame to what the model takes.
        arguments: For `explain`, such as `target`; the same for every chunk.
    """
    options.whole(1).verify("chunk_rows", chunk_rows)
    require("pandas", "stream")
    source = Path(source).expanduser()
    folder = Path(folder).expanduser()
    chunks = _read(source, chunk_rows, columns)
    if (first := next(chunks, None)) is None:
        raise DataError(f"{source} is empty: it has no rows.")
    names = explainer.adapter.feature_names
    known = explainer.adapter.vocabularies()
    coded = [names[position] for position, vocabulary in known.items() if vocabulary.needs_dtype] if names else []

    def prepared(chunk: Any, first_row: int = 0) -> Any:
        batch = prepare(frames.from_arrow(chunk, coded, first_row))
        if batches.length(batch) != len(chunk):
            raise DataError("prepare must keep every row, or the results could not be matched to the file.")
        return batch

    probe = explainer.explain(prepared(first[:_PROBED_ROWS]), **arguments)
    if not probe.by_row:
        raise OptionError(f"{explainer.name} describes the model as a whole, so it cannot be streamed. Use a sample.")
    plan = {
        "file": (source.stat().st_size, source.stat().st_mtime_ns),
        "chunk_rows": chunk_rows,
        "options": {name: value for name, value in probe.info.options.items() if name not in ("n_jobs", "progress")},
        "answers": probe,
    }
    _claim(folder, plan)
    paths = []
    starts = []
    rows = 0
    digest = explainer.adapter.digest()
    with explainer.running() as run, run.progress(None, "rows") as bar:
        for chunk in itertools.chain([first], chunks):
            path = folder / f"rows-{rows:012}.pellucid"
            _complete(path, explainer, digest, functools.partial(prepared, chunk, rows), arguments)
            paths.append(path)
            starts.append(rows)
            rows += len(chunk)
            bar.update(len(chunk))
    return Chunks(tuple(paths), tuple(starts), rows)


def _complete(
    path: Path, explainer: Explainer, digest: str | None, read: Callable[[], Any], arguments: dict[str, Any]
) -> None:
    """Explain one chunk into `path`, or make sure that the result there is whole, and that of the present model.

    The same model may hash differently, so where the digests differ, its answers for the chunk's rows decide.
    """
    record_path = path.parent / _RECORDS / path.name
    saved = _if_whole(path)
    record = _if_whole(record_path)
    if saved is not None and record and "checksum" in record and record["checksum"] != _checksum(path):
        saved = None  # A whole file, but not the one that was written here.
    if saved is not None and record and digest and record["digest"] == digest:
        return
    batch = read()
    answers = explainer.matched().predict(copy.deepcopy(batch))  # A model may overwrite its input.
    if record:
        _refuse_other_model(path, record["answers"], answers)
        if saved is not None:
            return
    result = explainer.explain(batch, **arguments)
    if saved is not None:
        _refuse_other_model(path, saved, result)
    else:
        result.save(path)
    archive.write_file(
        record_path, "record of a chunk", {"digest": digest, "answers": answers, "checksum": _checksum(path)}
    )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _if_whole(path: Path) -> Any:
    """A file's content; None if it is missing or damaged. Reading all of it tests the checksum of each part."""
    try:
        return archive.read_file(path, sys.maxsize)[1]
    except FileError:
        return None


def _refuse_other_model(path: Path, saved: Any, present: Any) -> None:
    if first_difference(saved, present, _ROUNDING):
        raise FileError(
            f"{path.parent} holds results of another run, which differs in its answers for {path.name}: "
            "the model has changed. Choose a new folder, or delete this one."
        )


def _read(source: Path, rows: int, columns: Sequence[str] | None) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "stream")
    try:
        with parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False) as file:
            batches.column_order(frames.from_arrow_schema(file.schema_arrow), columns)
            yield from filter(len, file.iter_batches(rows, columns=columns))
    except DataError:
        raise
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot read {source} as Parquet. {describe_error(error)}") from error


def _claim(folder: Path, plan: dict[str, Any]) -> None:
    """Start a run in the folder, or make sure that the one there is this one."""
    if (folder / _PLAN).exists():
        saved = _if_whole(folder / _PLAN)
        if saved is None:
            raise FileError(
                f"{folder / _PLAN} is damaged, so the results there are of an unknown run. Choose a new folder, or "
                "delete this one."
            )
        # An option that the method no longer has, or did not have yet, is no difference.
        saved["options"] = {name: saved["options"].get(name, value) for name, value in plan["options"].items()}
        if changed := [name for name in plan if first_difference(saved[name], plan[name], _ROUNDING)]:
            raise FileError(
                f"{folder} holds results of another run, which differs in its {' and '.join(changed)}. "
                "Choose a new folder, or delete this one."
            )
    elif any(folder.glob("rows-*.pellucid")):
        raise FileError(f"{folder} holds results of an unknown run. Choose a new folder, or delete this one.")
    try:
        (folder / _RECORDS).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    if not (folder / _PLAN).exists():
        archive.write_file(folder / _PLAN, "plan of a stream", plan)
