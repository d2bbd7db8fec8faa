"""A text whose words or sentences are the players."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pellucid import Adapter, DataError, NetworkAdapter, options
from pellucid.adapters import TextModel
from pellucid.data import Passage, texts
from pellucid_shap.sampling.of_coalitions.coalitions import SPARE_PAIRS

_COALITIONS_A_PLAYER = 2.5  # Two are the least that can be solved.
_MIN_SENTENCES = 4  # Fewer say too little, so that runs of words play instead.
_NO_ABBREVIATION = "".join(
    rf"(?<!\b{word})" for word in ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "vs", r"e\.g", r"i\.e")
)
_SENTENCE_END = re.compile(rf"{_NO_ABBREVIATION}[.!?]\W*\s|[。\uff01\uff1f\n{texts.MARK}]")


def cut(adapter: Adapter, players: str | None, placeholder: Any, text: str, budget: int) -> Passage:
    """Into words, or into larger parts where the budget is too small for those."""
    options.Check(lambda value: isinstance(value, str | None), "a string").verify("For texts, hide", placeholder)
    words = np.array(list(texts.word_spans(TextModel.behind(adapter).open_part(text))), int).reshape(-1, 2)
    if not len(words):
        raise DataError(f"The text {text!r} has no words. Leave it out.")
    if placeholder is None:
        placeholder = _default_placeholder(adapter)
    return Passage(text, _players(text, words, players, budget), placeholder)


def fields(passages: Sequence[Passage]) -> dict[str, Any]:
    """What an `Attribution` holds of them."""
    strings = np.array([passage.text for passage in passages], object)
    return {"data": strings, "spans": tuple(passage.spans for passage in passages)}


def _default_placeholder(adapter: Adapter) -> str:
    """A network that splits its own strings may have no answer for an empty one, so it gets an unknown word."""
    if not isinstance(adapter, NetworkAdapter):
        return ""
    tokenizer = TextModel.behind(adapter).tokenizer
    return "UNK" if tokenizer is None else getattr(tokenizer, "mask_token", None) or ""


def _players(text: str, words: np.ndarray, wanted: str | None, budget: int) -> np.ndarray:
    """The spans of the words, of the sentences, or of as many runs of either as the budget allows."""
    affordable = max(2, int(budget / _COALITIONS_A_PLAYER) - SPARE_PAIRS - 1)
    if wanted == "words" or (wanted is None and (len(words) <= affordable or 2 ** len(words) <= budget)):
        return words
    firsts = _first_words(words, (end.end() for end in _SENTENCE_END.finditer(text)))
    if wanted is None:
        firsts = firsts if len(firsts) >= _MIN_SENTENCES else np.arange(len(words))
        firsts = firsts[np.unique(np.arange(affordable) * len(firsts) // affordable)]
        # No player may hold the mark between the parts of a pair.
        firsts = np.union1d(firsts, _first_words(words, [text.find(texts.MARK)]))
    return np.array(
        [(words[first, 0], words[stop - 1, 1]) for first, stop in itertools.pairwise([*firsts, len(words)])]
    )


def _first_words(words: np.ndarray, places: Any) -> np.ndarray:
    """The first word of the text, and the first after each of these places."""
    firsts = np.unique(np.searchsorted(words[:, 0], [0, *places]))
    return firsts[firsts < len(words)]
