"""Interventional values by a walk for each row. `patterns` explains the shares that the players get."""

import numpy as np

from pellucid.toolkit import bit_count, compiled, lowest_bit
from pellucid_shap.trees.compiled.layout import LEFT, PLAYER, RIGHT, SPLIT

_ROW, _BACKGROUND = 1, 2


@compiled
def by_walking(decisions, first_row, background, weights, is_uniform, trees, layout, beta, scratch, credit):
    """Each row walks a tree with 64 background rows at once, which part only where they must.

    `weights` is (rows or 1, raw outputs or 1, results, background): what each pair's raw credit counts in each result.
    With one weight a pair, each raw output is its own result. `credit` is (rows, results, players, players + 1 or 1).
    """
    nodes, _, starts, values, outputs = layout
    # A stack; the players that the path has taken; and for each player, from which of the two rows.
    pending, taken, source = scratch
    pairs = credit.shape[3] > 1
    none = np.int64(0)
    size = weights.shape[3]
    shared = weights.shape[1] == 1 and weights.shape[2] == 1
    for tree in trees:
        for row in range(len(credit)):
            word = (first_row + row) >> 6
            shift = (first_row + row) & 63
            for group in range((size + 63) // 64):
                in_group = size - 64 * group
                top = _push(pending, none, starts[tree], -1 if in_group >= 64 else (1 << in_group) - 1, none, none)
                count = none
                from_row = 0
                while top:
                    top -= 1
                    node, together, wanted, last = pending[top, 0], pending[top, 1], pending[top, 2], pending[top, 3]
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
                                top = _push(pending, top, other, apart, count, none)
                            else:
                                top = _push(pending, top, other, apart, count, player << 2 | _BACKGROUND)
                                top = _push(pending, top, row_child, apart, count, player << 2 | _ROW)
                            together = together ^ apart
                        node = row_child
                    if not (together and count):
                        continue
                    for column in range(values.shape[1]):
                        if values[~node, column] == 0:
                            continue
                        raw = outputs[tree] + column
                        for result in range(weights.shape[2]):
                            if is_uniform:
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


@compiled
def _push(pending, top, node, together, taken, last):
    """A node, the background rows that get there, how many players are taken, and one more to take."""
    pending[top, 0] = node
    pending[top, 1] = together
    pending[top, 2] = taken
    pending[top, 3] = last
    return top + 1
