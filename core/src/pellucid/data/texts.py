"""Texts, and their tokens and words by a Hugging Face tokenizer."""

import threading
from typing import Any

import numpy as np

from pellucid.data import batches
from pellucid.errors import DataError

# A fast tokenizer keeps its settings as state, and fails if two threads set it at once.
_TOKENISING = threading.Lock()


def as_texts(X: Any) -> list[str] | None:
    """The strings of a batch of texts; None for any other data."""
    if isinstance(X, str):
        raise DataError("Pass a list of texts, even for one: [text].")
    flat = isinstance(X, list | tuple) or (len(getattr(X, "shape", ())) == 1 and not batches.is_sparse(X))
    if not (flat and any(isinstance(item, str) for item in X)):
        return None
    for number, item in enumerate(X):
        if not isinstance(item, str):
            raise DataError(f"Text {number} is {item!r}, not a string. Fill it or leave it out.")
    return [str(item) for item in X]


def tokenised(tokenizer: Any, texts: list[str], max_tokens: int | None) -> dict[str, np.ndarray]:
    """The texts as a network's arguments, filled with zeros up to the longest. None is ever cut short."""
    with _TOKENISING:
        encoded = tokenizer(texts, return_attention_mask=True, verbose=False)
    lengths = np.array([len(mask) for mask in encoded["attention_mask"]])
    if lengths.max() > (limit := min(tokenizer.model_max_length, max_tokens or np.inf)):
        raise DataError(
            f"Text {lengths.argmax()} has {lengths.max()} tokens, and the model takes at most {limit}. Shorten it."
        )
    if not lengths.all():
        raise DataError(f"Text {lengths.argmin()} has no tokens, so the model has nothing to read. Leave it out.")
    arrays = {name: np.zeros((len(texts), lengths.max()), np.int64) for name in encoded}
    for name, array in arrays.items():
        array[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(encoded[name])
    return arrays


def words(tokenizer: Any, text: str) -> tuple[np.ndarray, np.ndarray]:
    """Each word's (start, end) in the text, and for each token its word, or -1 for a special token."""
    with _TOKENISING:
        encoded = tokenizer(text, verbose=False)
    if not encoded.is_fast:
        raise DataError("Words are found by a fast tokenizer. Load it with AutoTokenizer.from_pretrained.")
    word_ids = dict.fromkeys(word for word in encoded.word_ids() if word is not None)
    numbers = {word: place for place, word in enumerate(word_ids)}
    spans = np.array([tuple(encoded.word_to_chars(word)) for word in numbers], int).reshape(-1, 2)
    for span in spans:  # Some tokenizers count the space before a word as part of it.
        word = text[span[0] : span[1]]
        span[0] += len(word) - len(word.lstrip() or word)
    return spans, np.array([numbers.get(word, -1) for word in encoded.word_ids()], int)
