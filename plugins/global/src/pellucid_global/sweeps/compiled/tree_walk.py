"""The compiled loop of `large_trees`. It needs Numba, and loads only if that is installed and the work is large."""

import numpy as np

from pellucid.toolkit import compiled, lowest_bit

SPLIT, LEFT, RIGHT, FIRST_ENTRY, END_ENTRY = range(5)  # The columns of `nodes`.


@compiled
def walk(decisions, first_row, nodes, roots, outputs, values, firsts, strips, masks, totals):
    """Add each leaf's value to `totals` (rows, strips, 64, outputs), as steps along each strip of 64 grid points.

    A node's entries are the `strips` that change its column, with the `masks` of their points that go left. A row
    follows its own path once, and only the points that part from it walk on by themselves. `firsts` (rows, outputs)
    gets the row's own leaves, which all other points share.
    """
    staying = np.full(totals.shape[1], -1, np.int64)  # For each strip, the points that are still on the row's path.
    touched = np.empty(totals.shape[1], np.int64)
    pending = np.empty((len(nodes), 2), np.int64)
    for tree, root in enumerate(roots):
        for row in range(len(totals)):
            bits = decisions[(first_row + row) >> 6]
            shift = (first_row + row) & 63
            leaf = root
            while nodes[leaf, SPLIT] >= 0:
                leaf = nodes[leaf, RIGHT - (bits[nodes[leaf, SPLIT]] >> shift & 1)]
            for column in range(values.shape[1]):
                firsts[row, outputs[tree] + column] += values[leaf, column]
            fork, count = root, 0
            while fork != leaf:
                goes_left = bits[nodes[fork, SPLIT]] >> shift & 1
                for entry in range(nodes[fork, FIRST_ENTRY], nodes[fork, END_ENTRY]):
                    strip = strips[entry]
                    parting = staying[strip] & (masks[entry] ^ -goes_left)
                    if not parting:
                        continue
                    if staying[strip] == -1:
                        touched[count] = strip
                        count += 1
                    staying[strip] ^= parting
                    pending[0, 0] = nodes[fork, LEFT + goes_left]
                    pending[0, 1] = parting
                    top = 1
                    while top:
                        top -= 1
                        node = pending[top, 0]
                        points = pending[top, 1]
                        while nodes[node, SPLIT] >= 0:
                            left = -(bits[nodes[node, SPLIT]] >> shift & 1)
                            for other in range(nodes[node, FIRST_ENTRY], nodes[node, END_ENTRY]):
                                left = masks[other] if strips[other] == strip else left
                            if points & left and points & ~left:
                                pending[top, 0] = nodes[node, RIGHT]
                                pending[top, 1] = points & ~left
                                top += 1
                                points &= left
                            node = nodes[node, LEFT if points & left else RIGHT]
                        # A run of points steps up where it starts, and down where it ends.
                        edges = points ^ (points << 1)
                        sign = 1.0
                        while edges:
                            place = lowest_bit(edges)
                            for column in range(values.shape[1]):
                                change = values[node, column] - values[leaf, column]
                                totals[row, strip, place, outputs[tree] + column] += sign * change
                            edges &= edges - 1
                            sign = -sign
                fork = nodes[fork, RIGHT - goes_left]
            for strip in touched[:count]:
                staying[strip] = -1
