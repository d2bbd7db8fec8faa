"""Lays the inner nodes out in the order in which they are visited, with all that does not depend on the row."""

import numpy as np

from pellucid.toolkit import compiled

# The columns of a node's row. A child is an inner node's number, or a leaf's number inverted.
SPLIT, PLAYER, LEFT, RIGHT, DEPTH, ABOVE, SLOT, DISTINCT = range(8)


@compiled
def lay_out(roots, left, right, split, player, cover):
    """Returns the nodes, their (left share, reach), where each tree starts, and each leaf's share of its tree's cover.

    ABOVE is the depth just below the last ancestor that splits on the same player, or 0. SLOT numbers the distinct
    players of a path, and DISTINCT counts them down to this node. The reach is the product of the shares of that
    player's edges above.
    """
    nodes = np.empty(((left >= 0).sum(), 8), np.int32)
    shares = np.empty(((left >= 0).sum(), 2))
    starts = np.zeros(len(roots) + 1, np.int64)
    mass = np.zeros(len(left))
    pending = np.empty((len(left) + 1, 4), np.int64)
    path = np.empty(len(left) + 1, np.int64)
    reach = np.ones(len(left) + 1)
    count = 0
    for tree, root in enumerate(roots):
        mass[root] = 1.0
        top = 1
        pending[0] = root, 0, -1, 0
        while top:
            top -= 1
            node, depth, parent, side = pending[top]
            if parent >= 0:
                nodes[parent, side] = count if left[node] >= 0 else ~node
                reach[depth] = shares[parent, 1] * (shares[parent, 0] if side == LEFT else 1 - shares[parent, 0])
            if left[node] < 0:
                continue
            above = depth
            distinct = nodes[parent, DISTINCT] if parent >= 0 else 0
            while above and nodes[path[above - 1], PLAYER] != player[node]:
                above -= 1
            slot = nodes[path[above - 1], SLOT] if above else distinct
            nodes[count, :2] = split[node], player[node]
            nodes[count, DEPTH:] = depth, above, np.int64(slot), distinct + (above == 0)
            both = cover[left[node]] + cover[right[node]]
            share = cover[left[node]] / both if both > 0 else 0.5
            shares[count] = share, reach[above]
            mass[left[node]], mass[right[node]] = mass[node] * share, mass[node] * (1 - share)
            pending[top] = np.int64(right[node]), depth + 1, count, RIGHT
            pending[top + 1] = np.int64(left[node]), depth + 1, count, LEFT
            path[depth] = count
            top = top + 2
            count = count + 1
        starts[tree + 1] = count
    return nodes, shares, starts, mass
