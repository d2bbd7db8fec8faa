"""Writes and reads the zip, and its JSON twin."""

import contextlib
import json
import math
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from pellucid import __version__
from pellucid.errors import FileError
from pellucid.storage import codec
from pellucid.toolkit.messages import describe_error

FORMAT = 1
MAX_BYTES = 2**32  # By default, the most that a file may unpack to.
_MAX_MANIFEST_BYTES = 2**27  # Parsed JSON takes many times its size in memory.
_MANIFEST = "manifest.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, AttributeError, RuntimeError)


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` only once it is whole."""
    target = Path(path).expanduser().resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with temporary.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror or error}. Check that its folder exists, is writable and has room."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_file(path: str | os.PathLike[str], kind: str, content: Any) -> None:
    """Save plain values and arrays as a `.pellucid` file. `kind` says in words what they are."""
    arrays: list[np.ndarray] = []

    def put(array: np.ndarray) -> str:
        arrays.append(array)
        return f"arrays/{len(arrays) - 1}.npy"

    manifest = _manifest(kind, content, put).encode()
    if len(manifest) > _MAX_MANIFEST_BYTES:
        raise FileError(f"The names and texts to save take over {_MAX_MANIFEST_BYTES:,} bytes. Save fewer rows a file.")
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, manifest, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, version=(2, 0), allow_pickle=False)


def read_file(path: str | os.PathLike[str], max_bytes: int = MAX_BYTES) -> tuple[str, Any]:
    """A file's kind and content."""
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            if (size := sum(entry.file_size for entry in archive.infolist())) > max_bytes:
                raise FileError(
                    f"{path} unpacks to {size:,} bytes, past the limit of {max_bytes:,}. "
                    "If you trust it, pass a larger max_bytes to pellucid.load."
                )
            if archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES:
                raise ValueError(f"its manifest unpacks past the limit of {_MAX_MANIFEST_BYTES:,} bytes")
            unread = set(archive.namelist())

            def get(name: str) -> np.ndarray:
                unread.remove(name)  # One array named many times would get round the limit.
                return _array(archive, name)

            with archive.open(_MANIFEST) as manifest:
                return _content(manifest.read(_MAX_MANIFEST_BYTES), get, str(path))
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except _DAMAGE as error:
        raise FileError(
            f"{path} is not a Pellucid file, or is truncated or damaged ({describe_error(error)}). "
            "Copy or save it again."
        ) from error


def to_json(kind: str, content: Any) -> str:
    """The manifest alone, with the arrays inside it."""

    def put(array: np.ndarray) -> dict[str, Any]:
        items = array.astype(np.int64) if array.dtype.kind in "mM" else array
        return {"dtype": array.dtype.str, "shape": array.shape, "items": codec.encode(items.ravel().tolist(), put)}

    return _manifest(kind, content, put)


def from_json(text: str) -> tuple[str, Any]:
    """Undo `to_json`."""

    def get(array: dict[str, Any]) -> np.ndarray:
        dtype = np.dtype(array["dtype"])
        # Text is sized by what is there, not by what the dtype claims.
        items = np.array(codec.decode(array["items"], get), dtype.kind if dtype.kind in "USV" else dtype)
        return items.reshape(array["shape"])

    try:
        return _content(text, get, "This text")
    except _DAMAGE as error:
        raise FileError(
            f"This text is not a whole result of to_json ({describe_error(error)}). Export it again."
        ) from error


def _manifest(kind: str, content: Any, put: Callable[[np.ndarray], Any]) -> str:
    head = {"pellucid_format": FORMAT, "written_by": __version__, "kind": kind}
    return json.dumps(head | {"content": codec.encode(content, put)}, allow_nan=False)


def _content(text: str | bytes, get: Callable[[Any], np.ndarray], source: str) -> tuple[str, Any]:
    manifest = json.loads(text)
    if manifest["pellucid_format"] > FORMAT:
        raise FileError(
            f"{source} has the newer format {manifest['pellucid_format']}, from Pellucid {manifest.get('written_by')}; "
            f"this version reads formats up to {FORMAT}. Upgrade Pellucid."
        )
    return manifest["kind"], codec.decode(manifest["content"], get)


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as entry:
        np.lib.format.read_magic(entry)
        shape, _, dtype = np.lib.format.read_array_header_2_0(entry)
        # NumPy allocates what the header claims, before it reads anything.
        if math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size - entry.tell():
            raise ValueError(f"{name} does not hold the plain array that it declares")
        entry.seek(0)
        array: np.ndarray = np.lib.format.read_array(entry, allow_pickle=False)
        return array
