"""Rows that answer all of a fragment's questions alike get the same credit from it, so one can stand for all."""

import numpy as np

from pellucid.toolkit import compiled, transpose_bits
from pellucid_shap.trees.compiled.lanes import choose, load, store

ENTRIES = 8
_WORD = np.uint8(0)  # It has a bit for each of so many lanes.
KEY_BITS = 16  # A row's answers to a fragment's questions are one number of this size.
SPLIT, FLIP, BIT = range(3)  # The columns of an edge. A question's answer is yes if that of any of its edges is.


@compiled
def group(decisions, rows, edges, edge_starts, answers, keys, group_of_key, groups, group_keys, spans):
    """Number the groups of each fragment in turn. Each fragment's span of groups starts at a multiple of 64.

    `keys` is `answers`, seen as 16-bit numbers. `groups` gets each row's, and `group_keys` the key of each, laid out as
    `transpose_bits` lays them out. `group_of_key` must start at -1.
    """
    words = (rows + 63) // 64
    count = 0
    for fragment in range(len(groups)):
        for bit in range(KEY_BITS):
            for word in range(words):
                answers[bit, word] = 0
        for edge in range(edge_starts[fragment], edge_starts[fragment + 1]):
            split = np.uint64(edges[edge, SPLIT])
            flip = np.uint64(edges[edge, FLIP])
            question = np.uint64(edges[edge, BIT])
            for word in range(words):
                answers[question, word] |= decisions[split, word] ^ flip
        transpose_bits(answers, words)

        first = count
        for row in range(rows):
            key = keys[row & 15, row >> 4]
            number = group_of_key[key]
            if number < first:
                number = group_of_key[key] = count
                group_keys[count & 15, count >> 4] = key
                count += 1
            groups[fragment, row] = number
        spans[fragment, 0] = first
        spans[fragment, 1] = count
        count += -count % 64
    return count


@compiled
def add_weights(groups, weights, group_weights):
    """Add each row's weight to its group in each fragment."""
    for fragment in range(len(groups)):
        for row in range(len(weights)):
            group_weights[groups[fragment, row]] += weights[row]


@compiled
def share_out(by_group, groups, spans, targets, members, vectors, credit):
    """Add each group's credit to its rows, as vectors of 8 neighbouring entries. `credit` is (blocks, rows, 8).

    `by_group` is (a fragment's own entries, groups), and `targets` says which of all entries each of them is, or -1.
    """
    for block in range(len(credit)):
        count = 0
        for fragment in range(len(groups)):
            is_member = False
            for own in range(len(by_group)):
                if targets[fragment, own] // ENTRIES == block:
                    lane = np.uint32(targets[fragment, own] % ENTRIES)
                    for number in range(np.uint32(spans[fragment, 0]), np.uint32(spans[fragment, 1])):
                        if not is_member:
                            store(vectors, number, choose(0, 0.0, 0.0, _WORD))
                        vectors[number, lane] = by_group[own, number]
                    is_member = True
            members[count] = fragment
            count += is_member

        for row in range(credit.shape[1] if count else 0):
            total = load(credit, block * credit.shape[1] + row, _WORD)
            for member in range(count):
                total = total + load(vectors, groups[members[member], row], _WORD)
            store(credit, block * credit.shape[1] + row, total)
