"""Default options on a model that can be asked only some hundreds of times."""

import attrs
import numpy as np
import pytest

import pellucid
from support.helpers import method


@attrs.frozen(eq=False, repr=False)
class Large(pellucid.Adapter):
    def call(self, batch):
        return self.model(batch)

    def multiplications(self, example):
        return 1e9


def voting(weights, bias):
    def classify(strings):
        return [sum(weights.get(word, 0) for word in text.split()) + bias > 0 for text in strings]

    return Large(classify, returns="labels")


def test_rules_that_hold_are_precise_when_measured_again_and_keep_to_the_budget():
    rng = np.random.default_rng(0)
    precisions = []
    for seed in range(30):
        weights = {f"w{number}": weight for number, weight in enumerate(rng.laplace(size=20) ** 3)}
        model = voting(weights, -np.sign(sum(weights.values())))
        explainer = method("anchor-text", model, seed=seed)
        result = explainer.explain([" ".join(weights)])
        assert result.info.rows < 500
        if result[0].holds:
            precisions.append(
                np.mean(model.labels(explainer.perturb([result[0].text], result[0])) == result[0].prediction)
            )
    assert len(precisions) >= 24
    assert np.mean(np.array(precisions) >= 0.95) >= 0.95


def test_a_planted_word_is_the_rule_even_in_a_long_text():
    (anchor,) = method("anchor-text", voting({"zebra": 2}, -1)).explain(["plain " * 150 + "zebra" + " plain" * 80])
    assert anchor.holds
    assert [condition.value for condition in anchor.conditions] == ["zebra"]


@pytest.mark.parametrize("kind", [Large, lambda function, returns: pellucid.adapt(function, returns=returns)])
def test_a_blank_that_brings_the_prediction_itself_is_not_used(kind):
    model = kind(lambda strings: ["dull" in text or "UNK" in text for text in strings], returns="labels")
    (anchor,) = method("anchor-text", model).explain(["a long and dull film about very little indeed"])
    assert [condition.value for condition in anchor.conditions] == ["dull"]
    assert anchor.hidden_by != "UNK"


def test_an_empty_rule_says_why():
    (anchor,) = method("anchor-text", voting({}, 1)).explain(["a film"])
    assert not anchor.conditions
    assert "of what is hidden too" in str(anchor)
