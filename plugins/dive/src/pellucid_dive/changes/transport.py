"""The linear map that gives one set of points the covariance of another, and moves them least."""

import torch
from torch import Tensor

_TINY_VARIANCE = 1e-6  # For the targets, which may truly not vary along an axis, as grey images do not in colour.


def transport(sources: Tensor, targets: Tensor, min_variance: float) -> Tensor:
    """Points lie along the last axis. `min_variance` keeps what the sources lack from being magnified without bound."""
    source = _covariance(sources, min_variance)
    root, inverse_root = _power(source, 0.5), _power(source, -0.5)
    middle = _power(root @ _covariance(targets, _TINY_VARIANCE) @ root, 0.5)
    return (inverse_root @ middle @ inverse_root).to(sources.dtype).to(sources.device)


def _covariance(points: Tensor, min_variance: float) -> Tensor:
    """On the host, as a matrix this small is decomposed faster there."""
    points = points.flatten(0, -2)
    centred = points - points.mean(0)
    covariance = (centred.T @ centred).cpu().double() / len(points)
    return covariance + min_variance * torch.eye(len(covariance))


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp_min(_TINY_VARIANCE**2) ** exponent @ vectors.T
