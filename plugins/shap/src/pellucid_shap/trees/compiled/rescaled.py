"""Interventional values of small trees, where each pair of a row and a background row has a weight of its own.

Background rows that fail the same players on the way to a leaf are alike there, so their weights are added first. The
rows lie in the lanes of a vector. `patterns` explains the shares that the players get.
"""

import numpy as np

from pellucid.toolkit import bit_count, compiled, lowest_bit
from pellucid_shap.trees.compiled.lanes import choose, load, store
from pellucid_shap.trees.compiled.layout import DISTINCT, LEFT, PLACE, PLAYER, RIGHT, SLOT, SPLIT

LANES = 16
_WORD = np.uint16(0)  # It has a bit for each lane.
_ALL = 2**LANES - 1


@compiled
def by_leaves(decisions, background, weights, trees, layout, depths, credit):
    """`decisions` is (splits, blocks), `weights` (blocks, background, lanes), and `credit` (players, rows)."""
    nodes, _, starts, values, _ = layout
    path = np.empty(depths, np.int64)
    goes_left = np.empty(depths, np.int64)
    for tree in trees:
        for node in range(starts[tree], starts[tree + 1]):  # Each node comes before those below it.
            depth = nodes[node, PLACE] // 2
            path[depth] = node
            if depth:
                goes_left[depth - 1] = nodes[path[depth - 1], LEFT] == node
            for side in (LEFT, RIGHT):
                if nodes[node, side] < 0:
                    goes_left[depth] = side == LEFT
                    value = values[~nodes[node, side], 0]
                    _add_leaf(decisions, background, weights, nodes, path[: depth + 1], goes_left, value, credit)


@compiled
def _add_leaf(decisions, background, weights, nodes, path, goes_left, value, credit):
    slots = nodes[path[-1], DISTINCT]
    players = np.empty(slots, np.int64)
    patterns = np.zeros(weights.shape[1], np.int64)  # The players that each background row fails.
    for depth, node in enumerate(path):
        players[nodes[node, SLOT]] = nodes[node, PLAYER]
        for other in range(len(patterns)):
            decision = background[nodes[node, SPLIT], other >> 6] >> (other & 63) & 1
            patterns[other] |= (decision ^ goes_left[depth]) << nodes[node, SLOT]
    order = np.argsort(patterns)
    patterns = patterns[order]
    ends = np.flatnonzero(np.append(patterns[1:] != patterns[:-1], True)) + 1

    zeros = choose(0, 0.0, 0.0, _WORD)
    ones = zeros + 1.0
    failing = np.empty(slots, np.int64)  # For each player, the rows that fail it.
    shares = np.empty((slots + 1) * LANES)  # Of each winner, by the number of winners.
    gains = np.empty(slots * LANES)
    for block in range(len(weights)):
        failing[:] = 0
        for depth, node in enumerate(path):
            failing[nodes[node, SLOT]] |= np.int64(decisions[nodes[node, SPLIT], block]) ^ -goes_left[depth]
        losers = zeros
        for slot in range(slots):
            losers = losers + choose(failing[slot], 1.0, 0.0, _WORD)
            store(gains, slot, zeros)
        share = ones / (losers + 1.0)
        for winners in range(1, slots + 1):
            store(shares, winners, share)
            share = share * float(winners) / (losers + float(winners + 1))

        lost = zeros  # The losers pay what the winners gain, and for the background rows that are in this leaf.
        for kind in range(len(ends)):
            pattern = patterns[ends[kind] - 1]
            blocked = 0  # The rows that fail one of the same players, so that the pair never gets here.
            rest = pattern
            while rest:
                blocked |= failing[np.uint32(lowest_bit(rest))]
                rest &= rest - 1
            if not ~blocked & _ALL:
                continue
            weight = zeros
            for other in range(ends[kind - 1] if kind else 0, ends[kind]):
                weight = weight + load(weights, block * len(order) + order[np.uint32(other)], _WORD)
            if not pattern:
                lost = weight
                continue
            gain = choose(blocked, 0.0, weight * load(shares, bit_count(pattern), _WORD), _WORD)
            while pattern:
                store(gains, lowest_bit(pattern), load(gains, lowest_bit(pattern), _WORD) + gain)
                pattern &= pattern - 1

        for slot in range(slots):
            lost = lost + load(gains, slot, _WORD)
        loss = zeros - lost / losers
        for slot in range(slots):
            change = choose(failing[slot], loss, load(gains, slot, _WORD), _WORD)
            at = players[slot] * len(weights) + block
            store(credit, at, load(credit, at, _WORD) + change * value)
