"""Rows that answer all of a tree's questions alike get the same credit from it, so one of them can stand for all."""

import numpy as np

from pellucid.toolkit import compiled

MAX_SPLITS = 64  # A row's answers are one word.
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, for Fibonacci hashing.


@compiled
def group(decisions, splits, rows, reduced):
    """Returns each row's group and their number, and writes the groups' answers to these `splits` into `reduced`."""
    keys = np.zeros(64 * ((rows + 63) // 64), np.uint64)
    answers = np.empty(64, np.uint64)
    for word in range(len(keys) // 64):
        answers[:] = 0
        for number, split in enumerate(splits):
            answers[number] = decisions[split, word]
        _transpose(answers)
        keys[64 * word : 64 * word + 64] = answers

    bits = int(np.log2(rows)) + 2
    table = np.full(1 << bits, -1, np.int32)
    groups = np.empty(rows, np.uint32)
    count = 0
    for row in range(rows):
        key = keys[row]
        slot = key * _HASH_FACTOR >> np.uint64(64 - bits)
        while table[slot] >= 0 and keys[np.uint32(table[slot])] != key:
            slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
        if table[slot] < 0:
            table[slot] = count
            keys[count] = key
            count += 1
        groups[row] = table[slot]

    for word in range((count + 63) // 64):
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
            source = by_group[output, player]
            target = credit[output, player]
            for row in range(len(groups)):
                target[row] += source[groups[row]]
            source[: 64 * ((count + 63) // 64)] = 0
