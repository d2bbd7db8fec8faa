"""Games of any number of players whose Shapley values are known in closed form, or by a one-dimensional integral."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special


class Game(NamedTuple):
    name: str
    value: Callable  # From (coalitions, players) flags.
    truth: np.ndarray


def normalised(rng, players):
    """A linear model of counts that are divided by a power of the text's length."""
    weights = rng.normal(rng.choice([0, 0.3]), size=players)
    power = rng.choice([0.5, 1])
    factors = np.arange(1.0, players + 1) ** -power
    mean_of_others = (weights.sum() - weights) / (players - 1)
    dilution = np.arange(1, players) @ np.diff(factors)
    truth = (weights * factors.sum() + mean_of_others * dilution) / players
    return Game("normalised", lambda members: members @ weights / members.sum(axis=1).clip(min=1) ** power, truth)


def _of_rules(name, present, absent, worths):
    """Each rule pays if all its `present` players are in, and all its `absent` ones are out."""
    a, b = present.sum(axis=1), absent.sum(axis=1)
    gains = worths * special.beta(a.clip(min=1), b + 1)
    losses = worths * special.beta(a + 1, b.clip(min=1))
    signs = present.astype(np.float32) - absent
    return Game(name, lambda members: (members @ signs.T == a) @ worths, gains @ present - losses @ absent)


def _drawn_sets(rng, count, players, largest):
    """Some players are in many more sets than others."""
    popularity = rng.exponential(size=players) ** 2
    places = (rng.exponential(size=(count, players)) / popularity).argsort(axis=1).argsort(axis=1)
    return places < rng.integers(1, min(largest, players) + 1, (count, 1))


def conjunctions(rng, players):
    present = _drawn_sets(rng, 50 + players, players, 5)
    return _of_rules("conjunctions", present, np.zeros_like(present), rng.normal(size=len(present)))


def leaves(rng, players):
    """What an ensemble of trees is between one row and one background row."""
    asked = _drawn_sets(rng, 300, players, 7)
    is_present = rng.random(asked.shape) < 0.5
    return _of_rules("leaves", asked & is_present, asked & ~is_present, rng.normal(size=len(asked)))


def bigrams(rng, players):
    """Single words, and pairs that count once the words between them are deleted."""
    starts = np.tile(np.arange(players), 2)
    ends = np.minimum(starts + np.repeat([0, 1], players) * rng.integers(1, 4, 2 * players), players - 1)
    places = np.arange(players)
    present = (places == starts[:, None]) | (places == ends[:, None])
    absent = (places > starts[:, None]) & (places < ends[:, None])
    return _of_rules("bigrams", present, absent, rng.normal(size=len(starts)))


def _diagonal(players):
    """A Shapley value is the mean gain over chances q, when each other player is in with chance q (Owen, 1972)."""
    nodes, weights = special.roots_legendre(min(math.ceil(players / 2), 100))
    return (nodes[:, None] + 1) / 2, weights / 2


def saturating(rng, players):
    """The sigmoid of a sum of whole weights, of which most may be zero."""
    weights = rng.integers(-3, 5, players) * (rng.random(players) < rng.choice([0.3, 1]))
    weights[:2] = 4, -3
    steepness = rng.uniform(1, 3) / np.linalg.norm(weights)

    def curve(sums):
        return special.expit(steepness * (sums - weights.sum() / 3))

    chances, shares = _diagonal(players)
    sums = np.arange(weights.clip(max=0).sum(), weights.clip(min=0).sum() + 1)
    waves = np.exp(-2j * np.pi * np.arange(len(sums)) / len(sums))
    levels, level_of, counts = np.unique(weights, return_inverse=True, return_counts=True)
    factors = [1 - chances + chances * waves**level for level in levels]
    truth = []
    for level in levels:
        spectrum = math.prod(map(pow, factors, counts - (levels == level)))
        chance_of_sum = np.fft.ifft(shares @ spectrum).real[sums % len(sums)]
        truth.append(chance_of_sum @ (curve(sums + level) - curve(sums)))
    return Game("saturating", lambda members: curve(members @ weights), np.array(truth)[level_of])


def product(rng, players):
    """The exponential of a sum."""
    logs = rng.standard_t(4, players) / np.sqrt(players)
    chances, shares = _diagonal(players)
    factors = 1 + chances * np.expm1(logs)
    truth = shares @ (factors.prod(axis=1, keepdims=True) / factors) * np.expm1(logs)
    return Game("product", lambda members: np.exp(members @ logs), truth)


def pooled(rng, players):
    """Filters that each keep their strongest player, as in a network with max pooling."""
    strengths = rng.exponential(size=(8, players)) * (rng.random((8, players)) < min(1, 12 / players))
    signs = rng.normal(size=8)
    order = strengths.argsort(axis=1)
    rises = np.diff(np.take_along_axis(strengths, order, axis=1), prepend=0)
    truth = signs @ np.take_along_axis((rises / np.arange(players, 0, -1)).cumsum(axis=1), order.argsort(axis=1), 1)

    def value(members):
        return sum(sign * (members * row).max(axis=1) for sign, row in zip(signs, strengths, strict=True))

    return Game("pooled", value, truth)


# The estimators were designed on the first three kinds alone.
DEVELOPED_ON = (normalised, conjunctions, saturating)
HELD_OUT = (leaves, bigrams, product, pooled)
