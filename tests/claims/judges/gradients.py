"""Where integrated gradients say `converged`, the values add up, and are those of the exact integral.

The oracle is a closed form, or the midpoint rule on 2**14 points in double precision.
"""

import copy

import numpy as np
import torch
from torch import nn

import pellucid
from claims.verdicts import Verdict

ADDS_UP = "converged gradients add up"
WITHIN_TEN = "converged gradients are within ten tolerances"
WITHIN_ONE = "converged gradients are within one tolerance"  # This is measured, and not promised.
_POINTS = 2**14
_ROWS = 4


class Sine(nn.Module):
    def forward(self, x):
        return x.sin()


class Gated(nn.Module):
    def forward(self, x):
        return x * x.roll(1, dims=1).sigmoid()


class Largest(nn.Module):
    def forward(self, x):
        return torch.maximum(x, x.roll(1, dims=1))


class Cliffs(nn.Module):
    """A gentle slope, and in two columns steep steps that cancel. Each column has a term of its own."""

    def __init__(self, heights, edges, steepness):
        super().__init__()
        self.heights, self.edges, self.steepness = torch.tensor(heights), torch.tensor(edges), steepness

    def terms(self, x):
        return x / x.shape[1] + self.heights * (self.steepness * (x - self.edges)).sigmoid()

    def forward(self, x):
        return self.terms(x).sum(dim=1, keepdim=True)


def cliffs_case(rng):
    """Like `network_case`. The steps lie in neighbouring columns, or one above the other in an image."""
    stride = int(rng.choice([1, 2, 28, 32, 64, 128]))
    heights = np.zeros(3 * stride)
    heights[rng.integers(stride) + stride * rng.choice(3, 2, replace=False)] = 1, -1
    network = Cliffs(heights, rng.uniform(0.1, 0.9, len(heights)), 10 ** rng.uniform(1, 5))
    X = rng.uniform(1, 2, (_ROWS, len(heights)))
    baseline = np.zeros(len(heights))
    truth = network.terms(torch.tensor(X)) - network.terms(torch.tensor(baseline[None]))
    return network, X, baseline, truth.numpy()


def network_case(rng):
    """A network, its rows, a baseline, and the true values."""
    width = int(rng.choice([2, 5, 20]))
    hidden = int(rng.choice([2, 8, 24]))
    kind = rng.choice([nn.ReLU, nn.Tanh, nn.GELU, nn.Sigmoid, nn.Hardtanh, Sine, Gated, Largest])
    layers = []
    for size in [width, *[hidden] * rng.integers(3)]:
        layers += [nn.Linear(size, hidden), kind()]
    network = nn.Sequential(*layers, nn.Linear(hidden, 1)).requires_grad_(False)
    steepness = rng.choice([1, 2, 5])
    for parameter in network.parameters():
        parameter.copy_(torch.tensor(rng.normal(0, steepness / parameter.shape[-1] ** 0.5, parameter.shape)))
    X = (rng.choice([1, 3, 10]) * rng.normal(size=(_ROWS, width))).astype(np.float32)
    baseline = (rng.choice([0, 1, 3]) * rng.normal(size=width)).astype(np.float32)
    return network, X, baseline, np.array([exact(network, x, baseline) for x in X])


def exact(network, x, baseline):
    start = torch.tensor(baseline).double()
    shift = torch.tensor(x).double() - start
    points = (start + (torch.arange(_POINTS)[:, None] + 0.5) / _POINTS * shift).requires_grad_()
    (gradients,) = torch.autograd.grad(copy.deepcopy(network).double()(points).sum(), points)
    return (gradients.mean(dim=0) * shift).numpy()


def judge(seed):
    rng = np.random.default_rng(seed)
    draw = network_case if seed % 4 else cliffs_case
    with torch.random.fork_rng():
        network, X, baseline, truth = draw(rng)
    options = [{}, {}, {"tolerance": 0.05}, {"rule": "trapezoid"}, {"steps": 50}][rng.integers(5)]
    explainer = pellucid.registry.get("integrated-gradients")(network, progress=False, **options)
    result = explainer.explain(X, baseline)
    values = result.values[..., 0]
    ends = network(torch.tensor(np.vstack([X, baseline])))[:, 0].double().numpy()
    change = ends[:-1] - ends[-1]
    size = np.abs(truth).sum(axis=1)
    rounding = 1e-6 * (size + np.abs(ends).max())
    adds_up = np.abs(values.sum(axis=1) - change) <= explainer.tolerance * np.abs(change) + rounding
    errors = np.abs(values - truth).sum(axis=1) / (explainer.tolerance * size + rounding)
    claims = {ADDS_UP: adds_up, WITHIN_TEN: errors <= 10, WITHIN_ONE: errors <= 1}
    case = f"{seed} {draw.__name__} {options}"
    return [Verdict.of(claim, case, holds[result.converged]) for claim, holds in claims.items()]
