"""Path-dependent Shapley values, by quadrature, with rows as the lanes of a vector.

A Shapley value is the integral over t of the game's slope, when each player is present with probability t. A row
then goes left at a node with a probability `a`: the cover's share if it has already left the path on that player,
and otherwise nearer its own way. So one pass gives, at each t, the chance P of reaching a node and the expected
value U below it, and the node credits its player with P (U_left - U_right) times the slope of `a`. All of P, a and
U are weighted means, so no depth loses digits; and the integrand is a polynomial, so Gauss's rule is exact.
"""

import numpy as np

from pellucid.compiling import compiled
from pellucid_shap.compiled.lanes import choose, load, store
from pellucid_shap.compiled.layout import ABOVE, DEPTH, LEFT, PLAYER, RIGHT, SPLIT


@compiled
def constants(shares, starts, points, times, weights):
    """For each node and point: `a` for a row that goes left and for one that goes right, then their weighted slopes."""
    table, at = np.empty((((starts[1:] - starts[:-1]) * points).sum(), 4)), 0
    for tree, count in enumerate(points):
        for share, reach in shares[starts[tree] : starts[tree + 1]]:
            for q in range(count):
                t = times[count, q]
                present = reach * (1 - t) + t
                hidden, slope = reach * (1 - t) / present, weights[count, q] * reach / present**2
                table[at] = 1 - hidden * (1 - share), hidden * share, slope * (1 - share), -slope * share
                at += 1
    return table


@compiled
def path_dependent(decisions, nodes, shares, starts, points, table, times, values, outputs, pairs, credit):
    """`decisions` is (blocks, splits), and `credit` (blocks, outputs, players, lanes).

    With `pairs`, it has players x (players + 1) entries: for each player, its value and then half of each interaction
    that it completes.
    """
    like, lanes = decisions.dtype.type(0), credit.shape[3]
    depths, most = nodes[:, DEPTH].max() + 2, points.max()
    width = int(np.sqrt(credit.shape[2])) + 1 if pairs else 1
    # By depth: P of the node there, P of its right child and later U of its left one, and U of the last one done.
    scratch = _aligned((3 * depths + 1) * most * lanes)
    second, done, gains = depths * most, 2 * depths * most, 3 * depths * most
    scratch[: most * lanes] = 1
    alive, path, went_right = np.full(depths, -1, np.int64), np.empty(depths, np.int64), np.empty(depths, np.bool_)
    reach, offset = np.ones(depths), 0
    for tree, count in enumerate(points):
        first = starts[tree]
        for block in range(len(decisions) if starts[tree + 1] > first else 0):
            bits = decisions[block]
            for column in range(values.shape[1]):
                own = credit[block, outputs[tree] + column].reshape(-1)
                node, depth, descending = first, 0, True
                while depth >= 0:
                    left, right, share = nodes[node, LEFT], nodes[node, RIGHT], shares[node, 0]
                    goes_left, on_path = np.int64(bits[nodes[node, SPLIT]]), alive[nodes[node, ABOVE]]
                    row, here, below = offset + (node - first) * count, depth * most, (depth + 1) * most
                    if descending and (left >= 0 or right >= 0):
                        for q in range(count):
                            a = choose(
                                on_path, choose(goes_left, table[row + q, 0], table[row + q, 1], like), share, like
                            )
                            chance = load(scratch, here + q, like)
                            to_left = chance * a
                            store(scratch, below + q, to_left if left >= 0 else chance - to_left)
                            store(scratch, second + here + q, chance - to_left)
                        path[depth], went_right[depth] = node, left < 0
                        alive[depth + 1] = on_path & (goes_left if left >= 0 else ~goes_left)
                        reach[depth + 1] = shares[node, 1] * (share if left >= 0 else 1 - share)
                        node, depth = left if left >= 0 else right, depth + 1
                        continue
                    if not descending and not went_right[depth] and right >= 0:
                        for q in range(count):
                            store(scratch, below + q, load(scratch, second + here + q, like))
                            store(scratch, second + here + q, load(scratch, done + q, like))
                        went_right[depth], alive[depth + 1] = True, on_path & ~goes_left
                        reach[depth + 1] = shares[node, 1] * (1 - share)
                        node, depth, descending = right, depth + 1, True
                        continue

                    total = choose(0, 0.0, 0.0, like)
                    left_leaf = total + (values[~left, column] if left < 0 else 0.0)
                    right_leaf = total + (values[~right, column] if right < 0 else 0.0)
                    from_left = done if right < 0 else second + here
                    for q in range(count):
                        value = right_leaf if right < 0 else load(scratch, done + q, like)
                        gap = (left_leaf if left < 0 else load(scratch, from_left + q, like)) - value
                        a = choose(on_path, choose(goes_left, table[row + q, 0], table[row + q, 1], like), share, like)
                        store(scratch, done + q, value + a * gap)
                        gain = (
                            load(scratch, here + q, like)
                            * gap
                            * choose(goes_left, table[row + q, 2], table[row + q, 3], like)
                        )
                        total = total + gain
                        if pairs:
                            store(scratch, gains + q, choose(on_path, gain, 0.0, like))
                    place = nodes[node, PLAYER] * width
                    store(own, place, load(own, place, like) + choose(on_path, total, 0.0, like))
                    if pairs:
                        _interact(
                            own,
                            place,
                            nodes,
                            node,
                            path[:depth],
                            alive,
                            reach,
                            times[count, :count],
                            scratch,
                            gains,
                            like,
                        )
                    depth, descending = depth - 1, False
                    node = path[max(depth, 0)]
        offset += (starts[tree + 1] - first) * count


@compiled
def _interact(own, place, nodes, node, path, alive, reach, times, scratch, gains, like):
    """The gain's slope for each other player above, which its edges there determine."""
    for depth, ancestor in enumerate(path):
        player = nodes[ancestor, PLAYER]
        superseded = player == nodes[node, PLAYER]
        for later in path[depth + 1 :]:
            superseded |= nodes[later, PLAYER] == player
        if not superseded:
            total, r = load(own, place + 1 + player, like), reach[depth + 1]
            for q, t in enumerate(times):
                slope = choose(alive[depth + 1], 0.5 * (1 - r) / (r * (1 - t) + t), -0.5 / (1 - t), like)
                total = total + load(scratch, gains + q, like) * slope
            store(own, place + 1 + player, total)


@compiled
def _aligned(size):
    """A vector that straddles two cache lines takes twice as long to load."""
    room = np.empty(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size]
