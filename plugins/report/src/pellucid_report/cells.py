"""Gives each column the type that the model was trained on. A cell that does not fit is an error, never a guess."""

import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pellucid import DataError
from pellucid.adapters.base import Vocabulary
from pellucid.errors import listing

_GAPS = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>"}
_TRUTHS = {"true": True, "false": False}
_SPACES = " \u00a0\u202f'\u2019"
_CODE = r"0\d+"


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+)"
    return rf"[-+\u2212]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


_NUMBERS = {".": re.compile(_pattern(".", ","), re.ASCII), ",": re.compile(_pattern(",", "."), re.ASCII)}


def typed(
    columns: Mapping[Any, pd.Series],
    known: Mapping[Any, Vocabulary],
    stated: Mapping[Any, str],
    decimal: str | None,
    from_text: bool,
    label: Any,
) -> dict[Any, pd.Series]:
    """`stated` has the user's word on some columns' kinds. `from_text` says that text may stand for numbers."""
    # Each distinct cell is looked at once.
    coded = {name: pd.factorize(own) for name, own in columns.items() if from_text or name in known or name in stated}
    values = {name: list(levels) for name, (_, levels) in coded.items()}
    kinds = {name: stated.get(name) or _kind(own, known.get(name)) for name, own in values.items()}
    decimal = decimal or _decimal({name: values[name] for name, kind in kinds.items() if kind == "number"})
    readers: dict[str, Callable[[Any], Any]] = {"number": _Numbers(decimal), "truth": _truth, "date": _date}
    result = dict(columns)
    for name, (codes, _) in coded.items():
        vocabulary, new = known.get(name), []
        read = readers.get(kinds[name]) or _Texts(vocabulary, lenient=name == label)
        for code, value in enumerate(values[name]):
            try:
                new.append(read(value))
            except ValueError as error:
                advice = error.args[0] if name != label or not vocabulary else _classes(vocabulary)
                raise DataError(
                    f"Row {np.argmax(codes == code)} of the column {name!r} holds {value!r}, {advice}"
                ) from error
        new += [read("")] if (codes < 0).any() else []
        if vocabulary and kinds[name] == "number":  # An encoder of float32 knows 0.1 as 0.10000000149.
            levels = {
                float(str(np.float32(own))): own
                for own in vocabulary.levels or ()
                if isinstance(own, float) and own == float(np.float32(own))
            }
            new = [levels.get(own, own) if own % 1 else own for own in new]
        series = pd.Series(new).take(codes)
        if kinds[name] == "truth" and not vocabulary and series.hasnans:
            series = series.astype(float)
        if vocabulary and vocabulary.needs_dtype:
            categories = list(vocabulary.levels or sorted(set(series.dropna())))
            if unseen := sorted(set(series.dropna()) - set(categories), key=str):
                raise DataError(f"The column {name!r} holds {listing(unseen)}, which the model was not trained on.")
            series = pd.Series(pd.Categorical(series, categories))
        result[name] = series.reset_index(drop=True)
    return result


def _classes(vocabulary: Vocabulary) -> str:
    return f"but the model's classes are {listing(vocabulary.levels or ())}. Name them, in order, with --classes."


def _kind(values: list[Any], vocabulary: Vocabulary | None) -> str:
    if vocabulary is not None:
        levels = [level for level in vocabulary.levels or [""] if not pd.isna(level)]
        if all(isinstance(level, bool | np.bool_) for level in levels):
            return "truth"
        return "number" if all(isinstance(level, Real) for level in levels) else "text"
    texts = [own.strip() for own in values if isinstance(own, str) and own.strip() not in _GAPS]
    others = [own for own in values if not isinstance(own, str)]
    if others and not any(isinstance(own, Real) for own in others):
        return "date"
    if (
        (texts or others)
        and all(own.lower() in _TRUTHS for own in texts)
        and all(isinstance(own, bool) for own in others)
    ):
        return "truth"
    if any(re.fullmatch(_CODE, own) for own in texts):
        return "text"
    numbers = any(pattern.fullmatch(own) for own in texts for pattern in _NUMBERS.values())
    return "number" if numbers or others or not texts else "text"


