from hypothesis import given, strategies as st

from pellucid.toolkit import in_step, together


def sum_of_squares(numbers):
    total = 0
    for number in numbers:
        total += yield number
    return total


@given(st.lists(st.lists(st.integers(-9, 9), max_size=4), max_size=4))
def test_searches_in_step_get_their_own_answers_in_as_many_rounds_as_the_longest(lists):
    rounds = []

    def ask(_, questions):
        rounds.append(questions)
        return [[number**2 for number in asked.values()] for asked in questions]

    (totals,) = together([in_step([sum_of_squares(numbers) for numbers in lists])], ask)
    assert totals == [sum(number**2 for number in numbers) for numbers in lists]
    assert len(rounds) == max(map(len, lists), default=0)
