"""Runs in a process of its own, because Triton chooses between its interpreter and its compiler once, on import.

test_kernels.py starts it: on the GPU if there is one, and otherwise under the interpreter.
"""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import pellucid
from pellucid import registry
from pellucid.toolkit.kernels import effects
from pellucid_dive import kernels as dive
from pellucid_ig import kernels as ig

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCES = {torch.float32: 2e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}


def maker(dtype, strided):
    random = torch.Generator().manual_seed(1)

    def make(*shape, dtype=dtype, change=lambda values: values):
        values = change(torch.randn(*shape, 1 + strided, generator=random))
        return values.to(DEVICE, dtype)[..., 0]

    return make


def swish(make, shape):
    return [make(*size).requires_grad_() for size in (shape, shape[:2], shape[:2])]


def mixture(make, shape):
    return [*(make(*shape).requires_grad_() for _ in range(3)), make(shape[0], shape[0])]


def step(make, shape):
    def weights():
        return make(*shape[:2], change=torch.abs)

    masks = make(*shape[1:], change=lambda values: values > -1)
    number = make(1, change=lambda values: 0 * values + 3)[0]
    return [make(*shape), make(*shape), weights(), make(*shape), masks, weights(), weights(), weights(), number]


def points(make, shape):
    return [make(4, shape[1]), make(4, shape[1]), torch.tensor([3, 0, 1, 0], device=DEVICE)[::2], make(shape[0])]


def accumulate(make, shape):
    levels, nodes, size = shape
    sums, weights = make(4, levels, size, dtype=torch.float32), make(levels, nodes, dtype=torch.float32)
    return [sums, torch.tensor([3, 0], device=DEVICE), weights, make(2 * nodes, size)]


CASES = [
    (dive.modulated_swish, swish, [(3, 5, 7, 9), (1, 2, 1, 3), (2, 3, 47, 45)]),
    (dive.mixture_log_densities, mixture, [(2, 1), (7, 5), (35, 130)]),
    (dive.latent_step, step, [(2, 1, 5), (3, 3, 33), (1, 9, 70)]),
    (ig.path_points, points, [(1, 1), (67, 11), (5, 1031)]),
    (ig.accumulate, accumulate, [(1, 1, 1), (3, 67, 11), (8, 5, 300)]),
]


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("kernel", "arguments", "shape"),
    [pytest.param(k, a, shape, id=f"{a.__name__}{shape}") for k, a, shapes in CASES for shape in shapes],
)
def test_values_and_gradients_match_the_twin(kernel, arguments, shape, dtype, strided):
    given = arguments(maker(dtype, strided), shape)
    assert kernel.name_for(given[0]) == "triton"
    exact = [t.detach().double().requires_grad_(t.requires_grad) if t.is_floating_point() else t for t in given]
    for found, wanted in zip(effects(kernel, given), effects(kernel.twin, exact), strict=True):
        tolerance = TOLERANCES[torch.float32 if kernel is ig.accumulate else dtype]
        torch.testing.assert_close(found.double(), wanted.double(), rtol=0, atol=tolerance * max(1, wanted.abs().max()))


@pytest.mark.parametrize("name", ["dive", "integrated-gradients"])
def test_a_whole_explanation_matches_that_of_the_twins(name, monkeypatch):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.Tanh(), nn.Linear(8, 2)).to(DEVICE)
    model[3].weight.data *= 10
    images = np.random.default_rng(0).normal(size=(4, 8, 8)).astype(np.float32)

    def explain():
        options = {"epochs": 2, "filters": 2, "latent": 4, "count": 2, "step_size": 1.0} if name == "dive" else {}
        result = registry.get(name)(pellucid.adapt(model, returns="logits"), **options).fit(images).explain(images[:2])
        numbers = np.concatenate([row.instances for row in result]) if name == "dive" else result.values
        return result.info["kernels"], numbers

    fused = explain()
    monkeypatch.setenv("PELLUCID_KERNELS", "torch")
    plain = explain()
    assert (fused[0], plain[0]) == ("triton", "torch") and len(plain[1]) >= 2
    assert_allclose(fused[1], plain[1], atol=0.02 if name == "dive" else 1e-4)
