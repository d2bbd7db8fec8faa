"""The attributes that a user asks about: functions of images, or phrases."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

import pellucid
from pellucid import OptionError, PellucidError
from pellucid.toolkit import describe_error
from pellucid_dive.images.phrase_scores import Phrases
from pellucid_dive.images.pixels import Pixels


class Attribute(NamedTuple):
    name: str
    score: Callable[[np.ndarray], np.ndarray]
    is_costly: bool  # Whether it is a phrase, whose model is far larger than most classifiers.


@attrs.frozen(eq=False)
class Attributes:
    functions: dict[Any, Any]
    phrase_names: list[Any]
    phrases: Phrases | None

    @classmethod
    def of(cls, attributes: Any, phrase_model: str | os.PathLike[str], pixels: Pixels) -> Self:
        """From a dict of functions and phrases, a list of phrases, one phrase, or None."""
        if isinstance(attributes, str):
            attributes = [attributes]
        if isinstance(attributes, list | tuple) and all(isinstance(phrase, str) for phrase in attributes):
            attributes = {phrase: phrase for phrase in attributes}
        if not isinstance(attributes, Mapping | None):
            raise OptionError(
                "attributes must be a dict of functions or phrases, or a list of phrases, not this "
                f"{type(attributes).__name__}. The audit needs no labels."
            )
        attributes = attributes or {}
        texts = {name: value for name, value in attributes.items() if isinstance(value, str)}
        if not all(text.strip() for text in texts.values()):
            raise OptionError("A phrase among the attributes is empty.")
        functions = {name: value for name, value in attributes.items() if name not in texts}
        return cls(functions, list(texts), Phrases.of(list(texts.values()), phrase_model, pixels) if texts else None)

    def __bool__(self) -> bool:
        return bool(self.functions or self.phrase_names)

    def each(self, example: np.ndarray) -> list[Attribute]:
        """Those of `scores` one by one, so that scoring one does not run the others. `example` is a batch."""
        parts = [attrs.evolve(self, functions={name: one}, phrases=None) for name, one in self.functions.items()]
        parts += [attrs.evolve(self, functions={})] if self.phrases else []
        return [
            Attribute(name, functools.partial(part._score, name), is_costly=not part.functions)
            for part in parts
            for name in part.scores(example)
        ]

    def _score(self, name: str, images: np.ndarray) -> np.ndarray:
        return self.scores(images)[name].astype(float)

    def scores(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """Each attribute's score for each image. A function with several outputs counts as several attributes."""
        scores: dict[str, np.ndarray] = {}
        for name, function in self.functions.items():
            try:
                columns = pellucid.adapt(function).outputs(images).T
            except PellucidError as error:
                raise OptionError(
                    f"The attribute {name!r} failed. It must be a phrase, a model, or a function that takes a NumPy "
                    f"array of images and gives a number for each. {describe_error(error.__cause__ or error)}"
                ) from error
            names = [str(name)] if len(columns) == 1 else [f"{name}[{i}]" for i in range(len(columns))]
            scores |= dict(zip(names, columns, strict=True))
        if self.phrases:
            scores |= dict(zip(map(str, self.phrase_names), self.phrases(images).T, strict=True))
        return scores
