"""The errors that Pellucid raises."""

from typing import Self


class PellucidError(Exception):
    """The base of every error that Pellucid raises."""

    cause: str | None = None  # What is wrong, without the remedy, for a caller that has a remedy of its own.

    @classmethod
    def of(cls, cause: str, remedy: str, consequence: str = "") -> Self:
        """An error that says what is wrong, what follows from that, and what to do."""
        error = cls(f"{cause}, so {consequence}. {remedy}" if consequence else f"{cause}. {remedy}")
        error.cause = f"{cause}."
        return error


class OptionError(PellucidError, ValueError, TypeError):
    """An option or argument is unknown, or has a value that cannot be used."""


class DataError(PellucidError, ValueError):
    """The data is empty, malformed, or does not match the model."""


class ModelError(PellucidError):
    """The model is unfitted, lacks a capability, fails, or answers with something unusable."""


class NotFittedError(PellucidError):
    """The explainer needs `fit` first."""


class PluginError(PellucidError, LookupError):
    """A method is unknown, or its plugin is broken."""


class FileError(PellucidError):
    """A file cannot be written or read."""


class WorkerError(PellucidError):
    """A worker died, or could not be given its work."""


class MissingPackageError(PellucidError, ImportError):
    """An optional package is not installed."""


class UnseenDataWarning(UserWarning):
    """The data holds something that the model never saw, so its answers for those rows may mean little."""
