"""The attributes that a user asks about: functions of images, or phrases."""

import os
from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

import pellucid
from pellucid import OptionError, PellucidError
from pellucid.toolkit import describe_error
from pellucid_dive.phrases import Phrases
from pellucid_dive.space import Pixels


@attrs.frozen(eq=False)
class Attributes:
    functions: dict[Any, Any]
    phrase_names: list[Any]
    phrases: Phrases | None

    @classmethod
    def of(cls, given: Any, phrase_model: str | os.PathLike[str], pixels: Pixels) -> Self:
        """From a dict of functions and phrases, a list of phrases, one phrase, or None."""
        if isinstance(given, str):
            given = [given]
        if isinstance(given, list | tuple) and all(isinstance(phrase, str) for phrase in given):
            given = {phrase: phrase for phrase in given}
        if not isinstance(given, Mapping | None):
            raise OptionError(
                "attributes must be a dict of functions or phrases, or a list of phrases, not this "
                f"{type(given).__name__}. The audit needs no labels."
            )
        given = given or {}
        texts = {name: value for name, value in given.items() if isinstance(value, str)}
        if not all(text.strip() for text in texts.values()):
            raise OptionError("A phrase among the attributes is empty.")
        functions = {name: value for name, value in given.items() if name not in texts}
        return cls(functions, list(texts), Phrases.of(list(texts.values()), phrase_model, pixels) if texts else None)

    def __bool__(self) -> bool:
        return bool(self.functions or self.phrase_names)

    def scores(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """Each attribute's score for each image. A function with several outputs counts as several attributes."""
        found: dict[str, np.ndarray] = {}
        for name, function in self.functions.items():
            try:
                columns = pellucid.adapt(function).outputs(images).T
            except PellucidError as error:
                raise OptionError(
                    f"The attribute {name!r} failed. It must be a phrase, a model, or a function that takes a NumPy "
                    f"array of images and gives a number for each. {describe_error(error.__cause__ or error)}"
                ) from error
            names = [str(name)] if len(columns) == 1 else [f"{name}[{i}]" for i in range(len(columns))]
            found |= dict(zip(names, columns, strict=True))
        if self.phrases:
            found |= dict(zip(map(str, self.phrase_names), self.phrases(images).T, strict=True))
        return found
