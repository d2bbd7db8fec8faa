"""Shapley values from a sample of coalitions, without bias and with standard errors.

A Shapley value is a weighted sum over all coalitions. A surrogate game, whose values are known, is fitted to the
sample, and the same sum over what it misses is estimated. Each coalition is guessed without itself, so this corrects
any fault of the surrogate, and the spread of the misses gives the error. Surveys call it a difference estimator.

The surrogate is the best blend of several: Kernel SHAP's regression, with slopes that may change with a coalition's
size; a curve of the size alone; and a game with interactions, from `kriging`.
"""

import functools
from typing import NamedTuple, Self

import numpy as np

from pellucid_shap.sampling.of_coalitions import coalitions, kriging

_MAX_CURVES = 4  # The terms of each polynomial in the size.
_PAIRS_A_CURVE = 32  # Each term needs so many pairs beyond those that the players take.
_NEGLIGIBLE = 1e-10  # Of the largest singular value.


class _Surrogates(NamedTuple):
    """Several games for each output. Their pairs are those of the design, without the first."""

    values: np.ndarray  # (outputs, players, games)
    fitted: np.ndarray  # (outputs, pairs, games)
    guessed: np.ndarray  # The same, each from a fit without that pair.


class _Sample(NamedTuple):
    """What depends on the design alone. Its first pair, of nobody and everybody, is known and so is left out."""

    centred: np.ndarray  # (pairs, players): the flags of the members, less their mean
    weights: np.ndarray  # (pairs, players): each pair's in each Shapley value
    unseen: np.ndarray
    even_curves: np.ndarray  # (pairs, curves): functions of the size that are the same for a complement
    curve_means: np.ndarray  # Theirs, over all sizes.
    odd_curves: np.ndarray
    to_coefficients: np.ndarray  # (players + curves, pairs), of the regression on `centred` and `odd_curves`

    @classmethod
    def of(cls, design: coalitions.Design) -> Self:
        players = design.members.shape[1]
        sizes = design.sizes[1:]
        centred = design.members[1:] - sizes[:, None] / players
        # All sizes count alike, and a pair stands for two of them unless both its sides are equally large.
        shares = np.where(2 * sizes == players, 1, 2) / np.take(design.counts, sizes) / (players - 1)
        kernel = shares * players * (players - 1) / (sizes * (players - sizes))

        count = min(_MAX_CURVES, (len(sizes) - players) // _PAIRS_A_CURVE, (players - 1) // 2)
        positions = np.log(sizes / (players - sizes)) / np.log(players - 1)
        curves = np.polynomial.legendre.legvander(positions, 2 * count)
        even_curves = curves[:, ::2][:, : max(1, count)]
        odd_curves = curves[:, 1::2]

        regressors = np.hstack([centred, odd_curves])
        products = (regressors.T * kernel) @ regressors
        products[:players, :players] += 1 / players  # The slopes add up to zero.
        to_coefficients = np.linalg.solve(kriging.steadied(products), regressors.T * kernel)
        weights = centred * kernel[:, None]
        return cls(centred, weights, design.unseen[1:], even_curves, shares @ even_curves, odd_curves, to_coefficients)

    def regressions(self, gaps: np.ndarray) -> _Surrogates:
        """The regression's slopes times each even curve, and the odd curves, which favour no player."""
        to_slopes, to_curves = np.split(self.to_coefficients, [self.centred.shape[1]])
        slopes = to_slopes @ gaps
        fitted = self.centred @ slopes
        residuals = gaps - fitted - self.odd_curves @ (to_curves @ gaps)
        own_pull = np.einsum("sp,ps->s", self.centred, to_slopes)
        leverage = own_pull + np.einsum("sc,cs->s", self.odd_curves, to_curves)
        guessed = fitted - residuals * (own_pull / (1 - leverage).clip(min=_NEGLIGIBLE))[:, None]

        def with_curves(sums: np.ndarray) -> np.ndarray:
            odd = np.broadcast_to(self.odd_curves, (gaps.shape[1], *self.odd_curves.shape))
            return np.dstack([sums.T[..., None] * self.even_curves, odd])

        means = np.append(self.curve_means, np.zeros(self.odd_curves.shape[1]))
        return _Surrogates(slopes.T[..., None] * means, with_curves(fitted), with_curves(guessed))


class _Interactions(NamedTuple):
    """The surrogate with interactions, and what follows from it for the errors."""

    smooth: kriging.Kriging
    to_variances: np.ndarray  # (players, pairs), from the squared misses

    @classmethod
    def of(cls, design: coalitions.Design, sample: _Sample, kernel_weights: np.ndarray) -> Self:
        smooth = kriging.Kriging.of(design, kernel_weights)
        weights = np.pad(sample.weights, [(1, 0), (0, 0)]) * np.sqrt(design.unseen)[:, None]
        products = np.square(weights)
        products[smooth.knots] += weights[smooth.knots] * (smooth.shared_misses() @ weights[smooth.knots])
        # A player is in few of the smallest coalitions, so the misses of those with others count for it too.
        products = (products + products.mean(axis=1, keepdims=True)) / 2
        return cls(smooth, products[1:].T.clip(min=0))

    def surrogate(self, gaps: np.ndarray) -> _Surrogates:
        at_knots = gaps[self.smooth.knots]
        values = self.smooth.to_values @ at_knots
        guessed = self.smooth.to_guesses @ at_knots
        fitted = guessed.copy()
        fitted[self.smooth.knots] = at_knots + self.smooth.slack[:, None] * (guessed[self.smooth.knots] - at_knots)
        return _Surrogates(*(array.T[..., None] for array in (values, fitted[1:], guessed[1:])))


@functools.lru_cache(maxsize=16)
def _prepared(players: int, pairs: int, seed: int) -> tuple[_Sample, _Interactions]:
    """These depend on no row, so a batch pays for them once."""
    design = coalitions.design(players, pairs, seed)
    sample = _Sample.of(design)
    return sample, _Interactions.of(design, sample, kriging.even_weights(players))


def estimate(players: int, seed: int, gaps: np.ndarray, adaptive: bool) -> tuple[np.ndarray, np.ndarray]:
    """(players, outputs) values and standard errors, from the (pairs, outputs) odd parts of the design's coalitions."""
    design = coalitions.design(players, len(gaps), seed)
    sample, interactions = _prepared(players, len(gaps), seed)
    widening = 1.0
    if adaptive and len(gaps) >= 3 * players:
        interactions = _Interactions.of(design, sample, kriging.fitted_weights(design, gaps))
        widening = (len(gaps) - players) / (len(gaps) - 2 * players)  # The kernel's weights have seen every pair.

    # What is left once each player has an equal share is a game whose values add up to zero.
    equal_share = -2 * gaps[0] / players
    gaps = gaps - (design.sizes[:, None] - players / 2) * equal_share
    both = zip(sample.regressions(gaps[1:]), interactions.surrogate(gaps), strict=True)
    values, misses = _corrected(sample, gaps[1:], _Surrogates(*map(np.dstack, both)))
    stderr = widening * np.sqrt(interactions.to_variances @ np.square(misses))
    rounding = interactions.smooth.rounding * gaps.std(axis=0)
    return equal_share + values - values.mean(axis=0), np.hypot(stderr, rounding)


def _corrected(sample: _Sample, gaps: np.ndarray, surrogates: _Surrogates) -> tuple[np.ndarray, np.ndarray]:
    """The values from the best blend of the surrogates, and by how much it misses each pair that it has not seen."""
    unseen = sample.unseen[:, None]
    influence = np.sqrt(unseen) * np.linalg.norm(sample.weights, axis=1, keepdims=True)
    guesses = influence * surrogates.guessed
    lengths = np.linalg.norm(guesses, axis=1, keepdims=True)
    lengths[lengths == 0] = 1
    to_blend = np.linalg.pinv(guesses / lengths, rcond=_NEGLIGIBLE) / lengths.mT
    blend = to_blend @ (influence * gaps).T[..., None]
    values, fitted, guessed = ((array @ blend)[..., 0].T for array in surrogates)

    # A pair stands for itself, where the fit is known, and for the unseen ones of its size, where it is a guess.
    correction = sample.weights.T @ (gaps - (1 - unseen) * fitted - unseen * guessed)
    leverage = np.einsum("osg,ogs->so", guesses, to_blend)
    return values + correction, (gaps - guessed) / (1 - leverage).clip(min=_NEGLIGIBLE)
