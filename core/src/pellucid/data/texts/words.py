"""Texts and pairs of texts, with their words, and their tokens by a Hugging Face tokenizer."""

import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pellucid.data import batches
from pellucid.data.tables import frames
from pellucid.errors import DataError
from pellucid.toolkit.messages import require

MARK = "\x1e"  # The record separator. It joins the parts of a text, so that all code can handle one plain string.
# Scripts that are written without spaces are split into characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTERS = rf"(?:(?!{_UNSPACED})\w)+"
_WORD = rf"{_LETTERS}(?:['\u2019]{_LETTERS})*|(?=\S)\X"
# A fast tokenizer keeps its settings as state, and fails if two threads set it at once.
TOKENISING = threading.Lock()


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


def as_marked(X: Any, second: str) -> list[str] | None:
    """Like `as_texts`, but a text may also have a second part, which `MARK` then joins to it.

    Such a text is a pair of strings, or a dict of "text" and the key `second`. A tuple of two lists holds many pairs.
    """
    if isinstance(X, tuple) and len(X) == 2 and not any(isinstance(part, str) for part in X) and all(map(as_texts, X)):
        if len(X[0]) != len(X[1]):
            raise DataError(f"Pairs need as many first texts as second ones, not {len(X[0])} and {len(X[1])}.")
        X = list(zip(*X, strict=True))
    if isinstance(X, Mapping):
        return as_marked([X], second) if isinstance(X.get("text"), str) else None
    if isinstance(X, list):
        X = [_marked(item, second) for item in X]
    return as_texts(X)


def _marked(item: Any, second: str) -> Any:
    if isinstance(item, Mapping):
        if "text" not in item or item.keys() - {"text", second}:
            raise DataError(f"For this model, a text as a dict has the keys 'text' and {second!r}, not {[*item]}.")
        item = [item[key] for key in ("text", second) if item.get(key) is not None]
    is_of_texts = isinstance(item, tuple | list) and len(item) in (1, 2) and all(isinstance(part, str) for part in item)
    return MARK.join(item) if is_of_texts else item


def encoded(tokenizer: Any, text: str, **settings: Any) -> Any:
    """The tokenizer's answer for one text, or one pair."""
    with TOKENISING:
        return tokenizer(*text.split(MARK, 1), **settings | {"return_attention_mask": True, "verbose": False})


def stacked(encodings: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Encoded texts as a network's arguments, filled with zeros up to the longest.

    Padding that the tokenizer was asked for is part of what the model reads, so the mask is -1 there instead.
    """
    lengths = np.array([len(encoding["attention_mask"]) for encoding in encodings])
    if not lengths.all():
        raise DataError(f"Text {lengths.argmin()} has no tokens, so the model has nothing to read. Leave it out.")
    arrays = {name: np.zeros((len(lengths), lengths.max()), np.int64) for name in encodings[0]}
    is_token = np.arange(lengths.max()) < lengths[:, None]
    for name, array in arrays.items():
        array[is_token] = np.concatenate([encoding[name] for encoding in encodings])
    arrays["attention_mask"][(arrays["attention_mask"] == 0) & is_token] = -1
    return arrays


def tokenizer_words(encoding: Any, text: str) -> tuple[np.ndarray, np.ndarray]:
    """Each word's (start, end) in the text, and for each token its word, or -1 for a special token."""
    if not encoding.is_fast:
        raise DataError("Words are found by a fast tokenizer. Load it with AutoTokenizer.from_pretrained.")
    keys = list(zip(encoding.word_ids(), encoding.sequence_ids(), strict=True))
    numbers = {key: place for place, key in enumerate(dict.fromkeys(key for key in keys if key[0] is not None))}
    spans = np.empty((len(numbers), 2), int)
    for span, (word, part) in zip(spans, numbers, strict=True):
        span[:] = encoding.word_to_chars(word, sequence_index=part)
        span += text.index(MARK) + 1 if part else 0
        letters = text[span[0] : span[1]]  # Some tokenizers count the space before a word as part of it.
        span[0] += len(letters) - len(letters.lstrip() or letters)
    return spans, np.array([numbers.get(key, -1) for key in keys], int)


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """The (start, end) of each word and each other sign, for a model of any kind."""
    pattern = require("regex", "Splitting a text into words").compile(_WORD)
    return (word.span() for word in pattern.finditer(text) if word[0] != MARK)


def spliced(text: str, spans: Sequence[Sequence[int]], replacements: Mapping[int, str]) -> str:
    """The text with some of its spans replaced, which are given in order. A replacement never joins its neighbours.

    An empty one takes the space before it along.
    """
    pieces = []
    done = 0
    for span, new in replacements.items():
        start, end = spans[span]
        before = " " if start and not text[start - 1].isspace() else ""
        after = " " if text[end : end + 1].isalnum() else ""
        pieces += [text[done:start], before, new, after] if new else [text[done:start].removesuffix(" "), after]
        done = end
    joined = "".join(pieces) + text[done:]
    return joined if text.startswith(" ") else joined.lstrip(" ")


def form_of(X: Any) -> Callable[[list[str]], Any]:
    """How to put other texts into the container of `X`."""
    if frames.is_series(X):
        return functools.partial(frames.texts_like, X[:0])
    if isinstance(X, np.ndarray):
        return functools.partial(np.array, dtype=object)
    return list
