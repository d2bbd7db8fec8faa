"""Turns sampled contributions into Shapley values over the whole background, with their standard errors.

What a player contributes depends mostly on the background row's own value of it, and on that row's prediction. Both are
known for the whole background. So the samples are averaged within bins of that value, each bin counts with its true
share, and what is left is corrected by a regression on the prediction.

A few far-out rows can hold much of a mean, and a sample that misses them cannot tell. So they form groups of their own,
and each group is sampled.
"""

import functools
from collections.abc import Iterable
from typing import Any, Self

import attrs
import numpy as np
from scipy import sparse

_BINS = 16  # For each player. More gain little, and need more samples to fill.
_MIN_SAMPLES = 2  # In a stratum, so that it shows its own variance.
_MIN_CONTROLLED = 24  # Samples in a stratum. From fewer, a slope adds more error than it removes.
_FAR_OUT = 1.5  # Times the distance from the median within which 99% of the rows lie. A normal has one in 9,000 so far.
_MAX_TAIL = 0.1  # Of the rows.
_TAIL_SAMPLES = 0.25  # Of the first samples.
_MIN_ROWS_FOR_TAILS = 64  # The first samples hold each of fewer rows.
_EVEN_PART = 0.3  # Of the samples. They go by the first shares alone, since a few samples may miss a group's spread.
_RIDGE = 1e-9  # Of a regression's trace, so that a covariate without any spread drops out.


