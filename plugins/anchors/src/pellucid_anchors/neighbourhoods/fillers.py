"""What takes the place of the words that a sample does not keep."""

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import attrs
import numpy as np

from pellucid import DataError, ModelError, OptionError
from pellucid.data import Passage, batches, texts
from pellucid.toolkit import describe_error, require

Spans = Sequence[tuple[int, int]]

_TOKENS_AT_ONCE = 1024  # Each has a score for the whole vocabulary.
_SHARPNESS = 10  # From a cosine to a log-probability.
_CHARACTERS_PER_TOKEN = 3  # A low guess, to size batches without tokenising.
_ANY_WORDS = 1000  # Spread over the vocabulary, for a word that has no vector.
_ONE_AT_A_TIME = threading.Lock()  # A fast tokenizer keeps its padding as state.


class Filler(Protocol):
    def fill(self, text: str, spans: Spans, kept: np.ndarray, seeds: np.ndarray) -> list[str]:
        """For each row of (samples, words) `kept`, the text with the other words replaced."""


@attrs.frozen
class BlankFiller:
    placeholder: str

    def fill(self, text: str, spans: Spans, kept: np.ndarray, seeds: np.ndarray) -> list[str]:
        return Passage(text, spans, self.placeholder).showing(kept)


@attrs.frozen
class Choice:
    candidates: int
    temperature: float

    def among(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best of these log-probabilities, and their cumulative probabilities."""
        best = np.sort(np.argpartition(-scores, min(self.candidates, len(scores)) - 1)[: self.candidates])
        totals = np.exp((scores[best] - scores[best].max()) / self.temperature).cumsum()
        return best, totals / totals[-1]


@attrs.frozen(eq=False)
class LanguageModel:
    model: Any
    tokenizer: Any
    words: np.ndarray  # The vocabulary's whole words,
    tokens: np.ndarray  # and their numbers.

    @classmethod
    def of(cls, source: Any) -> "LanguageModel":
        if not hasattr(source, "tokenizer"):
            return _loaded(str(source))
        tokenizer = source.tokenizer
        if getattr(tokenizer, "mask_token", None) is None:
            raise OptionError("language_model must fill masks, as BERT and RoBERTa do. This one has no mask token.")
        tokens = np.setdiff1d(np.arange(tokenizer.vocab_size), tokenizer.all_special_ids)
        words = np.array([word.strip() for word in tokenizer.batch_decode(tokens[:, None].tolist())], object)
        # A piece of a word is another token once it stands alone.
        again = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        whole = [
            encoded == [token] and word.isalnum() for encoded, token, word in zip(again, tokens, words, strict=True)
        ]
        return cls(source.model, tokenizer, words[whole], tokens[whole])

    def scores(self, masked: list[str]) -> list[np.ndarray]:
        """For each text, the (masks, words) logits."""
        import torch

        with _ONE_AT_A_TIME:
            inputs = self.tokenizer(masked, padding=True, return_tensors="pt", verbose=False).to(self.model.device)
        if (length := inputs["input_ids"].shape[1]) > self.tokenizer.model_max_length:
            raise DataError(
                f"A text has {length} tokens, and the language model takes {self.tokenizer.model_max_length}. "
                "Shorten it, or use replace='blank'."
            )
        with torch.no_grad():
            pairs = zip(self.model(**inputs).logits, inputs["input_ids"] == self.tokenizer.mask_token_id, strict=True)
            return [batches.as_array(logits[gaps])[:, self.tokens] for logits, gaps in pairs]


@functools.lru_cache(maxsize=1)
def _loaded(name: str) -> LanguageModel:
    transformers = require("transformers", "A language model")
    try:
        return LanguageModel.of(transformers.pipeline("fill-mask", name))
    except OSError as error:
        raise ModelError(f"Cannot load the language model {name!r}. Check its name. {describe_error(error)}") from error


@attrs.frozen(eq=False)
class LanguageModelFiller:
    source: LanguageModel
    choice: Choice
    together: bool

    def fill(self, text: str, spans: Spans, kept: np.ndarray, seeds: np.ndarray) -> list[str]:
        mask = self.source.tokenizer.mask_token
        if mask in text:
            raise DataError(f"A text holds {mask}, which the language model takes for a gap. Remove it.")
        samples = [dict.fromkeys(np.flatnonzero(~sample).tolist(), mask) for sample in kept]
        rngs = [np.random.default_rng(seed) for seed in seeds]
        tokens = len(text) // _CHARACTERS_PER_TOKEN + 2
        for part in batches.slices(len(samples), max(1, _TOKENS_AT_ONCE // tokens)):
            while waiting := [i for i in range(part.start, part.stop) if mask in samples[i].values()]:
                scores = self.source.scores([texts.spliced(text, spans, samples[i]) for i in waiting])
                for i, text_scores in zip(waiting, scores, strict=True):
                    gaps = [word for word, new in samples[i].items() if new == mask]
                    for word, logits in zip(gaps if self.together else gaps[:1], text_scores, strict=self.together):
                        best, totals = self.choice.among(logits)
                        samples[i][word] = self.source.words[best[totals.searchsorted(rngs[i].random())]]
        return [texts.spliced(text, spans, sample) for sample in samples]


@attrs.frozen(eq=False)
class SimilarWordFiller:
    """A word without a vector is replaced by any word."""

    words: list[str]
    places: dict[str, int]
    vectors: np.ndarray  # Of length 1.
    choice: Choice
    neighbours: dict[str, tuple[np.ndarray, np.ndarray]] = attrs.Factory(dict)

    @classmethod
    def of(cls, vectors: Any, language_model: Any, choice: Choice) -> Self:
        if vectors is None:
            source = LanguageModel.of(language_model)
            table = batches.as_array(source.model.get_input_embeddings().weight)[source.tokens]
            words = source.words.tolist()
            table = table - table.mean(axis=0)
        elif isinstance(vectors, Mapping) and len(vectors) > 1:
            words = list(vectors)
            table = batches.as_array(list(vectors.values())).astype(np.float32)
        else:
            raise OptionError("vectors must be a mapping from two or more words to their vectors.")
        table = table / np.linalg.norm(table, axis=1, keepdims=True).clip(1e-12)
        return cls(words, {word: place for place, word in enumerate(words)}, table, choice)

    def fill(self, text: str, spans: Spans, kept: np.ndarray, seeds: np.ndarray) -> list[str]:
        neighbours = [self._near(text[start:end]) for start, end in spans]
        strings = []
        for sample, seed in zip(kept, seeds, strict=True):
            draws = np.random.default_rng(seed).random(len(spans))
            replacements = {}
            for word in np.flatnonzero(~sample).tolist():
                candidates, cumulative = neighbours[word]
                replacements[word] = self.words[candidates[cumulative.searchsorted(draws[word])]]
            strings.append(texts.spliced(text, spans, replacements))
        return strings

    def _near(self, word: str) -> tuple[np.ndarray, np.ndarray]:
        if word not in self.neighbours:
            if (place := self.places.get(word, self.places.get(word.lower()))) is None:
                some = np.unique(np.linspace(0, len(self.words) - 1, _ANY_WORDS).astype(int))
                return some, np.arange(1, len(some) + 1) / len(some)
            scores = _SHARPNESS * (self.vectors @ self.vectors[place])
            scores[place] = -np.inf
            self.neighbours[word] = self.choice.among(scores)
        return self.neighbours[word]
