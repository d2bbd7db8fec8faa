import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

from pellucid_dive import kernels
from pellucid_dive.generator import objective
from pellucid_dive.generator.design import NetworkDesign
from pellucid_dive.generator.networks import Autoencoder, UpConvolution
from pellucid_dive.search import masks, walk


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_the_decomposition_of_gaussians_whose_parts_are_known(correlation):
    # Means from N(0, S) and posteriors of variance v make the mixture N(0, S + vI).
    spread, variance = torch.tensor([[1, correlation], [correlation, 1]], dtype=torch.float64), 0.25
    mean = normal(1500, 2) @ torch.linalg.cholesky(spread).T
    z = mean + variance**0.5 * normal(1500, 2, seed=1)
    parts = objective.decompose(z, mean, torch.full_like(mean, np.log(variance)), population=100_000)
    total = spread + variance * torch.eye(2)
    expected = [
        (total.logdet() - 2 * np.log(variance)) / 2,
        (total.diag().log().sum() - total.logdet()) / 2,
        0.25 - np.log(1.25),
    ]
    assert_allclose(parts, expected, atol=0.06)


@given(batch=st.integers(2, 20), extra=st.integers(0, 1000))
def test_stratified_weights_add_up_to_one(batch, extra):
    weights = objective.stratified_log_weights(batch, batch + extra, torch.device("cpu")).exp()
    assert_allclose(weights.sum(1), 1, rtol=1e-5)
    assert_allclose(weights.diag(), 1 / (batch + extra), rtol=1e-5)


def test_beta_weighs_the_total_correlation_alone():
    mean, log_variance = normal(50, 3), normal(50, 3, seed=1)
    z = mean + normal(50, 3, seed=2) * (log_variance / 2).exp()
    plain, weighted = (objective.penalty(z, mean, log_variance, 500, beta) for beta in (1, 4))
    posterior, prior = torch.distributions.Normal(mean, (log_variance / 2).exp()), torch.distributions.Normal(0, 1)
    assert_allclose(plain, torch.distributions.kl_divergence(posterior, prior).sum(1).mean())
    assert_allclose(weighted - plain, 3 * objective.decompose(z, mean, log_variance, 500).total_correlation)


def test_annealing_runs_in_four_cycles():
    assert [objective.annealing(step, 16) for step in range(16)] == [0, 0.5, 1, 1] * 4


def test_the_folded_convolution_equals_enlarging_and_convolving():
    layer, x = UpConvolution(2, 3, (7, 10)).double(), normal(2, 2, 4, 5)
    expected = functional.conv2d(functional.interpolate(x, scale_factor=2), layer.weight, layer.bias, padding=1)
    assert_allclose(layer(x).detach(), expected[:, :, :7].detach(), atol=1e-12)


@given(height=st.integers(8, 256), width=st.integers(8, 256), architecture=st.sampled_from(["residual", "plain"]))
def test_any_size_decodes_to_itself(height, width, architecture):
    network = Autoencoder(NetworkDesign(3, height, width, 4, 1, architecture))
    assert network.decode(network.encode(torch.zeros(1, 3, height, width))[0]).shape == (1, 3, height, width)


def test_modulation_is_instance_norm_film_and_swish():
    x, scale, shift = normal(2, 3, 4, 5), normal(2, 3, seed=1), normal(2, 3, seed=2)
    expected = functional.silu(functional.instance_norm(x) * scale[..., None, None] + shift[..., None, None])
    assert_allclose(kernels.modulated_swish(x, scale, shift), expected, atol=1e-9)


@pytest.mark.parametrize("count", [1, 3])
def test_the_latent_step_descends_equations_3_and_4(count):
    change, gradient = normal(2, count, 5).requires_grad_(), normal(2, count, 5, seed=1)
    movable, ones = (normal(count, 5, seed=2) > -0.5).double(), torch.ones(2, count, dtype=torch.float64)
    loss = (change * gradient).sum() + 0.3 * change.abs().sum()
    for moves in change if count > 1 else []:
        pairs = [torch.cosine_similarity(moves[i], moves[j], 0) for i in range(count) for j in range(count) if i != j]
        loss = loss + 0.7 * torch.stack(pairs).norm()
    slope = torch.autograd.grad(loss, change)[0] * movable
    motion = change.detach().clone(), torch.zeros_like(gradient), 0 * ones
    kernels.latent_step(*motion, gradient, movable, 0.1 * ones, 0.3 * ones, 0.7 * ones, ones[0, 0])
    size = (slope.square().sum(2, keepdim=True) / movable.sum(1, keepdim=True)).sqrt()
    assert_allclose(motion[0], change.detach() - 0.1 * slope / size, atol=1e-7)


def test_the_latent_step_is_finite_at_zero():
    motion, ones = (torch.zeros(1, 2, 3), torch.zeros(1, 2, 3), torch.zeros(1, 2)), torch.ones(1, 2)
    kernels.latent_step(*motion, torch.zeros(1, 2, 3), torch.ones(2, 3), ones, ones, ones, ones[0, 0])
    assert_array_equal(motion[0], 0)


@pytest.mark.parametrize(("classes", "tolerance"), [(2, 1e-5), (4, 1e-5), (30, 0.06)])
def test_the_fisher_matrix_of_a_linear_softmax(classes, tolerance):
    weights, codes = normal(3, classes).float(), normal(400, 3, seed=1).float()
    p = (codes @ weights).softmax(1)
    expected = weights @ (p.diag_embed() - p[:, :, None] * p[:, None]).mean(0) @ weights.T
    assert_allclose(
        masks.fisher_matrix(lambda z: (z @ weights).log_softmax(1), codes, 150, 0), expected, atol=tolerance
    )


def test_each_explanation_freezes_its_own_chunk():
    assert masks.frozen_chunks(np.array([4, 0, 2, 1]), 2, 5).tolist() == [[0, 1, 1, 0, 0], [1, 0, 0, 0, 1]]
    assert masks.frozen_chunks(np.array([4, 0, 2, 1]), 1, 5).tolist() == [[0, 1, 1, 0, 0]]


def test_spectral_masks_find_blocks_of_either_sign_and_leave_collapsed_dimensions_out():
    a, b = np.array([1, -1, 0, 0, 1, 0]), np.array([0, 0, 2, -2, 0, 0])
    mean = normal(200, 6) * torch.tensor([1, 1, 1, 1, 1, 0.01])
    active = masks.active_dimensions(mean, torch.zeros(200, 6))
    assert_array_equal(masks.spectral_clusters(np.outer(a, a) + np.outer(b, b), active, 2, 0), [b != 0, a != 0])


def test_the_spline_passes_over_steps_that_lost_ground():
    changes, odds = np.array([[0.0], [1], [9], [2], [3]]), np.array([0, 1, 0.5, 2, 3])
    curve, reached = walk.spline(changes, odds)
    assert reached.tolist() == [0, 1, 2, 3]
    assert_allclose(curve(np.array([0, 1.5, 3]))[:, 0], [0, 1.5, 3], atol=1e-9)
