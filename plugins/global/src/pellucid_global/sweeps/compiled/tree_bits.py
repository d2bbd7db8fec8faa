"""Compiled loops that send many rows through a small tree at once, as the bits of words."""

import numpy as np

from pellucid.toolkit import compiled, flip_planes, transpose_bits

SPLIT, LEFT, RIGHT = range(3)  # The columns of `nodes`.


@compiled
def predict(trees, decisions, slot_of_split, lines, scratch, totals):
    """Add each tree's leaves to `totals`: (copies, outputs, rows), with the rows as `transpose_bits` orders them.

    A split that has a slot is one that the copies change. It is then decided by `decisions[lines[copy, slot]]`.
    """
    nodes, starts, values, outputs = trees
    planes, numbers, reach, pending, leaves, reached = scratch
    for tree in range(len(outputs)):
        for copy in range(len(totals)):
            is_new = copy == 0
            node = starts[tree]
            while not is_new and node < starts[tree + 1]:
                slot = slot_of_split[nodes[node, SPLIT]]
                is_new = slot >= 0 and lines[copy, slot] != lines[copy - 1, slot]
                node += 1
            if is_new:  # Along a grid, few steps pass any threshold of this tree.
                _number_leaves(
                    starts[tree], trees, decisions, slot_of_split, lines[copy], reach, pending, planes, leaves
                )
                for column in range(values.shape[1]):
                    of_leaves = leaves[column]
                    of_rows = reached[column]
                    for row in range(len(numbers)):
                        of_rows[row] = of_leaves[numbers[row]]
            for column in range(values.shape[1]):
                total = totals[copy, outputs[tree] + column]
                for row in range(len(numbers)):
                    total[row] += reached[column, row]


@compiled
def _number_leaves(root, trees, decisions, slot_of_split, lines, reach, pending, planes, leaves):
    """List the values of the `leaves` from left to right, and write the number of each row's leaf into `planes`.

    All rows start with number 0. Those that turn right at a node change from its first leaf to the first on that side.
    """
    nodes, _, values, _ = trees
    words = decisions.shape[1]
    for word in range(words):
        reach[0, word] = ~np.uint64(0)
    for bit in range(len(planes)):
        for word in range(words):
            planes[bit, word] = 0
    node = np.int64(root)
    top = 0
    count = 0
    while top >= 0:
        while nodes[node, LEFT] >= 0:
            split = nodes[node, SPLIT]
            line = np.uint32(split if slot_of_split[split] < 0 else lines[slot_of_split[split]])
            for word in range(words):
                goes_left = reach[np.uint32(top), word] & decisions[line, word]
                reach[np.uint32(top + 1), word] = goes_left
                reach[np.uint32(top), word] ^= goes_left
            pending[top, 0] = nodes[node, RIGHT]
            pending[top, 1] = count
            top += 1
            node = np.int64(nodes[node, LEFT])
        for column in range(values.shape[1]):
            leaves[column, count] = values[node, column]
        count += 1
        top -= 1
        node = pending[top, 0]
        changed = pending[top, 1] ^ count if top >= 0 else 0
        flip_planes(planes, changed, reach, top)
    transpose_bits(planes, words)
