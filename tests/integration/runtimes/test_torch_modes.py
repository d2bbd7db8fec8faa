"""The caller's torch settings, and wrappers around a module, do not change an explanation."""

import functools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.utils.checkpoint import checkpoint

from pellucid import ModelError, adapt
from support.helpers import method, python
from support.network_methods import ROWS, USES, network, numbers
from support.networks import Function

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
GRADIENT_USES = ["integrated-gradients", "layer", "similarity", "counterfactual", "dive"]


@functools.cache
def plain(use):
    return numbers(use, network(use))


@pytest.mark.parametrize("use", USES)
def test_autocast(use):
    model = network(use)
    with torch.autocast("cpu"):
        found = numbers(use, model)
        assert torch.is_autocast_enabled("cpu")
    assert_allclose(found, plain(use))


def compiled_in_place(model):
    model.compile(backend="aot_eager")
    return model


@pytest.mark.parametrize("use", GRADIENT_USES)
@pytest.mark.parametrize(
    "wrap",
    [
        functools.partial(torch.compile, backend="aot_eager"),
        compiled_in_place,
        lambda model: torch.compile(model.requires_grad_(False), backend="aot_eager"),
    ],
    ids=["compiled", "compiled in place", "compiled without gradients"],
)
def test_compiled_modules(use, wrap):
    model = wrap(network(use))
    assert_allclose(numbers(use, model), plain(use), rtol=1e-3, atol=1e-4)


def test_frozen_scripts():
    def frozen(use):
        return torch.jit.freeze(torch.jit.script(network(use).eval()))

    for use in ("integrated-gradients", "kernel-shap", "counterfactual"):
        assert_allclose(numbers(use, frozen(use)), plain(use), rtol=1e-3, atol=1e-4)
    with pytest.raises(ModelError, match="TorchScript"):
        numbers("layer", torch.jit.script(network("layer")))


def test_turning_cudnn_off_leaves_its_other_flags():
    python("""
        from torch.backends import cudnn
        from pellucid.adapters.torch.modes import without_cudnn

        cudnn.benchmark, cudnn.conv.fp32_precision = True, "ieee"
        with without_cudnn():
            assert not cudnn.enabled and cudnn.benchmark
        assert cudnn.enabled
    """)


def test_batches_are_halved_when_the_host_runs_out_of_memory():
    layer = nn.Linear(4, 1).double()

    def greedy(x):
        torch.empty(2**55 if len(x) > 5 else 1)
        return layer(x)

    result = method("integrated-gradients", adapt(Function(greedy))).explain(ROWS[:8])
    assert_allclose(result.values[..., 0], ROWS[:8] * np.array(layer.weight.tolist()))


class Checkpointed(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return checkpoint(self.inner, x, use_reentrant=False) if torch.is_grad_enabled() else self.inner(x)


@pytest.mark.parametrize("use", ["integrated-gradients", "similarity", "counterfactual", "dive"])
def test_a_checkpointed_module_that_was_left_in_training_mode(use):
    model = Checkpointed(network(use))
    assert_allclose(numbers(use, model), plain(use), rtol=1e-3, atol=1e-4)
    assert model.training and not model.inner[1].running_mean.any()


@pytest.mark.parametrize("layer", [lambda: nn.Dropout(0.5), lambda: nn.BatchNorm1d(4)], ids=["dropout", "batch norm"])
@pytest.mark.parametrize(
    "record",
    [
        lambda model, x: torch.jit.trace(model, x, check_trace=False),
        lambda model, x: torch.export.export(model, (x,)).module(),
    ],
    ids=["traced", "exported"],
)
def test_a_graph_that_was_recorded_in_training_mode_is_refused(layer, record):
    model, x = nn.Sequential(layer(), nn.Linear(4, 1)), torch.ones(3, 4)
    with pytest.raises(ModelError, match="in training mode"):
        adapt(record(model, x))
    assert_allclose(adapt(record(model.eval(), x)).predict(x), model(x).detach())
    assert adapt(torch.jit.script(model.train())).predict(x).shape == (3, 1)


@pytest.mark.filterwarnings("ignore")
def test_a_quantised_module_offers_no_gradients():
    model = torch.ao.quantization.quantize_dynamic(network("ale").eval())
    assert_allclose(adapt(model).predict(ROWS), model(torch.tensor(ROWS).float()).detach())
    with pytest.raises(ModelError, match="gradient"):
        method("integrated-gradients", model)


def test_similarity_notices_a_change_that_leaves_the_weights_alone():
    model = network("ale")
    explainer = method("similarity", adapt(model, returns="logits")).fit(ROWS, np.arange(40) % 2)
    model[2] = nn.ReLU()
    with pytest.raises(ModelError, match="changed since fit"):
        explainer.explain(ROWS[:1])
