"""Interventional Shapley values.

A row and a background row reach a leaf together if each player on its path is satisfied by one of them. With a
players satisfied by the row alone and b by the background row alone, each of the a gains the leaf's value times
`beta[a - 1, b]`, and each of the b loses it times `beta[a, b - 1]`, where beta[a, b] = a! b! / (a + b + 1)!.
"""

import numpy as np

from pellucid.toolkit import bit_count, compiled, lowest_bit
from pellucid_shap.compiled.layout import DEPTH, DISTINCT, LEFT, PLAYER, RIGHT, SLOT, SPLIT

MAX_SLOTS = 16  # `by_patterns` keeps a table of every pattern, for paths of at most this many distinct players.
_ROW, _BACKGROUND = 1, 2


@compiled
def by_patterns(
    decisions, rows, background, weights, max_players, trees, nodes, starts, values, outputs, depths, beta, credit
):
    """At a leaf, a row is only the pattern of the players that it fails, so work grows with rows + background.

    `decisions` and `background` are (splits, words), and `credit` is (outputs, players, rows). No path has more than
    `max_players` players.
    """
    words = (rows + 63) // 64
    background_words = (len(weights) + 63) // 64
    offset = 64 * words
    patterns = np.zeros((depths, 64 * (words + background_words)), np.uint16)
    pending = np.empty((depths + 1, 2), np.int64)
    players = np.empty(max_players, np.int64)
    mass = np.zeros(2**max_players)
    occurs = np.zeros(2**max_players, np.bool_)
    background_patterns = np.empty(len(weights), np.int64)
    background_mass = np.empty(len(weights))
    table = np.empty((max_players, 2**max_players + 8))  # The padding keeps its rows out of one cache set.
    row_patterns = np.empty(rows + 1, np.int64)
    for tree in trees:
        pending[0] = (starts[tree], RIGHT)
        pending[1] = (starts[tree], LEFT)
        top = 2
        while top:
            top -= 1
            node, side = pending[top]
            depth = nodes[node, DEPTH]
            slots = nodes[node, DISTINCT]
            child = nodes[node, side]
            players[nodes[node, SLOT]] = nodes[node, PLAYER]
            below = patterns[depth + 1]
            flip = -1 if side == LEFT else 0
            bit = 1 << nodes[node, SLOT]
            _descend(patterns[depth], decisions[nodes[node, SPLIT], :words], flip, bit, below)
            _descend(
                patterns[depth, offset:], background[nodes[node, SPLIT], :background_words], flip, bit, below[offset:]
            )
            if child >= 0:
                pending[top] = (np.int64(child), RIGHT)
                pending[top + 1] = (np.int64(child), LEFT)
                top += 2
                continue
            background_count = _tally(below[offset:], weights, mass, background_patterns, background_mass)
            row_count = _distinct(below[:rows], slots, occurs, row_patterns)
            for pattern in row_patterns[:row_count]:
                _gains(pattern, background_patterns[:background_count], background_mass, beta, table[:slots, pattern])
            for column in range(values.shape[1]):
                for slot in range(slots):
                    _add(
                        credit[outputs[tree] + column, players[slot], :rows], table[slot], below, values[~child, column]
                    )


@compiled
def _descend(above, words, flip, bit, below):
    for number, word in enumerate(words):
        failing = np.uint64(word ^ flip)
        start = np.uint64(64 * number)
        for lane in range(64):
            at = start + np.uint64(lane)
            below[at] = above[at] | np.uint16(bit if failing >> np.uint64(lane) & np.uint64(1) else 0)


@compiled
def _tally(patterns, weights, mass, distinct, distinct_mass):
    count = 0
    for row, weight in enumerate(weights):
        if mass[patterns[row]] == 0:
            distinct[count] = patterns[row]
            count += 1
        mass[patterns[row]] += weight
    for kind in range(count):
        distinct_mass[kind] = mass[distinct[kind]]
        mass[distinct[kind]] = 0
    return count


@compiled
def _distinct(patterns, slots, occurs, distinct):
    if 1 << slots <= len(patterns) // 128:  # Trying all is cheaper than looking.
        distinct[: 1 << slots] = np.arange(1 << slots)
        return 1 << slots
    for pattern in patterns:
        occurs[pattern] = True
    count = 0
    if 1 << slots <= len(patterns):
        for pattern in range(1 << slots):
            distinct[count] = pattern
            count += occurs[pattern]
            occurs[pattern] = False
    else:
        for pattern in patterns:
            distinct[count] = pattern
            count += occurs[pattern]
            occurs[pattern] = False
    return count


