"""Path-dependent Shapley values, by quadrature, with rows as the lanes of a vector.

A Shapley value is the integral over t of the game's slope, when each player is present with probability t. A row
then goes left at a node with a probability `a`: the cover's share if it has already left the path on that player,
and otherwise nearer its own way. So one pass gives, at each t, the chance P of reaching a node and the expected
value U below it, and the node credits its player with P (U_left - U_right) times the slope of `a`. All of P, a and
U are weighted means, so no depth loses digits; and the integrand is a polynomial, so Gauss's rule is exact.

P is the same for all outputs. U is computed only for those in which a node's leaves differ, which in a forest of many
classes are few.
"""

import numpy as np

from pellucid.toolkit import compiled
from pellucid_shap.trees.compiled.lanes import choose, load, store
from pellucid_shap.trees.compiled.layout import ABOVE, LEFT, LEFT_SHARE, PARENT, PLACE, PLAYER, REACH, RIGHT, SPLIT


@compiled
def path_dependent(decisions, spans, trees, layout, constants, quadrature, scratch, gains, credit):
    """Add the credit of each tree's span of rows. `decisions` is (splits, blocks) of one bit a lane.

    `credit` is (outputs, players, entries, blocks, lanes). A player's first entry is its value. With room for `gains`,
    half of each interaction that it completes follows.
    """
    nodes, shares, starts, _, outputs = layout
    points, times, weights = quadrature
    # By place: the rows that are still on the path, and for each point a vector of P, and one of each output's U.
    on_path, chances, means, factors = scratch
    _, players, entries, blocks, lanes = credit.shape
    like = decisions[0, 0]
    room = times.shape[1]
    width = constants.shape[1]
    spare = len(on_path) * width * room
    zero = choose(0, 0.0, 0.0, like)
    for tree in trees:
        first = starts[tree]
        end = starts[tree + 1]
        count = points[tree]
        for offset in range(end - first):
            reach = shares[first + offset, REACH]
            for q in range(count):
                scale = 1 / (reach * (1 - times[count, q]) + times[count, q])
                factors[offset, q, 0] = times[count, q] * scale  # The chance that the player is present, on this path.
                factors[offset, q, 1] = weights[count, q] * reach * scale * scale  # Its slope, weighted.

        for block in range(spans[tree, 0] // lanes, (spans[tree, 1] + lanes - 1) // lanes):
            for latest in range(first, end):
                node = np.uint32(latest)  # Unsigned indices need no check for a count from the end.
                place = np.uint32(nodes[node, PLACE])
                below = np.uint32((place | 1) + 1)
                goes_left = np.int64(decisions[np.uint32(nodes[node, SPLIT]), np.uint32(block)])
                arrived = on_path[np.uint32(nodes[node, ABOVE])]
                on_path[below] = arrived & goes_left
                on_path[below + 1] = arrived & ~goes_left
                if nodes[node, LEFT] >= 0 or nodes[node, RIGHT] >= 0:
                    share = shares[node, LEFT_SHARE]
                    pull = choose(on_path[below], 1 - share, choose(on_path[below + 1], -share, 0.0, like), like)
                    for q in range(count):
                        chance = load(chances, place * room + q, like)
                        to_left = chance * (pull * factors[np.uint32(node - first), q, 0] + share)
                        store(chances, below * room + q, to_left)
                        store(chances, (below + 1) * room + q, chance - to_left)
                    continue

                # This node has only leaves, so it is done, and so are its ancestors up to the next node's parent.
                unfinished = nodes[node + 1, PARENT] if node + 1 < end else -1
                while node != np.uint32(unfinished):
                    place = np.uint32(nodes[node, PLACE])
                    below = np.uint32((place | 1) + 1)
                    share = shares[node, LEFT_SHARE]
                    pull = choose(on_path[below], 1 - share, choose(on_path[below + 1], -share, 0.0, like), like)
                    for column in range(width):
                        if constants[node, column, 0] == constants[node, column, 1]:
                            continue
                        # A side with a constant has one spare vector for all points. This takes no branch.
                        store(means, spare, zero + constants[node, column, 0])
                        store(means, spare + 1, zero + constants[node, column, 1])
                        left_step = np.isnan(constants[node, column, 0])
                        right_step = np.isnan(constants[node, column, 1])
                        left = spare + left_step * ((below * width + column) * room - spare)
                        right = spare + 1 + right_step * (((below + 1) * width + column) * room - spare - 1)
                        total = zero
                        for q in range(count):
                            on_right = load(means, right + q * right_step, like)
                            gap = load(means, left + q * left_step, like) - on_right
                            to_left = pull * factors[np.uint32(node - first), q, 0] + share
                            store(means, (place * width + column) * room + q, on_right + to_left * gap)
                            gain = load(chances, place * room + q, like) * gap * factors[np.uint32(node - first), q, 1]
                            total = total + gain
                            if gains is not None:
                                store(gains, q, gain * pull)
                        at = ((outputs[tree] + column) * players + nodes[node, PLAYER]) * entries * blocks + block
                        store(credit, at, load(credit, at, like) + total * pull)
                        if gains is not None:
                            _interact(credit, at, np.int64(node), layout, on_path, times[count, :count], gains, like)
                    node = np.uint32(nodes[node, PARENT])


@compiled
def _interact(credit, at, node, layout, on_path, times, gains, like):
    """The gain's slope for each other player above, which its last edge there determines."""
    nodes, shares, _, _, _ = layout
    child = node
    while nodes[child, PARENT] >= 0:
        ancestor = np.int64(nodes[child, PARENT])
        place = nodes[child, PLACE]
        player = nodes[ancestor, PLAYER]
        later = node
        while nodes[later, PLAYER] != player:
            later = np.int64(nodes[later, PARENT])
        if later == ancestor:
            reach = shares[ancestor, REACH] * abs(place % 2 - shares[ancestor, LEFT_SHARE])
            entry = at + (1 + player) * credit.shape[3]
            total = load(credit, entry, like)
            for q, t in enumerate(times):
                slope = choose(on_path[place], 0.5 * (1 - reach) / (reach * (1 - t) + t), -0.5 / (1 - t), like)
                total = total + load(gains, q, like) * slope
            store(credit, entry, total)
        child = ancestor
