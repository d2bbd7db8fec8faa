"""A smooth game that passes through the coalitions that were seen, and whose Shapley values are known.

It is a sum of single players' terms, free of any penalty, and of interactions, which count for less the more players
they take. Only its odd part matters: half the gap between a coalition and its complement.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from pellucid_shap.sampling.of_coalitions import coalitions

_STRENGTH = 3.0  # The sum of the players' weights in the kernel: about the order of interactions that it expects.
_MAX_WEIGHT = 0.6  # With few players, each would otherwise get a weight at which the kernel is nearly a spike.
_KNOTS = 2048  # It passes through about this many pairs at most, since the work is cubic.
_JITTER = 1e-8  # The root of the rounding unit: any less, and rounding in the kernel's inverse outweighs small errors.
_MAX_NODES = 12  # Of the quadrature, whose integrand is a smooth polynomial.
_FITTED_PAIRS = 512  # About as many are used to fit the weights, since each step of that is cubic too.
_FIT_STEPS = 15
_PRIOR = 0.3  # The pull of the fitted weights' logarithms towards even ones.


class Kriging(NamedTuple):
    """Linear maps from the gaps at the `knots`, which are the pairs that the game passes through."""

    knots: np.ndarray
    to_values: np.ndarray  # (players, knots)
    to_guesses: np.ndarray  # (pairs, knots): what the other knots predict of each pair
    slack: np.ndarray  # (knots,): by this share of the way to its guess, the jitter lets the game miss each knot
    rounding: float  # In the values, for gaps of size one: what it misses of single players' games, which it could fit.

    @classmethod
    def of(cls, design: coalitions.Design, weights: np.ndarray) -> Self:
        knots = _first_pairs(design, _KNOTS)
        signs = 2.0 * design.members[knots] - 1
        kernel = _kernel(signs, signs, weights)
        jitter = _JITTER * kernel.diagonal()
        kernel[np.diag_indices_from(kernel)] += jitter
        inverse = _inverse(linalg.cholesky(kernel, lower=True, overwrite_a=True, check_finite=False))
        solved = inverse @ signs
        to_slopes = np.linalg.solve(steadied(signs.T @ solved), solved.T)
        to_bumps = inverse - solved @ to_slopes
        to_values = 2 * to_slopes + _values_of_bumps(signs, np.tanh(weights)).T @ to_bumps

        to_guesses = np.empty((len(design.members), len(knots)))
        to_errors = to_bumps / to_bumps.diagonal().clip(min=_JITTER * inverse.diagonal())[:, None]
        to_guesses[knots] = np.eye(len(knots)) - to_errors
        others = np.delete(np.arange(len(design.members)), knots)
        other_signs = 2.0 * design.members[others] - 1
        to_guesses[others] = other_signs @ to_slopes + _kernel(other_signs, signs, weights) @ to_bumps
        rounding = np.sqrt(np.square(to_values @ signs - 2 * np.eye(len(weights))).mean())
        return cls(knots, to_values, to_guesses, jitter * to_bumps.diagonal(), rounding)

    def shared_misses(self) -> np.ndarray:
        """(knots, knots): the correlation that two misses have because each knot helps to guess the other.

        For a partial correlation r, each moves the other's guess by r times its own miss with both left out, and those
        misses have the covariance r / (1 - r^2).
        """
        pulls = self.to_guesses[self.knots]
        squares = np.abs(pulls * pulls.T).clip(max=1 - _JITTER)
        return np.copysign(np.sqrt(squares), pulls) * squares / (1 - squares)


def even_weights(players: int) -> np.ndarray:
    return np.full(players, min(_MAX_WEIGHT, _STRENGTH / players))


def steadied(products: np.ndarray) -> np.ndarray:
    """Normal equations that have a solution, even if the sample happens never to part two players."""
    return products + np.diag(len(products) * np.finfo(float).eps * products.diagonal())


def _first_pairs(design: coalitions.Design, count: int) -> np.ndarray:
    """The places of a smaller design's pairs: `count` of them, or two for each player if that is more."""
    players = design.members.shape[1]
    pairs = min(len(design.members), max(count, 2 * players))
    return design.places_of(coalitions.design(players, pairs, design.seed))


def _kernel(signs: np.ndarray, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The odd part of the product over players of 1 + tanh(weight) z z'."""
    return np.sinh((signs * weights) @ others.T) / np.cosh(weights).prod()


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


def fitted_weights(design: coalitions.Design, gaps: np.ndarray) -> np.ndarray:
    """Each player's weight in the kernel, by how much it interacts in this row: the most likely given the pairs."""
    from scipy import optimize

    players = design.members.shape[1]
    rows = _first_pairs(design, _FITTED_PAIRS)
    signs = 2.0 * design.members[rows] - 1
    rest = gaps[rows] - signs @ np.linalg.lstsq(signs, gaps[rows])[0]
    if np.abs(rest).max() <= 1e-9 * np.abs(gaps).max():
        return even_weights(players)
    rest = rest / np.abs(rest).max()
    freedom = (len(rows) - players) * gaps.shape[1]
    start = np.log(even_weights(players))

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the restricted log-likelihood with a weak prior, and its gradient."""
        products = (signs * np.exp(logs)) @ signs.T
        kernel = np.sinh(products)
        kernel[np.diag_indices_from(kernel)] *= 1 + _JITTER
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
