"""The parts of the file format that plugins use."""

from pellucid.storage.archive import MAX_BYTES, atomic_write, read_file, write_file

__all__ = ["MAX_BYTES", "atomic_write", "read_file", "write_file"]
