from claims import verdicts
from claims.judges import concepts

SEEDS = range(20)


def test_the_verdicts_on_concepts_are_false_no_more_often_than_stated():
    found = verdicts.run(concepts.judge, SEEDS)
    assert found[concepts.INTERVAL].made > 50 and found[concepts.INTERVAL].share_false < 0.12
    assert found[concepts.CONFIRMED].made > 50 and found[concepts.CONFIRMED].share_false < 0.05
    assert found[concepts.NOTHING].made > 10 and found[concepts.NOTHING].false <= 2
    assert found[concepts.NAMED].made > 20 and found[concepts.NAMED].share_false < 0.1
