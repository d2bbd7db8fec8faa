"""Every method gives on the pretend device what it gives on the host. `test_devices.py` runs this file."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import pellucid
from pellucid_dive import BASELINES
from support.helpers import method
from support.network_methods import IMAGES, LABELS, ROWS, USES, network, numbers
from support.networks import text_classifier
from support.pretend_device import DEVICE, Unsafe

torch.__future__.set_overwrite_module_params_on_conversion(True)


@pytest.mark.parametrize(
    "hazard",
    [
        lambda x: x.to(DEVICE, non_blocking=True),
        lambda x: x.double().to(DEVICE, torch.float32),
        lambda x: x.to(DEVICE).to("cpu", torch.float64),
        lambda x: x.to(DEVICE).double(),
        lambda x: x.to(DEVICE) + x,
        lambda x: x.to(DEVICE).numpy(),
        lambda x: x.to(DEVICE).normal_(generator=torch.Generator()),
    ],
)
def test_the_device_catches_each_hazard(hazard):
    with pytest.raises(Unsafe):
        hazard(torch.ones(3))


@pytest.mark.parametrize("use", USES)
def test_each_method(use):
    assert_allclose(numbers(use, network(use).to(DEVICE)), numbers(use, network(use)), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("baseline", BASELINES)
def test_the_papers_variants_of_dive(baseline):
    options = BASELINES[baseline] | {"epochs": 1, "steps": 2, "count": 2, "filters": 4, "perceptual": None}
    adapter = pellucid.adapt(network("dive").to(DEVICE), returns="logits")
    explainer = method("dive", adapter, **options).fit(IMAGES)
    assert len(explainer.explain(IMAGES[:2])) == 2 and np.isfinite(explainer.fisher(IMAGES[:4])).all()


def test_a_training_loss_with_class_weights():
    scores = []
    for device in (DEVICE, "cpu"):
        adapter = pellucid.adapt(network("ale").to(device), returns="logits")
        weighted = nn.CrossEntropyLoss(torch.tensor([1.0, 3.0]), reduction="sum").to(device)
        scores.append(
            method("similarity", adapter, loss=weighted, measure="dot").fit(ROWS, LABELS).scores(ROWS[:2], [1, 1])
        )
    plain = method("similarity", adapter, measure="dot").fit(ROWS, LABELS).scores(ROWS[:2], [1, 1])
    for score in scores:
        assert_allclose(score, 3 * np.where(LABELS, 3, 1) * plain, rtol=1e-3, atol=1e-3)


def test_texts():
    values = []
    for device in (DEVICE, "cpu"):
        model, tokenizer = text_classifier()
        model.set_attn_implementation("eager")
        adapter = pellucid.adapt(model.to(device), tokenizer=tokenizer, returns="logits")
        values.append(method("integrated-gradients", adapter).explain(["a good film", "bad"]).values)
        assert method("anchor-text", adapter, max_samples=200).explain(["a good film"])[0].samples
    assert_allclose(*values, atol=1e-4)