def _decimal(columns: Mapping[Any, list[Any]]) -> str:
    """The file's decimal mark, as those of its numbers show that can only be read one way."""
    sure: dict[str, str] = {}
    doubtful = None
    for name, values in columns.items():
        for own in (own.strip() for own in values if isinstance(own, str) and ("." in own or "," in own)):
            marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(own)]
            if len(marks) == 1:
                sure.setdefault(marks[0], f"{own!r} in {name!r}")
            elif marks:
                doubtful = doubtful or f"{own!r} in {name!r}"
    if len(sure) > 1:
        raise DataError(f"The file mixes decimal points and commas: {sure['.']}, and {sure[',']}. Use one of them.")
    if doubtful and not sure:
        raise DataError(f"The mark in {doubtful} may stand for decimals or for thousands. Say which with --decimal.")
    return next(iter(sure), ".")


class _Numbers:
    def __init__(self, decimal: str) -> None:
        self.pattern = _NUMBERS[decimal]
        self.plain = str.maketrans(dict.fromkeys(_SPACES + ".,") | {decimal: ".", "\u2212": "-"})

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Real):
            return value
        if (text := str(value).strip()) in _GAPS:
            return np.nan
        if not self.pattern.fullmatch(text):
            raise ValueError("which is no number. Correct it; or if the column is text, name it with --text.")
        text = text.translate(self.plain)
        return int(text) if text.lstrip("+-").isdigit() and len(text) < 19 else float(text)


def _truth(value: Any) -> Any:
    if (text := str(value).strip()) in _GAPS:
        return np.nan
    if text.lower() not in (truths := _TRUTHS | {"1": True, "0": False}):
        raise ValueError("but the model takes True or False there.")
    return truths[text.lower()]


def _date(value: Any) -> Any:
    try:
        return pd.to_datetime(value.strip() if isinstance(value, str) else value, format="ISO8601")
    except (ValueError, TypeError) as error:
        raise ValueError("which is no date of the form 2024-12-31.") from error


class _Texts:
    """Text stays as it is, unless the model knows it with other spaces at its ends."""

    def __init__(self, vocabulary: Vocabulary | None, lenient: bool) -> None:
        levels = [] if vocabulary is None or vocabulary.levels is None else vocabulary.levels
        self.gap = None if any(level is None for level in levels) else vocabulary.gap if vocabulary else np.nan
        self.lenient = lenient  # A label "1.0" can only be the class "1".
        self.levels = {str(level).strip(): level for level in levels if not pd.isna(level)}
        self.levels |= {level: level for level in levels if isinstance(level, str)}
        if any(pd.isna(level) for level in levels):  # An empty cell is then a gap rather than an empty text.
            self.levels.pop("", None)
        self.lookalikes = {_loosely(text): level for text, level in self.levels.items()}

    def __call__(self, value: Any) -> Any:
        text = str(int(value)) if isinstance(value, float) and value % 1 == 0 else str(value)
        for spelling in (text, text.strip()):
            if spelling in self.levels:
                return self.levels[spelling]
        if not text.strip() or (self.levels and text.strip() in _GAPS):
            return self.gap
        if (level := self.lookalikes.get(_loosely(text))) is not None:
            if self.lenient:
                return level
            raise ValueError(
                f"where the model knows {level!r}. A spreadsheet may have retyped it: write it as the model knows it."
            )
        return text


def _loosely(text: str) -> Any:
    """What is left of a text after a spreadsheet has taken it for a number or a truth value."""
    text = text.strip().casefold()
    return float(text) if re.fullmatch(r"[-+]?\d+(\.\d*)?", text) else text
