"""Many searches that share their calls of the model."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Outcome = TypeVar("Outcome")


def together(
    searches: Sequence[Generator[Question, Answer, Outcome]],
    ask: Callable[[list[int], list[Question]], Sequence[Answer]],
) -> list[Outcome]:
    """Run generators to their ends, and return what each returns.

    Each is written for one row, and yields whenever it has a question. `ask` gets the numbers of all the searches that
    are waiting, and their questions, and answers them at once.
    """
    outcomes: dict[int, Outcome] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        questions = {}
        for number, answer in answers.items():
            try:
                questions[number] = searches[number].send(answer)
            except StopIteration as end:
                outcomes[number] = end.value
        if not questions:
            return [outcomes[number] for number in range(len(searches))]
        answers = dict(zip(questions, ask(list(questions), list(questions.values())), strict=True))
