from claims import verdicts
from claims.judges import gradients

SEEDS = range(80)


def test_converged_gradients_are_those_of_the_exact_integral():
    found = verdicts.run(gradients.judge, SEEDS)
    assert not found[gradients.ADDS_UP].false_cases and not found[gradients.WITHIN_TEN].false_cases
    assert found[gradients.WITHIN_ONE].share_false < 0.05
    assert found[gradients.ADDS_UP].cases > 0.7 * len(SEEDS)