@attrs.frozen(eq=False)
class Strata:
    """The background, cut into bins for each player."""

    bins: np.ndarray  # (background rows, players), or one column for all players
    weights: np.ndarray
    outputs: np.ndarray  # (background rows, outputs): the model's own.
    shares: np.ndarray  # (players, bins)
    output_sums: np.ndarray  # (players, bins, outputs), weighted
    groups: np.ndarray  # (background rows,): each group is made of whole bins, and may be sampled beyond its share
    first_shares: np.ndarray  # Of the first samples, for each group.

    @classmethod
    def of(cls, bins: np.ndarray, weights: np.ndarray, outputs: np.ndarray, numbers: Iterable[np.ndarray]) -> Self:
        """`numbers` are columns in which a row may be far out, beside the outputs."""
        tails = _tail_groups([*outputs.T, *numbers]) if len(outputs) > _MIN_ROWS_FOR_TAILS else np.zeros(len(bins), int)
        bins = np.where(tails[:, None] > 0, bins.max() + tails[:, None], bins)
        groups = tails
        if bins.shape[1] == 1:
            _, groups = np.unique(bins[:, 0], return_inverse=True)
            bins = groups[:, None]
        first_shares = np.bincount(groups, weights)
        if tails.any():
            first_shares[-tails.max() :] += _TAIL_SAMPLES / (1 - _TAIL_SAMPLES) / tails.max()

        size = int(bins.max()) + 1
        shares = _sums(bins, np.broadcast_to(weights[:, None], bins.shape), size)
        weighted = (np.broadcast_to((weights * output)[:, None], bins.shape) for output in outputs.T)
        output_sums = np.stack([_sums(bins, part, size) for part in weighted], axis=2)
        return cls(bins, weights, outputs, shares, output_sums, groups, first_shares / first_shares.sum())

    def are_single_rows(self, donors: np.ndarray) -> bool:
        """Whether each background row has been drawn often enough to be a stratum of its own."""
        rows = len(self.weights)
        return len(donors) >= _MIN_SAMPLES * rows and np.bincount(donors, minlength=rows).min() >= _MIN_SAMPLES

    @functools.cached_property
    def members(self) -> list[np.ndarray]:
        """The rows of each group."""
        return [np.flatnonzero(self.groups == group) for group in range(len(self.first_shares))]

    @functools.cached_property
    def group_shares(self) -> np.ndarray:
        return np.bincount(self.groups, self.weights)

    def best_shares(self, donors: np.ndarray, contributions: np.ndarray) -> np.ndarray:
        """Of the samples, for each group: mostly its share times its spread, which gives the least error (Neyman)."""
        shares = self.group_shares
        groups = self.groups[donors]
        averaging = _summing(groups, 1 / np.bincount(groups)[groups], len(shares))
        by_sample = contributions.reshape(len(donors), -1)
        spreads = np.sqrt(averaging @ np.square(by_sample - (averaging @ by_sample)[groups]).sum(axis=1))
        if not spreads.any():
            return self.first_shares
        return _EVEN_PART * self.first_shares + (1 - _EVEN_PART) * shares * spreads / (shares @ spreads)

    def estimate(
        self, donors: np.ndarray, contributions: np.ndarray, repeated: np.ndarray, by_order: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(players, outputs) values and variances, from (samples, players, outputs) and their background rows.

        The samples of the `repeated` rows are each the mean of two orders. `by_order` is how far one order deviates.
        """
        if self.are_single_rows(donors):
            return _stratified(donors, contributions, self.weights)
        values, variances = self._by_bins(donors, contributions)
        if not len(repeated):
            return values, variances
        # Independent draws would miss each row's due count by its root. Whole passes do not miss it at all.
        densities = (np.bincount(self.groups[donors], minlength=len(self.group_shares)) / self.group_shares)[
            self.groups
        ]
        missed = np.bincount(donors, minlength=len(self.weights)) - densities * self.weights
        unevenness = min(1, missed @ missed / len(donors))
        of_one_order = np.square(by_order / densities[repeated, None, None]).mean(axis=0)
        of_orders = of_one_order * (len(donors) - len(repeated) / 2)
        return values, unevenness * variances + (1 - unevenness) * of_orders

    def _by_bins(self, donors: np.ndarray, contributions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A bin with too few samples joins the fullest one.
        bins = self.bins[donors]
        players, size = self.shares.shape
        counts = _sums(bins, np.ones(bins.shape), size)
        joined = np.where(counts >= _MIN_SAMPLES, np.arange(size), counts.argmax(axis=1)[:, None])
        bins = joined[np.arange(players), bins]
        shares = _sums(joined.T, self.shares.T, size)
        if players == 1:
            return _stratified(bins[:, 0], contributions, shares[0])
        by_output = [
            _regression_estimate(
                bins,
                contributions[..., output],
                self.outputs[donors, output],
                shares,
                _sums(joined.T, self.output_sums[..., output].T, size),
            )
            for output in range(self.outputs.shape[1])
        ]
        values, variances = np.transpose(by_output, (1, 2, 0))
        return values, variances


def _tail_groups(columns: Iterable[np.ndarray]) -> np.ndarray:
    """0 for an ordinary row. The farthest row is group 1, the next two group 2, the next four group 3, and so on."""
    farness: Any = 0
    for values in columns:
        distances = np.nan_to_num(np.abs(values - np.median(values[np.isfinite(values)])), nan=0, posinf=0)
        is_far_out = distances > _FAR_OUT * np.quantile(distances, 0.99, method="lower")
        farness = np.maximum(farness, is_far_out * distances / (np.linalg.norm(distances) or 1))
    ranks = np.argsort(np.argsort(-farness, kind="stable")) + 1
    return np.where((farness > 0) & (ranks <= _MAX_TAIL * len(ranks)), np.frexp(ranks)[1], 0)


def bins_of(codes: np.ndarray, weights: np.ndarray, is_ordered: bool) -> np.ndarray:
    """Each row's bin, from the codes of its values: about equally heavy ranges, or the commonest categories."""
    _, codes = np.unique(codes, return_inverse=True)
    mass = np.bincount(codes, weights)
    if len(mass) <= _BINS:
        return codes
    if not is_ordered:
        ranks = np.argsort(np.argsort(-mass, kind="stable"))
        return ranks.clip(max=_BINS - 1)[codes]
    # A value that many rows share, such as zero, takes up no more than one bin, and leaves the others to the rest.
    mass = mass.clip(max=mass[mass < 1 / _BINS].sum() / _BINS)
    middles = (mass.cumsum() - mass / 2) / mass.sum()
    return (middles * _BINS).astype(int)[codes]


def _sums(bins: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """(players, bins): the sum of (samples, players) values in each bin."""
    places = bins + size * np.arange(bins.shape[1])
    return np.bincount(places.ravel(), values.ravel(), size * bins.shape[1]).reshape(-1, size)


def _regression_estimate(
    bins: np.ndarray, contributions: np.ndarray, outputs: np.ndarray, shares: np.ndarray, output_sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For one output. A player's slope on the background row's output is a straight function of its bin's mean."""
    players = np.arange(bins.shape[1])
    size = shares.shape[1]
    counts = _sums(bins, np.ones(bins.shape), size).clip(min=1)
    means = _sums(bins, contributions, size) / counts
    outputs = np.broadcast_to(outputs[:, None], bins.shape)
    mean_outputs = _sums(bins, outputs, size) / counts
    residuals = contributions - means[players, bins]

    scaled_means = means / np.abs(means).max(axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    factors = np.stack([np.ones_like(means), scaled_means], axis=2)  # (players, bins, 2)
    covariates = (outputs - mean_outputs[players, bins])[..., None] * factors[players, bins]
    products = np.einsum("spi,spj->pij", covariates, covariates)
    ridge = _RIDGE * np.trace(products, axis1=1, axis2=2) + np.finfo(float).eps * np.square(outputs[:, 0]).sum()
    inverses = np.linalg.pinv(products + ridge[:, None, None] * np.eye(2), hermitian=True)
    slopes = np.einsum("pij,pj->pi", inverses, np.einsum("spj,sp->pj", covariates, residuals))
    residuals = residuals - np.einsum("spi,pi->sp", covariates, slopes)

    excess = np.einsum("pb,pbi->pi", shares * mean_outputs - output_sums, factors)
    values = (shares * means).sum(axis=1) - (excess * slopes).sum(axis=1)
    bin_variances = _sums(bins, np.square(residuals), size) / (counts - 1).clip(min=1)
    return values, (np.square(shares) * bin_variances / counts).sum(axis=1)


def controlled(strata: np.ndarray, contributions: np.ndarray, control: np.ndarray) -> np.ndarray:
    """The contributions, less what a control explains of them. In each stratum, the control's true mean is zero.

    Each sample's slope comes from the other samples, so the mean stays what it was.
    """
    counts = np.bincount(strata)[strata, None, None]
    summing = _summing(strata, np.ones(len(strata)), strata.max() + 1)

    def of_stratum(values: np.ndarray) -> np.ndarray:
        return (summing @ values.reshape(len(values), -1))[strata].reshape(values.shape)

    products = control * (contributions - of_stratum(contributions) / counts)
    squares = np.square(control)
    slopes = (of_stratum(products) - products) / (of_stratum(squares) - squares).clip(min=np.finfo(float).tiny)
    return contributions - (counts >= _MIN_CONTROLLED) * slopes.clip(-1, 1) * control


def _summing(strata: np.ndarray, weights: np.ndarray, size: int) -> Any:
    """The (strata, samples) matrix of these weights."""
    return sparse.csc_array((weights, strata, np.arange(len(strata) + 1)), (size, len(strata)))


def _stratified(strata: np.ndarray, contributions: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For strata that all players share. Each that has a share has two samples or more."""
    counts = np.bincount(strata)[strata]
    by_sample = contributions.reshape(len(strata), -1)
    means = _summing(strata, 1 / counts, len(shares)) @ by_sample
    variances = np.square(shares[strata]) / (counts * (counts - 1)) @ np.square(by_sample - means[strata])
    return (shares @ means).reshape(contributions.shape[1:]), variances.reshape(contributions.shape[1:])
