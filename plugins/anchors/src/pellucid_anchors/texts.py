"""Anchors for texts."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import regex

from pellucid import Anchors, Condition, DataError, OptionError, explains_rows, options
from pellucid.data import batches, frames, texts
from pellucid_anchors import fillers
from pellucid_anchors.explainer import AnchorMethod, share
from pellucid_anchors.neighbourhood import Parts, Rule

MAX_WORDS = 5000
_MAX_TEXTS_TOGETHER = 32
_LANGUAGE_MODEL = "distilbert/distilbert-base-uncased"
# Scripts that are written without spaces are split into characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTERS = rf"(?:(?!{_UNSPACED})\w)+"
_WORD = regex.compile(rf"{_LETTERS}(?:['\u2019]{_LETTERS})*|(?=\S)\X")
_words = options.Check(
    lambda v: isinstance(v, list | tuple) and all(isinstance(word, str) for word in v), "a list of words"
)


def _listed(words: Any) -> Any:
    return sorted(words, key=str) if isinstance(words, set | frozenset) else words


@attrs.frozen(eq=False, kw_only=True)
class AnchorText(AnchorMethod):
    """A rule keeps some words, while each of the others may be replaced.

    Args:
        replace: By a "blank", a "similar" word, or the proposal of a masked "language-model".
        rate: The chance that a word is replaced.
        placeholder: The blank; by default the unknown token of the model's tokenizer, or else "UNK".
        language_model: A name or folder for `transformers`, or a fill-mask pipeline.
        vectors: For similar words, a mapping from words to vectors; by default the language model's embeddings.
        candidates: How many of the likeliest replacements can be drawn.
        temperature: Above 1, the less likely ones are drawn more often.
        filling: The language model fills all gaps "together", or "one-by-one", which reads better and is slower.
        protect: Words that are never replaced, and so are in no rule.
        protect_punctuation: The same for punctuation.

    Example:
        ```python
        import pellucid
        from pellucid_anchors import AnchorText

        model = pellucid.adapt(lambda texts: ["funny" in text for text in texts], returns="labels")
        print(AnchorText(model).explain(["A warm and funny film."]))
        ```
    """

    replace: str = attrs.field(default="blank", validator=options.one_of("blank", "similar", "language-model"))
    rate: float = attrs.field(default=0.5, validator=share)
    placeholder: str | None = attrs.field(
        default=None, validator=options.Check(lambda v: isinstance(v, str | None), "a string")
    )
    language_model: Any = _LANGUAGE_MODEL
    vectors: Any = attrs.field(default=None, repr=False)
    candidates: int = attrs.field(default=100, validator=options.whole(1))
    temperature: float = attrs.field(default=1.0, validator=options.positive)
    filling: str = attrs.field(default="together", validator=options.one_of("together", "one-by-one"))
    protect: Sequence[str] = attrs.field(default=(), validator=_words, converter=_listed)
    protect_punctuation: bool = attrs.field(default=False, validator=options.flag)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.vectors is not None and self.replace != "similar":
            raise OptionError("vectors are for replace='similar'. Pass that too.")
        if self.language_model != _LANGUAGE_MODEL and self.replace == "blank":
            raise OptionError("language_model is for replace='language-model' or 'similar'. Pass one of those too.")

    @explains_rows
    def explain(self, X: Any) -> Anchors:
        """A rule for each text of a list."""
        whole = self._as_batch(X)
        size = int(np.clip(4 * MAX_WORDS // whole.row_size, 1, _MAX_TEXTS_TOGETHER))
        with self.running() as run:
            return self._search(run, self._outcomes(), whole.count, size, whole.part)

    def _as_batch(self, X: Any) -> "_Texts":
        batches.length(X)
        if (strings := texts.as_texts(X)) is None:
            raise DataError("anchor-text takes a list of strings. For a table, use anchor-tabular.")
        protected = {word.casefold() for word in self.protect}
        passages = []
        for number, text in enumerate(strings):
            words = list(itertools.islice(_WORD.finditer(text), MAX_WORDS + 1))
            if len(words) > MAX_WORDS:
                raise DataError(f"Text {number} has over {MAX_WORDS:,} words, which is the limit. Split it.")
            spans = [
                word.span()
                for word in words
                if word[0].casefold() not in protected
                and not (self.protect_punctuation and regex.match(r"\p{P}", word[0]))
            ]
            if not spans:
                raise DataError(f"Text {number} {'has only protected words' if words else 'is empty'}. Leave it out.")
            passages.append(Passage(text, spans, self.rate, self.replace != "blank"))
        return _Texts(passages, self._filler(), _form(X))

    def _filler(self) -> fillers.Filler:
        if self.replace == "blank":
            unknown = getattr(getattr(self.adapter, "tokenizer", None), "unk_token", None) or "UNK"
            return fillers.BlankFiller(unknown if self.placeholder is None else self.placeholder)
        choice = fillers.Choice(self.candidates, self.temperature)
        if self.replace == "similar":
            return fillers.SimilarWordFiller.of(self.vectors, self.language_model, choice)
        return fillers.LanguageModelFiller(
            fillers.LanguageModel.of(self.language_model), choice, self.filling == "together"
        )


class Passage(Parts):
    def __init__(self, text: str, spans: list[tuple[int, int]], rate: float, random_filling: bool) -> None:
        super().__init__(len(spans), rate, random_filling)
        self.text = text
        self.spans = spans

    def condition(self, part: Rule) -> Condition:
        start, end = self.spans[part[0][0]]
        word = self.text[start:end]
        repeated = sum(self.text[a:b] == word for a, b in self.spans) > 1
        text = f'"{word}" at {start}' if repeated else f'"{word}"'
        return Condition(kind="word", text=text, value=word, start=start, end=end)

    def fields(self, rule: Rule) -> dict[str, Any]:
        return {"text": self.text}


def _form(X: Any) -> Callable[[list[str]], Any]:
    """How to put texts in the container of `X`."""
    if frames.is_series(X):
        return functools.partial(frames.texts_like, X[:0])
    if isinstance(X, np.ndarray):
        return functools.partial(np.array, dtype=object)
    return list


class _Texts:
    def __init__(self, passages: list[Passage], filler: fillers.Filler, form: Callable[[list[str]], Any]) -> None:
        self.passages = passages
        self.filler = filler
        self.form = form
        self.count = len(passages)
        self.row_size = max(len(passage.text) for passage in passages)
        self.repeats = isinstance(filler, fillers.BlankFiller)

    def part(self, rows: slice) -> "_Texts":
        return _Texts(self.passages[rows], self.filler, self.form)

    def neighbourhoods(self, kept: Any) -> list[Passage]:
        return self.passages

    def fingerprint(self, row: int) -> np.ndarray:
        return np.array([ord(character) for character in self.passages[row].text])

    def originals(self, rows: np.ndarray) -> Any:
        return self.form([self.passages[row].text for row in rows])

    def build(self, rows: np.ndarray, plans: np.ndarray) -> Any:
        strings: list[str] = []
        for row in dict.fromkeys(rows.tolist()):  # The samples of a row come together.
            passage = self.passages[row]
            strings += self.filler.fill(passage.text, passage.spans, *passage.unpack(plans[rows == row]))
        return self.form(strings)
