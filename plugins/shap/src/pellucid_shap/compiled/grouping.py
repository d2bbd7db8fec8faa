"""Rows that answer all of a tree's questions alike get the same credit from it, so one of them can stand for all."""

import numpy as np

from pellucid.toolkit import compiled

MAX_SPLITS = 64  # A row's answers are one word.


@compiled
def group(decisions, splits, rows, reduced):
    """Returns each row's group and their number, and writes the groups' answers to these `splits` into `reduced`."""
    keys, answers = np.zeros(64 * -(-rows // 64), np.uint64), np.empty(64, np.uint64)
    for word in range(len(keys) // 64):
        answers[:] = 0
        for number, split in enumerate(splits):
            answers[number] = decisions[split, word]
        _transpose(answers)
        keys[64 * word : 64 * word + 64] = answers

    bits = int(np.log2(rows)) + 2
    table, groups, count = np.full(1 << bits, -1, np.int32), np.empty(rows, np.uint32), 0
    for row in range(rows):
        key = keys[row]
        slot = key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
        while table[slot] >= 0 and keys[np.uint32(table[slot])] != key:
            slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
        if table[slot] < 0:
            table[slot], keys[count], count = count, key, count + 1
        groups[row] = table[slot]

    for word in range(-(-count // 64)):
        answers[:] = keys[64 * word : 64 * word + 64]
        _transpose(answers)
        for number, split in enumerate(splits):
            reduced[split, word] = answers[number]
    return groups, count


@compiled
def _transpose(words):
    """A square of 64 x 64 bits, by swapping ever smaller blocks."""
    mask = np.uint64(0xFFFFFFFF)
    for size in (32, 16, 8, 4, 2, 1):
        shift = np.uint64(size)
        for start in range(0, 64, 2 * size):
            for offset in range(size):
                low = np.uint64(start + offset)
                swapped = (words[low] >> shift ^ words[low + shift]) & mask
                words[low] ^= swapped << shift
                words[low + shift] ^= swapped
        mask ^= mask << (shift >> np.uint64(1))


@compiled
def share_out(by_group, count, groups, outputs, players, credit):
    """Add each group's credit to its rows, and clear it. Both are (outputs, players, groups or rows)."""
    for output in outputs:
        for player in players:
            source, target = by_group[output, player], credit[output, player]
            for row in range(len(groups)):
                target[row] += source[groups[row]]
            source[: 64 * -(-count // 64)] = 0
