"""Shapley values from some coalitions: the exact ones of a smooth game that passes through all that were seen.

Only the odd part of a game, half the gap between a coalition and its complement, has Shapley values. It is
interpolated by a sum of single players' terms, free of any penalty, and of interactions, which count for less the
more players they take. As the interactions' weight goes to zero this is Kernel SHAP's regression. With it, what the
sample shows of them is used rather than averaged away.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from pellucid_shap import coalitions

_STRENGTH = 3.0  # The sum of the players' weights in the kernel: about the order of interactions that it expects.
_MAX_WEIGHT = 0.6  # With few players, each would otherwise get a weight at which the kernel is nearly a spike.
_FOLD = 2048  # More pairs than this are dealt into folds, whose estimates are averaged: the work is cubic.
_JITTER = 1e-10  # Keeps the kernel positive definite.
_MAX_NODES = 12  # Of the quadrature, whose integrand is a smooth polynomial.
_FITTED_PAIRS = 512  # About as many are used to fit the weights, since each step of that is cubic too.
_FIT_STEPS = 15
_PRIOR = 0.3  # The pull of the fitted weights' logarithms towards even ones.
_ROUNDING = 3e-6  # A fitted kernel can be all but exact, and then a float32 model's rounding is the error.


class Fold(NamedTuple):
    rows: np.ndarray
    to_values: np.ndarray  # (players, rows)
    to_errors: np.ndarray  # (rows, rows): how far each pair is from what the others predict of it

    @classmethod
    def of(cls, members: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Self:
        signs = 2.0 * members[rows] - 1
        # The odd part of the product over players of 1 + tanh(weight) z z'.
        kernel = np.sinh((signs * weights) @ signs.T) / np.cosh(weights).prod()
        kernel[np.diag_indices_from(kernel)] *= 1 + _JITTER
        inverse = _inverse(linalg.cholesky(kernel, lower=True, overwrite_a=True, check_finite=False))
        solved = inverse @ signs
        to_slopes = linalg.solve(signs.T @ solved, solved.T, assume_a="pos")
        to_bumps = inverse - solved @ to_slopes
        to_values = 2 * to_slopes + _values_of_bumps(signs, np.tanh(weights)).T @ to_bumps
        return cls(rows, to_values, to_bumps / to_bumps.diagonal().clip(min=1e-12 * inverse.max())[:, None])


def _inverse(factor: np.ndarray) -> np.ndarray:
    """Of the matrix with this lower Cholesky factor."""
    lower = linalg.lapack.dpotri(factor, lower=True)[0]
    return lower + np.tril(lower, -1).T


def _values_of_bumps(signs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(pairs, players): the Shapley values of the kernel around each coalition, as an integral along the diagonal."""
    values = np.zeros_like(signs)
    nodes, node_weights = np.polynomial.legendre.leggauss(min(_MAX_NODES, (signs.shape[1] + 1) // 2))
    for node, share in zip(nodes, node_weights, strict=True):
        factors = 1 + node * weights * signs
        values += share * weights * signs / factors * factors.prod(axis=1, keepdims=True)
    return values


def _folds(design: coalitions.Design, weights: np.ndarray) -> list[Fold]:
    always = sum(design.counts[:2])
    total = len(design.members)
    count = max(1, math.ceil((total - always) / _FOLD))
    return [
        Fold.of(design.members, np.r_[:always, always + number : total : count], weights) for number in range(count)
    ]


@functools.lru_cache(maxsize=16)
def _even_folds(players: int, pairs: int, seed: int) -> list[Fold]:
    """These depend on no row, so a batch pays for them once."""
    return _folds(coalitions.design(players, pairs, seed), np.full(players, min(_MAX_WEIGHT, _STRENGTH / players)))


def _estimate(folds: list[Fold], unseen: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values, and a jackknife's variances.

    Each error is scaled by the share of its size that is unseen: once because a finite population is sampled, and
    once because unseen coalitions then have more seen neighbours than one that is left out. This is calibrated by
    measurement, not derived.
    """
    values = sum(fold.to_values @ gaps[fold.rows] for fold in folds)
    variances = sum(
        fold.to_values**2 @ ((unseen[fold.rows, None] * (fold.to_errors @ gaps[fold.rows])) ** 2) for fold in folds
    )
    return np.divide(values, len(folds)), np.divide(variances, len(folds) ** 2)


def estimate(players: int, seed: int, gaps: np.ndarray, adaptive: bool) -> tuple[np.ndarray, np.ndarray]:
    """(players, outputs) values and standard errors, from the (pairs, outputs) odd parts of the design's coalitions."""
    design = coalitions.design(players, len(gaps), seed)
    values, variances = _estimate(_even_folds(players, len(gaps), seed), design.unseen, gaps)
    if adaptive and len(gaps) >= 3 * players:
        weights = _fitted_weights(design, gaps)
        if weights is not None:
            values, variances = _estimate(_folds(design, weights), design.unseen, gaps)
            variances *= ((len(gaps) - players) / (len(gaps) - 2 * players)) ** 2  # The weights have seen every pair.
            variances += np.square(_ROUNDING * np.abs(values).max(axis=0))
    # The jitter leaves the sum off by a rounding error.
    return values + (-2 * gaps[0] - values.sum(axis=0)) / players, np.sqrt(variances)


def _fitted_weights(design: coalitions.Design, gaps: np.ndarray) -> np.ndarray | None:
    """Each player's weight in the kernel, by how much it interacts in this row: the most likely given the pairs."""
    from scipy import optimize

    always = sum(design.counts[:2])
    rows = np.r_[:always, always : len(gaps) : math.ceil(len(gaps) / _FITTED_PAIRS)]
    signs = 2.0 * design.members[rows] - 1
    players = design.members.shape[1]
    rest = gaps[rows] - signs @ np.linalg.lstsq(signs, gaps[rows])[0]
    if np.abs(rest).max() <= 1e-9 * np.abs(gaps).max():
        return None
    rest = rest / np.abs(rest).max()
    freedom = (len(rows) - players) * gaps.shape[1]
    start = np.full(players, np.log(min(_MAX_WEIGHT, _STRENGTH / players)))

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the restricted log-likelihood with a weak prior, and its gradient."""
        products = (signs * np.exp(logs)) @ signs.T
        kernel = np.sinh(products)
        kernel[np.diag_indices_from(kernel)] *= 1 + 1e-8
        factor = linalg.cholesky(kernel, lower=True, check_finite=False)
        inverse = _inverse(factor)
        solved = inverse @ signs
        inverse -= solved @ linalg.solve(signs.T @ solved, solved.T, assume_a="pos")
        bumps = inverse @ rest
        misfit = np.vdot(rest, bumps)
        outputs = rest.shape[1]
        size = 2 * np.log(factor.diagonal()).sum() + np.linalg.slogdet(signs.T @ solved)[1]
        slope = (outputs * inverse - freedom / misfit * bumps @ bumps.T) * np.cosh(products)
        gradient = np.exp(logs) * np.einsum("rp,rp->p", slope @ signs, signs)
        value = freedom * np.log(misfit) + outputs * size + _PRIOR * np.square(logs - start).sum()
        return value, gradient + 2 * _PRIOR * (logs - start)

    # A weight may all but vanish. Their sum stays under 300, so that the kernel's sinh cannot overflow.
    bounds = [(start[0] - 6, min(0.3, np.log(300 / players)))] * players
    optimum = optimize.minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": _FIT_STEPS})
    return np.exp(optimum.x)
