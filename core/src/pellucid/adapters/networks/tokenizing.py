"""How a model reads texts through its tokenizer."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from pellucid import options
from pellucid.adapters.base import Adapter
from pellucid.data import texts
from pellucid.errors import DataError, ModelError


@attrs.frozen(eq=False, repr=False)
class TokenizingAdapter(Adapter):
    """The part of a network's adapter that deals with texts."""

    second_key: ClassVar[str] = "text_pair"  # What a text that is given as a dict may hold beside "text".

    tokenizer: Any = attrs.field(
        default=None, kw_only=True, validator=options.Check(callable, "a tokenizer") | options.none
    )
    tokenizer_settings: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)  # The keywords of its calls.

    def as_texts(self, X: Any) -> list[str] | None:
        """The strings of a batch of texts, in which `texts.MARK` joins the parts of a pair. None for any other data."""
        if self.tokenizer is not None:
            return texts.as_marked(X, self.second_key)
        return None if isinstance(X, Mapping) else texts.as_texts(X)

    def read(self, X: Any) -> Any:
        """A text that the tokenizer cuts short is cut here, so that hiding one word brings no other into view."""
        X = super().read(X)
        strings = None if self.tokenizer is None else self.as_texts(X)
        if strings is None:
            return X
        strings = list(map(self._as_seen, strings)) if self.tokenizer_settings else strings
        return X if hasattr(X, "shape") and list(X) == strings else strings

    def _as_seen(self, text: str) -> str:
        if len(self.encoded(text)["input_ids"]) != self.token_limit:
            return text
        spans, _ = self.words(text)
        parts = np.split(spans, [np.searchsorted(spans[:, 0], text.find(texts.MARK))])
        return texts.MARK.join(text[words[0, 0] : words[-1, 1]] for words in parts if len(words))

    def encoded(self, text: str) -> Any:
        """The model's arguments for one text, each with a number for each token."""
        settings = dict(self.tokenizer_settings)
        if settings.get("truncation") not in (None, False, "do_not_truncate"):
            settings["max_length"] = self.token_limit
        encoding = texts.encoded(self.tokenizer, text, **settings)
        if settings.get("padding") and not self._masks_padding:
            encoding["attention_mask"] = [1] * len(encoding["attention_mask"])
        return encoding

    @property
    def _masks_padding(self) -> bool:
        """Whether the tokenizer's own calls give an attention mask. Without one, the model reads the padding."""
        asked = self.tokenizer_settings.get("return_attention_mask")
        return "attention_mask" in self.tokenizer.model_input_names if asked is None else asked

    def words(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Each word's (start, end) in the text, and for each token its word, or -1 for one that belongs to none."""
        if self.tokenizer is None:
            raise ModelError("The words of a text are found by a tokenizer: pellucid.adapt(model, tokenizer=...).")
        return texts.tokenizer_words(self.encoded(text), text)

    def overlong(self, X: Any) -> dict[int, str]:
        strings = None if self.tokenizer is None else self.as_texts(X)
        return self._overlong(list(map(self.encoded, strings or ())))

    def _overlong(self, encodings: Sequence[Any]) -> dict[int, str]:
        return {
            row: f"Text {row} has {length} tokens, and the model takes at most {self.token_limit}. Shorten it."
            for row, length in enumerate(len(encoding["attention_mask"]) for encoding in encodings)
            if length > self.token_limit
        }

    def tokenised(self, strings: Sequence[str]) -> dict[str, np.ndarray]:
        encodings = list(map(self.encoded, strings))
        if reasons := self._overlong(encodings):
            raise DataError(reasons[min(reasons)])
        return texts.stacked(encodings)

    @property
    def token_limit(self) -> int:
        """The most tokens in a text, by the tokenizer and the model."""
        settings = self.tokenizer_settings
        is_cut = settings.get("truncation", not settings.get("padding")) not in (False, "do_not_truncate")
        cut = settings.get("max_length") if is_cut else None
        limits = cut or self.tokenizer.model_max_length, self.max_tokens, 2**31
        return min(limit for limit in limits if limit)

    @property
    def max_tokens(self) -> int | None:
        return None
