"""Texts and pairs of texts, with their words, and their tokens by a Hugging Face tokenizer."""

from pellucid.data.texts.words import (
    MARK,
    TOKENISING,
    as_marked,
    as_texts,
    encoded,
    form_of,
    spliced,
    stacked,
    tokenizer_words,
    word_spans,
)

__all__ = [
    "MARK",
    "TOKENISING",
    "as_marked",
    "as_texts",
    "encoded",
    "form_of",
    "spliced",
    "stacked",
    "tokenizer_words",
    "word_spans",
]
