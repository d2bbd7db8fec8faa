from claims import verdicts
from claims.judges import audit

SEEDS = range(9)


def test_the_verdicts_of_an_audit_are_false_no_more_often_than_stated():
    found = verdicts.run(audit.judge, SEEDS)
    for claim in (audit.LEANS, audit.NAMED, audit.SHORTCUT, audit.NOTHING, audit.SHARE):
        assert found[claim].made >= 3 and not found[claim].false, found[claim]
    assert found[audit.FLIP_RATE].made > 15 and found[audit.FLIP_RATE].share_false < 0.15
