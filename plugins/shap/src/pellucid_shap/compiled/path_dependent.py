"""Path-dependent Shapley values, by quadrature, with rows as the lanes of a vector.

A Shapley value is the integral over t of the game's slope, when each player is present with probability t. A row
then goes left at a node with a probability `a`: the cover's share if it has already left the path on that player,
and otherwise nearer its own way. So one pass gives, at each t, the chance P of reaching a node and the expected
value U below it, and the node credits its player with P (U_left - U_right) times the slope of `a`. All of P, a and
U are weighted means, so no depth loses digits; and the integrand is a polynomial, so Gauss's rule is exact.
"""

import numpy as np

from pellucid.toolkit import compiled
from pellucid_shap.compiled.lanes import choose, load, store
from pellucid_shap.compiled.layout import ABOVE, LEFT, PLAYER, RIGHT, SPLIT


@compiled
def constants(shares, starts, points, times, weights):
    """For each node and point: the chance that a row still on the path follows the cover, and its weighted slope."""
    table = np.empty(2 * ((starts[1:] - starts[:-1]) * points).sum())
    at = 0
    for tree, count in enumerate(points):
        for reach in shares[starts[tree] : starts[tree + 1], 1]:
            for q in range(count):
                t = times[count, q]
                present = reach * (1 - t) + t
                table[at] = reach * (1 - t) / present
                table[at + 1] = weights[count, q] * reach / present**2
                at += 2
    return table


@compiled
def path_dependent(decisions, blocks, trees, nodes, starts, values, outputs, depths, shares, quadrature, pairs, credit):
    """`decisions` is (splits, blocks) of one bit a lane, and `credit` is (outputs, players, rows).

    With `pairs`, each player has 1 + players entries: its value, then half of each interaction that it completes.
    """
    points, offsets, table, times = quadrature
    like = decisions.dtype.type(0)
    max_points = times.shape[1]
    stride = credit.shape[2] // (8 * decisions.itemsize)
    width = int(np.sqrt(credit.shape[1])) + 1 if pairs else 1
    # By depth: P of the left child, P of the right child, and U of the left child. Then U of the last node done.
    scratch = _aligned((3 * depths + 2) * max_points * 8 * decisions.itemsize)
    done = 3 * depths * max_points
    gains = (3 * depths + 1) * max_points
    scratch[: max_points * 8 * decisions.itemsize] = 1
    alive = np.full(depths, -1, np.int64)
    path = np.empty(depths, np.int64)
    went_right = np.zeros(depths, np.int64)
    reach = np.ones(depths)
    zero = choose(0, 0.0, 0.0, like)
    for tree in trees:
        first = starts[tree]
        count = points[tree]
        for column in range(values.shape[1]):
            output_credit = credit[outputs[tree] + column].reshape(-1)
            for block in range(blocks):
                node = first
                depth = 0
                descending = True
                while depth >= 0:
                    at = np.uint64(node)
                    level = np.uint64(depth)
                    left = nodes[at, LEFT]
                    right = nodes[at, RIGHT]
                    share = shares[at, 0]
                    goes_left = np.int64(decisions[np.uint32(nodes[at, SPLIT]), block])
                    on_path = alive[np.uint32(nodes[at, ABOVE])]
                    row = offsets[tree] + 2 * (node - first) * count
                    here = (3 * depth + went_right[level]) * max_points
                    below = 3 * (depth + 1) * max_points
                    # The row goes left with the chance `sure + hidden * unsure`.
                    sure = choose(on_path, choose(goes_left, 1.0, 0.0, like), share, like)
                    unsure = choose(on_path, choose(goes_left, share - 1, share, like), 0.0, like)
                    if descending and (left >= 0 or right >= 0):
                        for q in range(count):
                            chance = load(scratch, here + q, like)
                            to_left = chance * (sure + unsure * table[np.uint64(row + 2 * q)])
                            store(scratch, below + q, to_left)
                            store(scratch, below + max_points + q, chance - to_left)
                        turn = left < 0
                    elif not descending and not went_right[depth + 1] and right >= 0:
                        turn = True
                    else:
                        total = zero
                        left_leaf = zero + (values[np.uint32(~left), column] if left < 0 else 0.0)
                        right_leaf = zero + (values[np.uint32(~right), column] if right < 0 else 0.0)
                        into = done if went_right[level] else (3 * depth + 2) * max_points
                        for q in range(count):
                            value = right_leaf if right < 0 else load(scratch, done + q, like)
                            gap = (left_leaf if left < 0 else load(scratch, below + 2 * max_points + q, like)) - value
                            store(scratch, into + q, value + (sure + unsure * table[np.uint64(row + 2 * q)]) * gap)
                            gain = load(scratch, here + q, like) * gap * table[np.uint64(row + 2 * q + 1)]
                            total = total + gain
                            if pairs:
                                store(scratch, gains + q, zero - gain * unsure)
                        place = nodes[at, PLAYER] * width * stride + block
                        store(output_credit, place, load(output_credit, place, like) - total * unsure)
                        if pairs:
                            above = path[:depth], alive, reach
                            _interact(
                                output_credit,
                                place,
                                stride,
                                nodes,
                                node,
                                above,
                                times[count, :count],
                                scratch,
                                gains,
                                like,
                            )
                        node = path[max(depth - 1, 0)]
                        depth = depth - 1
                        descending = False
                        continue
                    path[level] = node
                    went_right[depth + 1] = turn
                    alive[depth + 1] = on_path & (~goes_left if turn else goes_left)
                    reach[depth + 1] = shares[at, 1] * (1 - share if turn else share)
                    node = np.int64(right if turn else left)
                    depth = depth + 1
                    descending = True


@compiled
def _interact(output_credit, place, stride, nodes, node, above, times, scratch, gains, like):
    """The gain's slope for each other player above, which its edges there determine."""
    path, alive, reach = above
    for depth, ancestor in enumerate(path):
        player = nodes[ancestor, PLAYER]
        superseded = player == nodes[node, PLAYER]
        for later in path[depth + 1 :]:
            superseded |= nodes[later, PLAYER] == player
        if not superseded:
            total = load(output_credit, place + (1 + player) * stride, like)
            player_reach = reach[depth + 1]
            for q, t in enumerate(times):
                slope = choose(
                    alive[depth + 1], 0.5 * (1 - player_reach) / (player_reach * (1 - t) + t), -0.5 / (1 - t), like
                )
                total = total + load(scratch, gains + q, like) * slope
            store(output_credit, place + (1 + player) * stride, total)


@compiled
def _aligned(size):
    """A vector that straddles two cache lines takes twice as long to load."""
    room = np.empty(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size]
