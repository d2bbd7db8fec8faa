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
    rounds = in_step(searches)
    answers: Any = None
    while True:
        try:
            questions = rounds.send(answers)
        except StopIteration as end:
            return end.value
        answers = ask(list(questions), list(questions.values()))


def in_step(
    searches: Sequence[Generator[Question, Answer, Outcome]],
) -> Generator[dict[int, Question], Sequence[Answer], list[Outcome]]:
    """Several searches as one, which yields all their questions by number and is sent the answers in that order."""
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
        answers = dict(zip(questions, (yield questions), strict=True))
