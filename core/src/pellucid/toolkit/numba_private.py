"""All that is taken from Numba without being public there. A test says which name has changed."""

import contextlib
import hashlib
import pickle
from typing import Any

from numba.core import caching, serialize, sigutils


def cache_on_disk(dispatcher: Any) -> None:
    """As `cache=True` does, but a cache that is damaged or cannot be written does no harm."""
    with contextlib.suppress(RuntimeError):  # A read-only install, and no home folder.
        dispatcher._cache = _Cache(dispatcher.py_func)


class _CheckedEntries(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Machine code is kept with its hash, since with one wrong byte it would crash, or compute something else."""

    def reduce(self, compiled_function: Any) -> tuple[bytes, bytes]:
        content = serialize.dumps(super().reduce(compiled_function))
        return content, hashlib.sha256(content).digest()

    def rebuild(self, context: Any, entry: tuple[bytes, bytes]) -> Any:
        content, digest = entry
        if hashlib.sha256(content).digest() != digest:
            raise ValueError("the compiled code is damaged")
        return super().rebuild(context, pickle.loads(content))


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A cache only saves time. What cannot be read is compiled again, and what cannot be written is not kept."""

    _impl_class = _CheckedEntries

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise any error.
            with contextlib.suppress(OSError):
                self.flush()
            return None
        # A damaged index, or one that was written just before the disk filled up, may name another signature's file.
        return found if found and found.signature.args == sigutils.normalize_signature(signature)[0] else None

    def save_overload(self, signature: Any, compiled_function: Any) -> None:
        with contextlib.suppress(Exception):  # Saving reads the index first.
            super().save_overload(signature, compiled_function)
