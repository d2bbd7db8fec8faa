from claims import verdicts
from claims.judges import anchors

SEEDS = range(12)


def test_rules_that_hold_are_as_precise_as_they_say():
    found = verdicts.run(anchors.judge, SEEDS)
    assert not found[anchors.COUNTED].false_cases
    assert found[anchors.REACHED].share_false <= 0.05 and found[anchors.BOUNDED].share_false <= 0.05
    assert found[anchors.REACHED].made > 2 * len(SEEDS)
