"""The Fisher matrix of the latent space (Eq. 5), and the masks that keep explanations apart (Eq. 6)."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pellucid.data import batches

_LEAST_VARIANCE = 0.01  # Of a dimension's posterior means, as a share of its whole variance; below, it has collapsed.
_MOST_CLASSES = 10


def active_dimensions(mean: Tensor, log_variance: Tensor) -> np.ndarray:
    """The dimensions that say something of the image. A collapsed one has the prior as every image's posterior."""
    signal = mean.var(dim=0, correction=0)
    active = np.flatnonzero((signal > _LEAST_VARIANCE * (signal + log_variance.exp().mean(dim=0))).cpu())
    return active if len(active) else np.arange(mean.shape[1])


def fisher_matrix(log_probabilities: Callable[[Tensor], Tensor], codes: Tensor, room: int, seed: int) -> np.ndarray:
    """The mean over `codes` of the expected outer product of the gradient of the log-probability.

    The expectation runs over all classes, or over ten drawn by their probability where there are more.
    """
    total = torch.zeros(codes.shape[1], codes.shape[1], device=codes.device)
    random = torch.Generator().manual_seed(seed)
    for part in batches.slices(len(codes), room):
        with torch.enable_grad():
            z = codes[part].clone().requires_grad_()
            logs = log_probabilities(z)
            weights = logs.detach().exp()
            if logs.shape[1] > _MOST_CLASSES:
                drawn = torch.multinomial(weights.cpu(), _MOST_CLASSES, replacement=True, generator=random)
                logs = logs.gather(1, drawn.to(logs.device))
                weights = torch.full_like(logs, 1 / _MOST_CLASSES)
            for column in range(logs.shape[1]):
                (gradient,) = torch.autograd.grad(logs[:, column].sum(), z, retain_graph=True)
                total += (gradient * weights[:, column, None]).T @ gradient
    return (total / len(codes)).cpu().numpy()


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
        with warnings.catch_warnings(action="ignore"):
            clusters = spectral_clustering(affinity, n_clusters=count, assign_labels="cluster_qr", random_state=seed)
    ranked = sorted(np.unique(clusters), key=lambda cluster: -affinity.diagonal()[clusters == cluster].sum())
    masks = np.zeros((count, len(fisher)), np.float32)
    for number, mask in enumerate(masks):
        mask[active[clusters == ranked[number % len(ranked)]]] = 1
    return masks
