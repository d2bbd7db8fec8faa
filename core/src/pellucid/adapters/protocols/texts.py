"""Models that say how they read texts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pellucid.adapters.protocols.base import AdapterProtocol
from pellucid.data import texts
from pellucid.errors import ModelError


class TextModel(AdapterProtocol):
    """How a model reads texts. The defaults suit a function of plain strings.

    A method asks `TextModel.behind(adapter).words(text)`.

    Attributes:
        tokenizer: The model's Hugging Face tokenizer, if it has one.
    """

    __slots__ = ()

    tokenizer: Any = None

    def as_texts(self, X: Any) -> list[str] | None:
        """The strings of a batch of texts, in which `texts.MARK` joins the parts of a pair. None for any other data."""
        return None if isinstance(X, Mapping) else texts.as_texts(X)

    def words(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Each word's (start, end) in the text, and for each token its word, or -1 for one that belongs to none."""
        raise ModelError("The words of a text are found by a tokenizer: pellucid.adapt(model, tokenizer=...).")

    def open_part(self, text: str) -> str:
        """The start of a text in which words may be hidden. It is all of it, except before a continuation."""
        return text

    def subject_of(self, text: str) -> str:
        """What in this text the model's answer is about, such as one word. Empty if it is about the whole."""
        return ""

    def overlong(self, X: Any) -> dict[int, str]:
        """The positions of the texts that are too long for the model, each with the reason in words."""
        return {}
