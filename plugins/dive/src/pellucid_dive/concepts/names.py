"""Names a concept by the one of the user's words that an image-text model sees in its crops."""

import os
from collections.abc import Collection
from typing import Any, Self

import attrs
import numpy as np

from pellucid import options
from pellucid_dive.concepts.significance import RISK, is_positive
from pellucid_dive.images.phrase_scores import Phrases
from pellucid_dive.images.pixels import Pixels

_BLANK = "an image"  # It is true of every crop, so a word must fit better.


def _are_words(value: Any) -> bool:
    is_list = isinstance(value, Collection) and not isinstance(value, str) and len(value) > 0
    return is_list and all(isinstance(word, str) and word.strip() for word in value)


@attrs.frozen(eq=False)
class Namer:
    words: list[str]
    phrases: Phrases  # The words, and then the blank.

    @classmethod
    def of(cls, words: Collection[str], model: str | os.PathLike[str], pixels: Pixels) -> Self:
        options.Check(_are_words, "a list of words or phrases").verify("words", words)
        distinct = list(dict.fromkeys(map(str, words)))
        return cls(distinct, Phrases.of([*distinct, _BLANK], model, pixels))

    def __call__(self, crops: np.ndarray) -> str | None:
        """The word that beats each other word, and the blank, by more than the crops' differences would explain."""
        scores = self.phrases(crops)
        best = scores[:, :-1].mean(axis=0).argmax()
        rivals = np.delete(scores, best, axis=1).T
        return self.words[best] if all(is_positive(scores[:, best] - rival, RISK) for rival in rivals) else None
