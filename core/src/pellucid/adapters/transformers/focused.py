"""Models that answer at every token, as models of one answer a text. `texts.MARK` shows where in it to look.

The mark travels with the text, so it stays in its place while methods hide words. The model's arguments get a
`focus_mask`, which is 1 at the tokens that count.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np
import torch

from pellucid.adapters.torch.adapter import TorchAdapter
from pellucid.adapters.transformers import private
from pellucid.data import texts
from pellucid.data.texts.words import MARK
from pellucid.errors import DataError

_NO_ENTITY = "O"


@attrs.frozen(eq=False, repr=False)
class WordLabelAdapter(TorchAdapter):
    """The labels of one word, which the mark stands just before.

    They are those of its first token. An `aggregation` of "average" or "max" takes the mean over its tokens, or the
    token with the surest label.
    """

    second_key: ClassVar[str] = "word"

    aggregation: str = attrs.field(default="first", kw_only=True)

    def as_texts(self, X: Any) -> list[str] | None:
        """Without a word of the user's, it is the first that the model takes for part of an entity."""
        if isinstance(X, list | Mapping):
            X = [_with_marked_word(item) for item in (X if isinstance(X, list) else [X])]
        strings = texts.as_texts(X)
        return strings and [text if MARK in text else self._with_marked_entity(text) for text in strings]

    def _with_marked_entity(self, text: str) -> str:
        encoding = texts.encoded(self.tokenizer, text, truncation=True, max_length=self.token_limit)
        spans, owners = texts.tokenizer_words(encoding, text)
        if not len(spans):
            raise DataError("A text has no words, so there is no label to explain. Leave it out.")
        arguments = {name: torch.tensor([values], device=self.device) for name, values in encoding.items()}
        with torch.no_grad(), self.in_use():
            labels = self.model(**arguments).logits[0].argmax(dim=1).tolist()
        names = self.model.config.id2label
        entities = (
            word for word, label in zip(owners, labels, strict=True) if word >= 0 and names[label] != _NO_ENTITY
        )
        start = spans[next(entities, 0), 0]
        return text[:start] + MARK + text[start:]

    def encoded(self, text: str) -> Any:
        encoding = texts.encoded(self.tokenizer, text.replace(MARK, ""), return_offsets_mapping=True)
        ends = np.array(encoding.pop("offset_mapping"))[:, 1]
        first = int((ends > text.index(MARK)).argmax())
        encoding["focus_mask"] = np.arange(len(ends)) == first
        if self.aggregation != "first":
            encoding["focus_mask"] = np.array(encoding.word_ids()) == encoding.word_ids()[first]
        return encoding

    def words(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        spans, owners = texts.tokenizer_words(self.encoded(text), text.replace(MARK, ""))
        return spans + (spans[:, :1] >= text.index(MARK)), owners

    def subject_of(self, text: str) -> str:
        spans, _ = self.words(text)
        start, end = spans[(spans[:, 1] > text.index(MARK)).argmax()]
        return text[start:end]

    def invoke(self, model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        keywords = dict(keywords)
        focus = keywords.pop("focus_mask") > 0
        logits = model(*arguments, **keywords).logits
        if self.aggregation == "first":
            return logits[focus]
        logs = logits.log_softmax(dim=2).masked_fill(~focus[..., None], -torch.inf)
        if self.aggregation == "average":
            return logs.logsumexp(dim=1) - focus.sum(dim=1, keepdim=True).log()
        return logits[torch.arange(len(logits)), logs.amax(dim=2).argmax(dim=1)]


def _with_marked_word(item: Any) -> Any:
    """The word is given as its text, which stands for its first occurrence, or as the position of its first letter."""
    if not isinstance(item, Mapping):
        return item
    if item.keys() != {"text", "word"}:
        raise DataError(f"For this model, a text as a dict has the keys 'text' and 'word', not {[*item]}.")
    text, word = item["text"], item["word"]
    starts = (start for start, end in texts.word_spans(text) if word in (start, text[start:end]))
    start = next(starts, None)
    if start is None:
        raise DataError(f"The text {text[:60]!r} has no word {word!r}. Give one word, or the position where it starts.")
    return text[:start] + MARK + text[start:]


@attrs.frozen(eq=False, repr=False)
class ContinuationAdapter(TorchAdapter):
    """The log-probability of a fixed continuation. The mark stands between the prompt and it."""

    second_key: ClassVar[str] = "continuation"

    pipeline: Any = attrs.field(kw_only=True)
    new_tokens: int | None = attrs.field(kw_only=True)  # None leaves the length to the pipeline's `max_length`.

    def as_texts(self, X: Any) -> list[str] | None:
        """Without a continuation of the user's, it is the one that the pipeline writes when it does not sample."""
        strings = super().as_texts(X)
        return strings and [text if MARK in text else text + MARK + self._continuation(text) for text in strings]

    def _continuation(self, prompt: str) -> str:
        given = self._prompt_tokens(prompt)
        if len(given) + (self.new_tokens or 1) > self.token_limit:
            return " ..." * (self.new_tokens or 1)  # The text is then refused as too long.
        settings = {"do_sample": False, "num_return_sequences": 1, "return_tensors": True}
        length = {} if self.new_tokens is None else {"max_new_tokens": self.new_tokens}
        with self.in_use(), texts.TOKENISING:
            whole = self.pipeline(prompt, **settings, **length)[0]["generated_token_ids"]
        # Decoded alone, the first new token would lose its space in some tokenizers.
        return self.tokenizer.decode(whole)[len(self.tokenizer.decode(given)) :]

    def _prompt_encoding(self, prompt: str) -> Any:
        with texts.TOKENISING:
            return self.pipeline.preprocess(prompt, **private.preprocess_settings(self.pipeline))

    def _prompt_tokens(self, prompt: str) -> list[int]:
        """With every word hidden, the first token of the continuation still needs one to follow."""
        start = self.tokenizer.eos_token_id if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id
        return self._prompt_encoding(prompt)["input_ids"][0].tolist() or [start]

    def encoded(self, text: str) -> Any:
        prompt, _, continuation = text.partition(MARK)
        given = self._prompt_tokens(prompt)
        new = texts.encoded(self.tokenizer, continuation, add_special_tokens=False)["input_ids"]
        if not new:
            raise DataError("A continuation is empty. Give one, or leave it to the model.")
        focus = [0] * len(given) + [1] * len(new)
        return {"input_ids": given + new, "attention_mask": [1] * len(focus), "focus_mask": focus}

    def words(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The words of the pipeline's prefix are none of the user's, and neither are those that it cuts off."""
        prompt = self.open_part(text)
        prefix = private.preprocess_settings(self.pipeline).get("prefix") or ""
        encoding = self._prompt_encoding(prompt)
        spans, owners = texts.tokenizer_words(encoding, prefix + prompt)
        owners = owners[len(owners) - encoding["input_ids"].shape[1] :]
        is_own = (spans[:, 1] > len(prefix)) & np.isin(np.arange(len(spans)), owners)
        spans = (spans[is_own] - len(prefix)).clip(min=0)
        owners = np.append(np.where(is_own, is_own.cumsum() - 1, -1), -1)[owners]
        return spans, np.pad(owners, (0, len(self.encoded(text)["input_ids"]) - len(owners)), constant_values=-1)

    def open_part(self, text: str) -> str:
        return text.partition(MARK)[0]

    def subject_of(self, text: str) -> str:
        return text.partition(MARK)[2]

    def invoke(self, model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        tokens = keywords["input_ids"]
        is_new = keywords["focus_mask"][:, 1:] > 0
        logits = model(input_ids=tokens, attention_mask=keywords["attention_mask"], use_cache=False).logits
        chosen = logits[:, :-1][is_new].float().log_softmax(dim=1).gather(1, tokens[:, 1:][is_new][:, None])
        return chosen.new_zeros(len(tokens)).index_add(0, is_new.nonzero()[:, 0], chosen[:, 0])
