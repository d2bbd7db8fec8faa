"""Each Triton kernel beside eager torch and torch.compile, then whole runs beside the twins and Captum.

Without a GPU it only rehearses, at toy sizes, and its times mean nothing.

Its targets are set for an H100.
"""

import os
from unittest import mock

import click
import torch
from captum.attr import IntegratedGradients
from torch import nn

import pellucid
from benchmarks.runner import Benchmark, Details, Target
from benchmarks.support.timing import timed
from pellucid import registry
from pellucid_dive import kernels as dive
from pellucid_ig import kernels as ig

benchmark = Benchmark(
    options=[click.Option(["--bandwidth"], default=3350.0, help="Of the card's memory, in GB/s. An H100 SXM has 3350.")]
)

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"


def seconds(function, repeats):
    """For one call: the best of three bursts, after one to warm up."""

    def burst():
        for _ in range(repeats if GPU else 1):
            function()
        if GPU:
            torch.cuda.synchronize()

    burst()
    return timed(burst, 3 if GPU else 1)[0] / (repeats if GPU else 1)


def normal(*shape, grad=False):
    return torch.randn(shape, device=DEVICE, requires_grad=grad)


def cases():
    """Each kernel, its arguments, and the bytes that it must move at the least."""
    n, c, side, batch, latent, size = (1024, 32, 64, 1024, 128, 3 * 224 * 224) if GPU else (2, 2, 4, 4, 4, 8)
    swish = [normal(n, c, side, side, grad=True), normal(n, c, grad=True), normal(n, c, grad=True)]
    yield "decoder block, both ways", dive.modulated_swish, swish, 5 * swish[0].nbytes
    mixture = [*(normal(batch, latent, grad=True) for _ in range(3)), normal(batch, batch)]
    yield (
        "total correlation, both ways",
        dive.mixture_log_densities,
        mixture,
        3 * mixture[3].nbytes + 12 * mixture[0].nbytes,
    )
    change, first, gradient = (normal(n, 4, latent) for _ in range(3))
    weights, masks = [normal(n, 4).abs() / 100 for _ in range(4)], torch.ones(4, latent, device=DEVICE)
    yield (
        "latent step",
        dive.latent_step,
        [change, first, weights[0], gradient, masks, *weights[1:], masks[0, 0]],
        5 * change.nbytes,
    )
    rows, gradients = torch.arange(4, device=DEVICE), normal(4 * 64, size)
    yield "path points", ig.path_points, [normal(4, size), normal(4, size), rows, normal(64)], gradients.nbytes
    sums = normal(4, 8, size)
    yield "accumulation", ig.accumulate, [sums, rows, normal(8, 64), gradients], gradients.nbytes + 2 * sums.nbytes


def both_ways(function, arguments):
    leaves, results = [tensor for tensor in arguments if tensor.requires_grad], function(*arguments)
    if leaves:
        results = results if isinstance(results, tuple) else (results,)
        torch.autograd.grad(results, leaves, [result.detach() for result in results])


def kernels(bandwidth):
    for name, kernel, arguments, traffic in cases():
        ways = {"kernel": kernel, "eager": kernel.twin, "compiled": torch.compile(kernel.twin, disable=not GPU)}
        times = {way: seconds(lambda f=f, a=arguments: both_ways(f, a), 50) for way, f in ways.items()}
        share = 100 * traffic / times["kernel"] / bandwidth
        yield (
            {"": name, "ran": kernel.name_for(arguments[0])}
            | {f"{k}, ms": 1e3 * t for k, t in times.items()}
            | {"bandwidth, %": share}
        )


def measured(name, function):
    if GPU:
        torch.cuda.reset_peak_memory_stats()
    return {
        "": name,
        "seconds": seconds(function, 1),
        "peak MB": torch.cuda.max_memory_allocated() / 2**20 if GPU else 0,
    }


def whole_runs():
    count, side = (1024, 32) if GPU else (2, 8)
    torch.manual_seed(0)
    layers = (
        nn.Conv2d(1, 32, 3, 2, 1),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3, 2, 1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(2 * side**2, 10),
    )
    model = nn.Sequential(*layers).to(DEVICE).eval()
    model[-1].weight.data *= 100  # So that an untrained network has firm opinions.
    adapter, images = (
        pellucid.adapt(model, returns="logits"),
        nn.functional.avg_pool2d(normal(count, 1, side, side), 5, 1, 2),
    )
    search = registry.get("dive")(adapter, epochs=5 if GPU else 1, steps=50 if GPU else 2, progress=False).fit(images)
    attribute = registry.get("integrated-gradients")(adapter, steps=50, progress=False)

    yield measured("dive", lambda: search.explain(images))
    yield measured("integrated gradients", lambda: attribute.explain(images, target=0))
    with mock.patch.dict(os.environ, PELLUCID_KERNELS="torch"):
        yield measured("integrated gradients, twins", lambda: attribute.explain(images, target=0))
        yield measured("dive, twins in a graph", lambda: search.explain(images))
        with mock.patch("pellucid_dive.search.step_loops.is_asynchronous", return_value=False):
            yield measured("dive, eager torch", lambda: search.explain(images))
    yield measured("Captum", lambda: IntegratedGradients(model).attribute(images, target=0, n_steps=50).cpu())


def card():
    return torch.cuda.get_device_name() if GPU else "no GPU: a rehearsal, whose times mean nothing"


@benchmark.part
def each_kernel(bandwidth):
    lines = list(kernels(1e9 * bandwidth))
    yield Details(f"Kernels ({card()})", lines)
    if GPU:
        yield Target("the decoder block's share of the bandwidth, %", lines[0]["bandwidth, %"], least=70)


@benchmark.part
def methods():
    runs = {line[""]: line for line in whole_runs()}
    yield Details(f"Whole runs ({card()})", list(runs.values()))
    if GPU:
        lead = runs["dive, eager torch"]["seconds"] / runs["dive"]["seconds"]
        yield Target("DiVE's search, times as fast as eager torch", lead, least=3)
        for figure, most in (("seconds", 1), ("peak MB", 0.5)):
            share = runs["integrated gradients"][figure] / runs["Captum"][figure]
            yield Target(f"integrated gradients' {figure}, as a share of Captum's", share, most=most)
