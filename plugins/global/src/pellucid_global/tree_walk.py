"""The compiled loop of `tree_sweep`. It needs Numba, and loads only if that is installed and the work is large."""

import numpy as np

from pellucid.toolkit import compiled, lowest_bit


@compiled
def walk(decisions, nodes, roots, outputs, values, firsts, strips, masks, totals):
    """Add each leaf's value to `totals` (rows, strips, 64, outputs), as steps along each strip of 64 grid points.

    A node is its (split, left, right, first entry, last entry). Its entries are the `strips` that change its column,
    with the `masks` of their points that go left. A row follows its own path once, and only the points that part
    from it walk on by themselves. `firsts` (rows, outputs) gets the row's own leaves, which all other points share.
    """
    staying, touched = np.full(totals.shape[1], -1, np.int64), np.empty(totals.shape[1], np.int64)
    pending = np.empty((len(nodes), 2), np.int64)
    for tree, root in enumerate(roots):
        for row in range(len(totals)):
            bits, shift = decisions[row >> 6], row & 63
            leaf = root
            while nodes[leaf, 0] >= 0:
                leaf = nodes[leaf, 2 - (bits[nodes[leaf, 0]] >> shift & 1)]
            for column in range(values.shape[1]):
                firsts[row, outputs[tree] + column] += values[leaf, column]
            fork, count = root, 0
            while fork != leaf:
                goes_left = bits[nodes[fork, 0]] >> shift & 1
                for entry in range(nodes[fork, 3], nodes[fork, 4]):
                    strip = strips[entry]
                    parting = staying[strip] & (masks[entry] ^ -goes_left)
                    if not parting:
                        continue
                    if staying[strip] == -1:
                        touched[count], count = strip, count + 1
                    staying[strip] ^= parting
                    pending[0], top = (np.int64(nodes[fork, 1 + goes_left]), parting), 1
                    while top:
                        top -= 1
                        node, points = pending[top]
                        while nodes[node, 0] >= 0:
                            left = -(bits[nodes[node, 0]] >> shift & 1)
                            for other in range(nodes[node, 3], nodes[node, 4]):
                                left = masks[other] if strips[other] == strip else left
                            if points & left and points & ~left:
                                pending[top], top = (np.int64(nodes[node, 2]), points & ~left), top + 1
                                points &= left
                            node = nodes[node, 1 if points & left else 2]
                        edges, sign = points ^ (points << 1), 1.0
                        while edges:
                            place = lowest_bit(edges)
                            for column in range(values.shape[1]):
                                totals[row, strip, place, outputs[tree] + column] += sign * (
                                    values[node, column] - values[leaf, column]
                                )
                            edges, sign = edges & (edges - 1), -sign
                fork = nodes[fork, 2 - goes_left]
            for strip in touched[:count]:
                staying[strip] = -1
