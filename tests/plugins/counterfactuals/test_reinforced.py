import numpy as np
import pytest
import torch
from torch import nn

import pellucid
from support.helpers import Spy, method

DATA = np.random.default_rng(0).normal(size=(1000, 4))
ADAPTER = pellucid.adapt(lambda x: np.array(list("abc"))[x[:, :3].argmax(axis=1)], returns="labels")
IDENTITY = nn.Identity(), nn.Identity()


@pytest.fixture(scope="module")
def explainer():
    return method("counterfactual-rl", ADAPTER, patience=2).fit(DATA)


def test_training_raises_validity_and_stops_by_itself(explainer):
    history = explainer.state["history"]
    assert max(check["validity"] for check in history) > 0.85 and history[-1]["step"] < explainer.max_steps


def test_each_request_has_its_own_targets_and_constraints_and_needs_no_search(explainer):
    targets = list("abc" * 30)
    result = explainer.explain(DATA[:90], targets, frozen=[0], stability=0)
    assert result.found.mean() > 0.9 and result.info.rows < 90 * 40
    for row, target in zip(result, targets, strict=True):
        assert not row.found or (ADAPTER.labels(row.instances) == target and row.instances[0, 0] == row.original[0, 0])


def test_a_row_gets_several_different_answers(explainer):
    (row,) = explainer.explain(np.array([[0.5, 0, -1, 0]]), "b", count=2)
    assert len({frozenset(change.feature for change in answer) for answer in row.changes}) == 2


def test_interrupted_training_keeps_its_best_state():
    def interrupt(record):
        if record["step"] == 800:
            raise KeyboardInterrupt

    explainer = method("counterfactual-rl", ADAPTER, callback=interrupt, autoencoder=IDENTITY)
    with pytest.raises(KeyboardInterrupt):
        explainer.fit(DATA)
    assert explainer.explain(DATA[:50]).found.mean() > 0.9


def test_its_parts_can_be_replaced(tmp_path):
    reward = Spy(None)
    parts = {
        "autoencoder": IDENTITY,
        "reward": lambda rows, targets: reward.batches.append(rows) or ADAPTER.labels(rows) == targets,
        "actor": nn.Linear,
        "critic": lambda inputs, outputs: nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, outputs)),
        "optimiser": lambda parameters: torch.optim.RMSprop(parameters, 3e-3),
        "conditions": lambda rng: {"ranges": {3: (0, 1)}},
        "postprocess": lambda rows, originals: np.c_[rows[:, :3].round(), rows[:, 3]],
    }
    state = torch.get_rng_state()
    explainer = method("counterfactual-rl", ADAPTER, max_steps=500, **parts).fit(DATA)
    assert torch.equal(state, torch.get_rng_state()) and all(
        ((batch[:, 3] >= 0) & (batch[:, 3] <= 1)).all() for batch in reward.batches
    )
    explainer.save(tmp_path / "e")
    answers = np.vstack([row.instances for row in pellucid.load(tmp_path / "e", ADAPTER, **parts).explain(DATA[:20])])
    assert len(answers) > 15 and np.mean(answers[:, :3] % 1 == 0) > 0.8


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), ([1, 1], "one number for each")])
def test_a_reward_that_is_no_number_is_refused(value, message):
    explainer = method("counterfactual-rl", ADAPTER, autoencoder=IDENTITY, reward=lambda rows, _: [value] * len(rows))
    with pytest.raises(pellucid.OptionError, match=message):
        explainer.fit(DATA)
