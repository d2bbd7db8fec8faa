"""The check that a model's answer for a row is a function of that row alone."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pellucid.errors import ModelError

_RETRIES = 3  # A random model may well repeat itself once.


def check_repeatable(
    answer: Callable[[np.ndarray], Any],
    first: Any,
    trials: Iterable[np.ndarray],
    differ: Callable[[Any, Any], Any],
    subject: str = "The model",
) -> None:
    """Refuse a model, or a step of one, that is random or looks at the other rows of its batch.

    Args:
        answer: From the positions of some rows to the answers for a batch of them.
        first: The answers that it gave before, for all rows.
        trials: The batches to ask about again, as positions.
        differ: Whether two arrays of answers differ by more than the method can bear.
        subject: What the error calls it.
    """
    for rows in trials:
        again = answer(rows)
        if not differ(first[rows], again):
            continue
        if any(differ(again, answer(rows)) for _ in range(_RETRIES)):
            raise random_model_error(subject)
        raise ModelError(
            f"{subject} depends on the other rows of its batch, as a rank or a mean of the batch does. A row then has "
            "no prediction of its own. Learn such statistics in training."
        )


def random_model_error(subject: str = "The model") -> ModelError:
    """For a method that has seen two answers for the same input."""
    return ModelError(
        f"{subject} is random: its answer for the same rows changed between calls, as it does with dropout or a random "
        "transformer. Make it repeatable."
    )
