"""Lays the inner nodes out in the order in which they are visited, with all that does not depend on the row."""

import numpy as np

from pellucid.toolkit import compiled

# The columns of a node's row.
SPLIT, PLAYER = 0, 1
LEFT, RIGHT = 2, 3  # A child is an inner node's number, or a leaf's number inverted.
PARENT = 4  # -1 at a root.
PLACE = 5  # Twice the depth, and one more for a right child. The loops keep their interim results by place.
ABOVE = 6  # The place just below the last ancestor that splits on the same player, or 0.
SLOT = 7  # Numbers the distinct players of a path.
DISTINCT = 8  # Counts them down to this node.
COLUMNS = 9

# The columns of a node's shares of the cover.
LEFT_SHARE = 0  # Of the node's own.
REACH = 1  # The product of the shares of its player's edges above.
MASS = 2  # The product of the shares of all edges above.


@compiled
def lay_out(roots, children, split, player, left_share, pending, nodes, shares, starts):
    """Fill `nodes`, their `shares`, and where each tree `starts`. Each node comes before those below it.

    `pending` is a stack of three numbers: a node, its parent's new number, and its place.
    """
    count = 0
    for tree in range(len(roots)):
        pending[0, 0] = roots[tree]
        pending[0, 1] = -1
        pending[0, 2] = 0
        top = 1
        while top:
            top -= 1
            node = pending[top, 0]
            parent = pending[top, 1]
            place = pending[top, 2]
            nodes[count, SPLIT] = split[node]
            nodes[count, PLAYER] = player[node]
            nodes[count, PARENT] = parent
            nodes[count, PLACE] = place
            nodes[count, ABOVE] = 0
            nodes[count, SLOT] = nodes[parent, DISTINCT] if place else 0
            nodes[count, DISTINCT] = nodes[count, SLOT] + 1
            shares[count, LEFT_SHARE] = left_share[node]
            shares[count, REACH] = 1.0
            shares[count, MASS] = 1.0
            if place:
                nodes[parent, LEFT + place % 2] = count
                shares[count, MASS] = shares[parent, MASS] * abs(place % 2 - shares[parent, LEFT_SHARE])

            while place and nodes[parent, PLAYER] != player[node]:
                place = nodes[parent, PLACE]
                parent = nodes[parent, PARENT]
            if place:
                nodes[count, ABOVE] = place
                nodes[count, SLOT] = nodes[parent, SLOT]
                nodes[count, DISTINCT] -= 1
                shares[count, REACH] = shares[parent, REACH] * abs(place % 2 - shares[parent, LEFT_SHARE])

            for side in range(1, -1, -1):
                nodes[count, LEFT + side] = children[node, side]
                if children[node, side] >= 0:
                    pending[top, 0] = children[node, side]
                    pending[top, 1] = count
                    pending[top, 2] = 2 * (nodes[count, PLACE] // 2 + 1) + side
                    top += 1
            count += 1
        starts[tree + 1] = count


@compiled
def find_constants(nodes, values, constants):
    """For each node, output and side: the value that all leaves on that side have, or NaN if they differ."""
    for node in range(len(nodes) - 1, -1, -1):
        for column in range(values.shape[1]):
            for side in range(2):
                child = nodes[node, LEFT + side]
                if child < 0:
                    constant = values[~child, column]
                elif constants[child, column, 0] == constants[child, column, 1]:
                    constant = constants[child, column, 0]
                else:
                    constant = np.nan
                constants[node, column, side] = constant