@compiled
def _gains(pattern, background_patterns, background_mass, beta, gains):
    gains[:] = 0
    b = bit_count(pattern)
    loss = 0.0
    for kind, other in enumerate(background_patterns):
        if other & pattern == 0:
            a = bit_count(other)
            loss += background_mass[kind] * beta[a, b - 1]
            gain = background_mass[kind] * beta[a - 1, b]
            while other:
                gains[lowest_bit(other)] += gain
                other &= other - 1
    while pattern:
        gains[lowest_bit(pattern)] = -loss
        pattern &= pattern - 1


@compiled
def _add(credit, table, patterns, value):
    for row in range(len(credit)):
        credit[row] += value * table[patterns[row]]


@compiled
def by_walking(
    decisions, first_row, background, weights, trees, nodes, starts, values, outputs, depths, beta, pairs, credit
):
    """Each row walks a tree with 64 background rows at once, which part only where they must.

    `weights` is (rows or 1, raw outputs or 1, results, background): what each pair's raw credit counts in each result.
    With one weight a pair, each raw output is its own result. `credit` is (rows, results, players, players + 1 or 1).
    """
    size = weights.shape[3]
    shared = weights.shape[1] == 1 and weights.shape[2] == 1
    uniform = shared and len(weights) == 1 and weights.min() == weights.max()
    pending = np.empty((2 * depths, 4), np.int64)
    taken = np.empty(depths, np.int64)
    source = np.zeros(credit.shape[2], np.int8)
    for tree in trees:
        for row in range(len(credit)):
            word = (first_row + row) >> 6
            shift = (first_row + row) & 63
            for group in range((size + 63) // 64):
                in_group = size - 64 * group
                # A node, the background rows that get there, how many players are taken, and one more to take.
                pending[0] = starts[tree], -1 if in_group >= 64 else (1 << in_group) - 1, 0, 0
                top = 1
                count = 0
                from_row = 0
                while top:
                    top -= 1
                    node, together, wanted, last = pending[top]
                    while count > wanted:
                        count -= 1
                        from_row -= source[taken[count]] == _ROW
                        source[taken[count]] = 0
                    if last:
                        taken[count] = last >> 2
                        source[last >> 2] = last & 3
                        count = count + 1
                        from_row = from_row + (last & 3 == _ROW)
                    while node >= 0 and together:
                        player = nodes[node, PLAYER]
                        split = nodes[node, SPLIT]
                        goes_left = decisions[split, word] >> shift & 1
                        row_child = np.int64(nodes[node, RIGHT - goes_left])
                        other = np.int64(nodes[node, LEFT + goes_left])
                        apart = together & (background[split, group] ^ -goes_left)
                        if apart and source[player] != _ROW:
                            if source[player] == _BACKGROUND:
                                pending[top] = other, apart, count, 0
                            else:
                                pending[top] = other, apart, count, player << 2 | _BACKGROUND
                                top += 1
                                pending[top] = row_child, apart, count, player << 2 | _ROW
                            top = top + 1
                            together = together ^ apart
                        node = row_child
                    if not (together and count):
                        continue
                    for column in range(values.shape[1]):
                        raw = outputs[tree] + column
                        for result in range(weights.shape[2]):
                            if uniform:
                                mass = bit_count(together) * weights[0, 0, 0, 0]
                            else:
                                mass, rest = 0.0, together
                                while rest:
                                    other = 64 * group + lowest_bit(rest)
                                    mass += weights[row % len(weights), 0 if shared else raw, result, other]
                                    rest &= rest - 1
                            value = mass * values[~node, column]
                            a = from_row
                            b = count - from_row
                            into = raw if shared else result
                            gain = value * beta[a - 1, b]
                            loss = -value * beta[a, b - 1]
                            for i in range(count):
                                credit[row, into, taken[i], 0] += gain if source[taken[i]] == _ROW else loss
                                for j in range(i if pairs else 0):
                                    from_row_count = (source[taken[i]] == _ROW) + (source[taken[j]] == _ROW)
                                    half = beta[a - from_row_count, b - 2 + from_row_count] * (
                                        -0.5 if from_row_count == 1 else 0.5
                                    )
                                    credit[row, into, taken[i], 1 + taken[j]] += value * half
                for i in range(count):
                    source[taken[i]] = 0
