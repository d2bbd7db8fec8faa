from claims import verdicts
from claims.judges import proofs

SEEDS = range(30)


def test_no_proof_and_no_answer_is_false():
    found = verdicts.run(proofs.judge, SEEDS)
    assert not {claim: tally.false_cases for claim, tally in found.items() if tally.false}
    assert found["proven fewest columns"].cases > len(SEEDS) / 2
    assert found["proven impossible"].cases >= 3
