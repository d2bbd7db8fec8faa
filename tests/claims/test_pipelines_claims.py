from claims import verdicts
from claims.judges import pipelines


def test_what_is_explained_is_what_the_pipeline_predicts():
    assert not verdicts.run(pipelines.judge, range(48))[pipelines.CLAIM].false_cases
