from claims import verdicts
from claims.judges import stability

SEEDS = 1, 3, 4, 8  # A tree, two smooth classifiers and a regression, which are quick to train.


def test_stated_stability_is_how_often_answers_survive():
    (tally,) = verdicts.run(stability.judge, SEEDS).values()
    assert tally.cases == len(SEEDS) and not tally.false_cases
