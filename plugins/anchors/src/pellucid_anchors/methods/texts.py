"""Anchors for texts."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import regex

from pellucid import Adapter, DataError, OptionError, explains_rows, options
from pellucid.adapters import TextModel
from pellucid.data import batches, texts
from pellucid_anchors.methods.base import AnchorMethod, share
from pellucid_anchors.neighbourhoods import fillers
from pellucid_anchors.neighbourhoods.base import Parts, Rule
from pellucid_anchors.results.anchors import Anchors, Condition

MAX_WORDS = 5000
_MAX_TEXTS_TOGETHER = 32
_LANGUAGE_MODEL = "distilbert/distilbert-base-uncased"
# A model may give a text of unknown words the very class to explain. Each of these is one token, as a word is at least.
_PLAIN_BLANKS = "and", "the", "it"
_SIGN_BLANKS = "_", "."  # Only for a tokenizer: other models strip signs, and may fail on a text with nothing left.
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
        placeholder: The blank. By default the unknown token of the model's tokenizer, or else "UNK". Where a text of
            those alone keeps the prediction, it is the mask token or a plain word that does not.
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
        with self.running() as run:
            whole = self._as_batch(X, run.adapter)
            size = int(np.clip(4 * MAX_WORDS // whole.row_size, 1, _MAX_TEXTS_TOGETHER))
            return self._search(run, self._outcomes(), whole.count, size, whole.part)

    def _as_batch(self, X: Any, adapter: Adapter | None = None) -> "_Texts":
        batches.length(X)
        if (strings := texts.as_texts(X)) is None:
            raise DataError("anchor-text takes a list of strings. For a table, use anchor-tabular.")
        protected = {word.casefold() for word in self.protect}
        form = texts.form_of(X)
        chosen_filler = self._filler()
        open_part = TextModel.behind(self.adapter).open_part
        passages = []
        for number, text in enumerate(strings):
            words = list(itertools.islice(texts.word_spans(open_part(text)), MAX_WORDS + 1))
            if len(words) > MAX_WORDS:
                raise DataError(f"Text {number} has over {MAX_WORDS:,} words, which is the limit. Split it.")
            spans = [
                (start, end)
                for start, end in words
                if text[start:end].casefold() not in protected
                and not (self.protect_punctuation and regex.match(r"\p{P}", text[start:end]))
            ]
            if not spans:
                raise DataError(f"Text {number} {'has only protected words' if words else 'is empty'}. Leave it out.")
            filler = self._blank(adapter or self.adapter, text, spans, form) if chosen_filler is None else chosen_filler
            passages.append(_Words(text, spans, self.rate, filler))
        return _Texts(passages, form)

    def _blank(self, adapter: Adapter, text: str, spans: list[tuple[int, int]], form: Any) -> fillers.BlankFiller:
        tokenizer = TextModel.behind(self.adapter).tokenizer
        own = [getattr(tokenizer, "unk_token", None) or "UNK", getattr(tokenizer, "mask_token", None)]
        blanks = [*filter(None, own), *(_SIGN_BLANKS if tokenizer else ()), *_PLAIN_BLANKS]
        candidates = list(map(fillers.BlankFiller, blanks))
        nothing = np.zeros((1, len(spans)), bool)
        blanked = [filler.fill(text, spans, nothing, nothing)[0] for filler in candidates]
        too_long = TextModel.behind(adapter).overlong(blanked)
        fitting = [number for number in range(len(blanked)) if number not in too_long] or [0]
        return candidates[fitting[self._first_that_changes(adapter, form([text, *(blanked[i] for i in fitting)]))]]

    def _filler(self) -> fillers.Filler | None:
        """None where each text gets the blank that suits it."""
        if self.replace == "blank":
            return None if self.placeholder is None else fillers.BlankFiller(self.placeholder)
        choice = fillers.Choice(self.candidates, self.temperature)
        if self.replace == "similar":
            return fillers.SimilarWordFiller.of(self.vectors, self.language_model, choice)
        return fillers.LanguageModelFiller(
            fillers.LanguageModel.of(self.language_model), choice, self.filling == "together"
        )


class _Words(Parts):
    def __init__(self, text: str, spans: list[tuple[int, int]], rate: float, filler: fillers.Filler) -> None:
        super().__init__(len(spans), rate, not isinstance(filler, fillers.BlankFiller))
        self.filler = filler
        self.text = text
        self.spans = spans

    def condition(self, part: Rule) -> Condition:
        start, end = self.spans[part[0][0]]
        word = self.text[start:end]
        repeated = sum(self.text[a:b] == word for a, b in self.spans) > 1
        text = f'"{word}" at {start - self.text.count(texts.MARK, 0, start)}' if repeated else f'"{word}"'
        return Condition(kind="word", text=text, value=word, start=start, end=end)

    def fields(self, rule: Rule) -> dict[str, Any]:
        return {"text": self.text, "hidden_by": getattr(self.filler, "placeholder", None)}


class _Texts:
    def __init__(self, passages: list[_Words], form: Callable[[list[str]], Any]) -> None:
        self.passages = passages
        self.form = form
        self.count = len(passages)
        self.row_size = max(len(passage.text) for passage in passages)
        self.repeats = not passages[0].random_filling

    def part(self, rows: slice) -> "_Texts":
        return _Texts(self.passages[rows], self.form)

    def neighbourhoods(self, kept: Any) -> list[_Words]:
        return self.passages

    def fingerprint(self, row: int) -> np.ndarray:
        return np.array([ord(character) for character in self.passages[row].text])

    def originals(self, rows: np.ndarray) -> Any:
        return self.form([self.passages[row].text for row in rows])

    def build(self, rows: np.ndarray, plans: np.ndarray) -> Any:
        strings: list[str] = []
        for row in dict.fromkeys(rows.tolist()):  # The samples of a row come together.
            passage = self.passages[row]
            strings += passage.filler.fill(passage.text, passage.spans, *passage.unpack(plans[rows == row]))
        return self.form(strings)
