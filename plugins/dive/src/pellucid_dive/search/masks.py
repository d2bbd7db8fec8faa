"""The Fisher matrix of the latent space (Eq. 5), and the masks that keep explanations apart (Eq. 6)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pellucid.data import batches
from pellucid.toolkit import quietly

_MIN_VARIANCE = 0.01  # Of a dimension's posterior means, as a share of its whole variance; below, it has collapsed.
_MAX_CLASSES = 10


def active_dimensions(mean: Tensor, log_variance: Tensor) -> np.ndarray:
    """The dimensions that say something of the image. A collapsed one has the prior as every image's posterior."""
    signal = mean.var(dim=0, correction=0)
    active = np.flatnonzero((signal > _MIN_VARIANCE * (signal + log_variance.exp().mean(dim=0))).cpu())
    return active if len(active) else np.arange(mean.shape[1])


def fisher_matrix(log_probabilities: Callable[[Tensor], Tensor], codes: Tensor, room: int, seed: int) -> np.ndarray:
    """The mean over `codes` of the expected outer product of the gradient of the log-probability.

    The expectation runs over all classes, or over ten drawn by their probability where there are more.
    """
    chances = torch.rand(len(codes), _MAX_CLASSES, generator=torch.Generator().manual_seed(seed)).to(codes)

    @torch.enable_grad()
    def summed(part: slice) -> Tensor:
        z = codes[part].clone().requires_grad_()
        logs = log_probabilities(z)
        weights = logs.detach().exp()
        if logs.shape[1] > _MAX_CLASSES:
            logs = logs.gather(1, torch.searchsorted(weights.cumsum(1), chances[part]).clamp(max=logs.shape[1] - 1))
            weights = torch.full_like(logs, 1 / _MAX_CLASSES)
        total = z.new_zeros(z.shape[1], z.shape[1])
        for column in range(logs.shape[1]):
            (gradient,) = torch.autograd.grad(logs[:, column].sum(), z, retain_graph=True)
            total += (gradient * weights[:, column, None]).T @ gradient
        return total

    return batches.as_array(sum(batches.Batcher(room).each(len(codes), summed)) / len(codes))


def frozen_chunks(order: np.ndarray, count: int, size: int) -> np.ndarray:
    """Explanation i moves the dimensions in `order`, except for chunk i of them."""
    masks = np.zeros((count, size), np.float32)
    masks[:, order] = 1
    for mask, chunk in zip(masks, np.array_split(order, max(count, 2)), strict=False):
        mask[chunk] = len(chunk) == len(order)
    return masks


def spectral_clusters(fisher: np.ndarray, active: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Explanation i moves only cluster i of the active dimensions. The most influential cluster comes first."""
    from sklearn.cluster import spectral_clustering

    affinity = np.abs(fisher[np.ix_(active, active)]).astype(float)
    clusters = np.arange(len(active))
    if count < len(active):
        affinity = affinity / (affinity.max() or 1) + 1e-9
        with quietly():
            clusters = spectral_clustering(affinity, n_clusters=count, assign_labels="cluster_qr", random_state=seed)
    ranked = sorted(np.unique(clusters), key=lambda cluster: -affinity.diagonal()[clusters == cluster].sum())
    masks = np.zeros((count, len(fisher)), np.float32)
    for number, mask in enumerate(masks):
        mask[active[clusters == ranked[number % len(ranked)]]] = 1
    return masks
