"""The raw output of trees for rows that are mixed from an explained row and background rows, 64 of them in a word."""

import numpy as np

from pellucid.toolkit import compiled, flip_planes, transpose_bits
from pellucid_shap.trees.compiled.lanes import WORDS, send_left
from pellucid_shap.trees.compiled.layout import LEFT, PLAYER, RIGHT, SPLIT


@compiled
def transpose(bits, chosen, planes, numbers, transposed):
    """Bit i of `transposed[j]` becomes bit j of `bits[chosen[i]]`. It is seen as uint16, as `numbers` sees `planes`."""
    for group in range((len(chosen) + 15) // 16):
        for plane in range(16):
            line = chosen[min(16 * group + plane, len(chosen) - 1)]
            for word in range(bits.shape[1]):
                planes[plane, word] = bits[line, word]
        transpose_bits(planes, bits.shape[1])
        for bit in range(len(transposed)):
            transposed[bit, group] = numbers[np.uint32(bit & 15), np.uint32(bit >> 4)]


@compiled
def add_trees(layout, order, bits, mixes, scratch, totals):
    """Add each mixed row's leaves to `totals`: (batches, outputs, rows in the order that `transpose_bits` gives).

    `mixes` holds the background rows' decisions and where the explained row's differ, both as (splits, blocks); the
    block of each vector of words, as (batches, vectors); and where a player is taken from the explained row, as
    (batches, players, words). The trees come in an `order` of their outputs, and their leaves' numbers need `bits`.
    """
    nodes, _, starts, values, outputs = layout
    others, flips, blocks, taken = mixes
    planes, numbers, reach, pending, leaves, fields = scratch
    for batch in range(len(totals)):
        of_batch = others, flips, blocks[batch], taken[batch]
        done = 0
        while done < len(order):  # Up to three trees share the 16 bits of a row's number.
            output = outputs[order[done]]
            planes.fill(0)
            shift = 0
            for slot in range(3):
                tree = order[min(done, len(order) - 1)]
                fits = done < len(order) and outputs[tree] == output and shift + bits[tree] <= 16
                fields[slot, 0] = shift
                fields[slot, 1] = (1 << bits[tree]) - 1 if fits else 0
                for column in range(values.shape[1]):
                    leaves[column, slot, 0] = 0
                if fits:
                    room = reach, pending, planes[shift:], leaves[:, slot]
                    _number_leaves(starts[tree], nodes, values, of_batch, room)
                    shift += bits[tree]
                    done += 1
            transpose_bits(planes, planes.shape[1])
            for column in range(values.shape[1]):
                _add_leaves(numbers, fields, leaves[column], totals[batch, output + column])


@compiled
def _add_leaves(numbers, fields, leaves, totals):
    """Each of the `fields` of a row's number has a shift and a mask, and picks a leaf of one of three trees."""
    first, first_mask = leaves[0], fields[0, 1]
    second, second_shift, second_mask = leaves[1], fields[1, 0], fields[1, 1]
    third, third_shift, third_mask = leaves[2], fields[2, 0], fields[2, 1]
    for row in range(len(numbers)):
        number = np.uint64(numbers[row])
        of_others = second[number >> second_shift & second_mask] + third[number >> third_shift & third_mask]
        totals[row] += first[number & first_mask] + of_others


@compiled
def _number_leaves(root, nodes, values, mixes, room):
    """List the values of the leaves that any row reaches, and write the number of each row's leaf into the planes.

    All rows start with number 0. Those that turn right at a node change from its first leaf to the first on that side.
    """
    others, flips, blocks, taken = mixes
    reach, pending, planes, leaves = room
    words = planes.shape[1]
    for word in range(words):
        reach[0, word] = ~np.uint64(0)
    node = np.int64(root)
    top = 0
    count = 0
    while top >= 0:
        while node >= 0 and _has_rows(reach, top):
            split = np.uint32(nodes[node, SPLIT])
            for vector, block in enumerate(blocks):
                here = top * words + WORDS * vector
                taken_at = nodes[node, PLAYER] * words + WORDS * vector
                send_left(reach, here, here + words, taken, taken_at, others[split, block], flips[split, block])
            pending[top, 0] = nodes[node, RIGHT]
            pending[top, 1] = count
            top += 1
            node = np.int64(nodes[node, LEFT])
        if node < 0 and _has_rows(reach, top):
            for column in range(values.shape[1]):
                leaves[column, count] = values[~node, column]
            count += 1
        top -= 1
        node = pending[top, 0]
        changed = pending[top, 1] ^ count if top >= 0 else 0
        flip_planes(planes, changed, reach, top)


@compiled
def _has_rows(reach, top):
    for word in range(reach.shape[1]):  # noqa: SIM110 - Numba has no `any`.
        if reach[np.uint32(top), word]:
            return True
    return False
