"""Interventional Shapley values, at a cost that grows with rows + background.

A row and a background row reach a leaf together if each player on its path is satisfied by one of them. With a
players satisfied by the row alone and b by the background row alone, each of the a gains the leaf's value times
`beta[a - 1, b]`, and each of the b loses it times `beta[a, b - 1]`, where beta[a, b] = a! b! / (a + b + 1)!. Two of
the a interact by `beta[a - 2, b]`, two of the b by `beta[a, b - 2]`, and one of each by `-beta[a - 1, b - 1]`.

So at a leaf, a row is only the pattern of the players that it fails, and rows with the same pattern are of one kind.
"""

import numpy as np

from pellucid.toolkit import bit_count, compiled, lowest_bit
from pellucid_shap.trees.compiled.layout import DISTINCT, LEFT, PLACE, PLAYER, SLOT, SPLIT

MAX_SLOTS = 16  # A pattern has a bit for each of a path's distinct players.


@compiled
def by_patterns(rows, background, weights, trees, layout, beta, scratch, credit):
    """Add the credit of each tree's span of rows to `credit`, which is (outputs, players, entries, rows).

    `rows` and `background` each hold decisions, spans, and room for: the patterns at each place, each row's kind, and
    each kind's pattern. `gains` has room for (slots, entries, kinds).
    """
    nodes, _, starts, values, outputs = layout
    decisions, spans, patterns, kinds, kind_patterns = rows
    other_decisions, other_spans, other_patterns, other_kinds, other_kind_patterns = background
    players, kind_of_pattern, mass, gains = scratch
    pairs = credit.shape[2] > 1
    for tree in trees:
        first = spans[tree, 0]
        count = spans[tree, 1] - first
        other_first = other_spans[tree, 0]
        other_count = other_spans[tree, 1] - other_first
        for node in range(starts[tree], starts[tree + 1]):
            slots = nodes[node, DISTINCT]
            players[nodes[node, SLOT]] = nodes[node, PLAYER]
            for side in range(2):
                child = nodes[node, LEFT + side]
                matters = child >= 0
                for column in range(0 if matters else values.shape[1]):
                    matters |= values[~child, column] != 0
                if not matters:
                    continue
                below = _descend(nodes, node, side, decisions, first, count, patterns)
                other_below = _descend(nodes, node, side, other_decisions, other_first, other_count, other_patterns)
                if child >= 0:
                    continue

                other_kind_count = _sort_out(other_below, kind_of_pattern, other_kinds, other_kind_patterns)
                for kind in range(other_kind_count):
                    mass[kind] = 0
                for row in range(other_count):
                    mass[other_kinds[row]] += weights[np.uint64(other_first + row)]
                for kind in range(_sort_out(below, kind_of_pattern, kinds, kind_patterns)):
                    _gains(kind_patterns[kind], other_kind_patterns[:other_kind_count], mass, beta, slots, gains, kind)

                for column in range(values.shape[1]):
                    value = values[~child, column]
                    for slot in range(slots if value else 0):
                        for entry in range(1 + slot * pairs):
                            partner = 1 + players[entry - 1] if entry else 0
                            target = credit[outputs[tree] + column, players[slot], partner, first:]
                            source = gains[slot, entry]
                            for row in range(count):
                                target[row] += value * source[kinds[row]]


@compiled
def _descend(nodes, node, side, decisions, first, count, patterns):
    """The patterns of `count` rows from `first` on, on one side of a node."""
    above = patterns[nodes[node, PLACE]]
    below = patterns[(nodes[node, PLACE] | 1) + 1 + side]
    bit = np.uint16(1 << nodes[node, SLOT])
    for word in range((count + 63) // 64):
        failing = np.uint64(decisions[nodes[node, SPLIT], first // 64 + word] ^ (side - 1))
        for lane in range(64):
            at = np.uint64(64 * word + lane)
            below[at] = above[at] | np.uint16(bit if failing >> np.uint64(lane) & np.uint64(1) else 0)
    return below[:count]


@compiled
def _sort_out(patterns, kind_of_pattern, kinds, kind_patterns):
    """Number the distinct patterns, and return how many there are. `kind_of_pattern` is -1 before and after."""
    count = 0
    for row in range(len(patterns)):
        if kind_of_pattern[patterns[row]] < 0:
            kind_of_pattern[patterns[row]] = count
            kind_patterns[count] = patterns[row]
            count += 1
        kinds[row] = kind_of_pattern[patterns[row]]
    for kind in range(count):
        kind_of_pattern[kind_patterns[kind]] = -1
    return count


@compiled
def _gains(pattern, other_patterns, mass, beta, slots, gains, kind):
    """What a leaf of value 1 gives each slot of one kind of row, and half of what it gives each with an earlier one."""
    pairs = gains.shape[1] > 1
    for slot in range(slots):
        for entry in range(2 + slot if pairs else 1):
            gains[slot, entry, kind] = 0
    b = bit_count(pattern)
    loss = 0.0
    among_losers = 0.0
    for other_kind, other in enumerate(other_patterns):
        if other & pattern:
            continue
        a = bit_count(other)
        loss += mass[other_kind] * beta[a, b - 1]
        gain = mass[other_kind] * beta[a - 1, b]
        half = mass[other_kind] / 2
        among_losers += half * beta[a, b - 2]
        while other:
            slot = lowest_bit(other)
            gains[slot, 0, kind] += gain
            other &= other - 1
            if pairs:
                gains[slot, 1 + slot, kind] -= half * beta[a - 1, b - 1]  # With any of the losers.
                later = other
                while later:
                    gains[lowest_bit(later), 1 + slot, kind] += half * beta[a - 2, b]
                    later &= later - 1

    for slot in range(slots):
        if pattern >> slot & 1:
            gains[slot, 0, kind] = -loss
            for partner in range(slots if pairs else 0):
                shared = among_losers if pattern >> partner & 1 else gains[partner, 1 + partner, kind]
                gains[max(slot, partner), 1 + min(slot, partner), kind] = shared
