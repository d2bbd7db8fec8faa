"""How a model reads texts through its tokenizer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from pellucid import options
from pellucid.adapters.networks.adapter import NetworkAdapter
from pellucid.adapters.protocols.texts import TextModel
from pellucid.data import Inputs, batches, texts
from pellucid.errors import DataError


@attrs.frozen(eq=False, repr=False)
class TokenizingAdapter(NetworkAdapter, TextModel):
    """A network that takes texts, if it is given a tokenizer."""

    second_key: ClassVar[str] = "text_pair"  # What a text that is given as a dict may hold beside "text".

    tokenizer: Any = attrs.field(
        default=None, kw_only=True, validator=options.Check(callable, "a tokenizer") | options.none
    )
    tokenizer_settings: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)  # The keywords of its calls.

    def as_texts(self, X: Any) -> list[str] | None:
        return super().as_texts(X) if self.tokenizer is None else texts.as_marked(X, self.second_key)

    def ask(self, function: Callable[[Any], Any], X: Any) -> Iterator[tuple[Any, int]]:
        if self.tokenizer is not None:
            X = self.inputs(X)
        if isinstance(X, Inputs) and X.padded:
            return iter([(self._ask_by_length(function, X), len(X))])
        return super().ask(function, X)

    def _ask_by_length(self, function: Callable[[Any], Any], inputs: Inputs) -> np.ndarray:
        """Padding moves positions or ends in some models, whichever side it is on. Texts of one length need none."""
        lengths = inputs.lengths
        groups = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
        parts = []
        for rows in groups:
            for answer, count in self.ask(function, inputs[rows].unpadded()):
                array = batches.as_array(answer)
                parts.append(array[None] if count == 1 and array.shape[:1] != (1,) else array)  # After squeeze().
        original_order = np.argsort(np.concatenate(groups))
        return np.concatenate(parts)[original_order]

    def _of_texts(self, strings: list[str], extra: Any) -> Inputs:
        if self.tokenizer is None:
            return super()._of_texts(strings, extra)
        encodings = list(map(self.encoded, strings))
        if reasons := self._overlong(encodings):
            raise DataError(reasons[min(reasons)])
        return attrs.evolve(self._of_arguments(texts.stacked(encodings), extra), padded=True)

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
        if self.tokenizer is None:
            return super().words(text)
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
