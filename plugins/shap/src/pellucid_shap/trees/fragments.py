"""Cuts trees into fragments, each of which asks a row so few questions that most rows answer like some other.

Shapley values add up over leaves, so a tree's are the sum of its fragments'. A fragment is a connected piece of a tree,
in which all that is cut off is a leaf of value zero. Above it stands a chain with one node for each player on the way
down, which asks whether the row fails any of that player's splits there.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import attrs
import numpy as np

from pellucid.data import batches
from pellucid.toolkit import transpose_bits
from pellucid_shap.trees.calls import Layout, Rows, aligned_zeros
from pellucid_shap.trees.compiled.grouping import ENTRIES, KEY_BITS, add_weights, group, share_out
from pellucid_shap.trees.compiled.layout import (
    ABOVE,
    DISTINCT,
    LEFT,
    LEFT_SHARE,
    PARENT,
    PLACE,
    PLAYER,
    RIGHT,
    SLOT,
    SPLIT,
)

_AT_ONCE = 16  # Fragments in one call of the loops. Their groups' credit stays in the cache.


class Groups(NamedTuple):
    """The groups of some fragments, end to end, each as one row."""

    rows: Rows
    of_rows: np.ndarray  # (fragments, rows): each row's group
    end: int  # Of the last span, rounded up to a whole word.

    def weights(self, row_weights: np.ndarray) -> np.ndarray:
        weights = np.zeros(self.end)
        add_weights(self.of_rows, row_weights, weights)
        return weights


@attrs.frozen(eq=False)
class Fragments:
    """In `layout`, each fragment is a tree with its own numbers for its questions and players."""

    layout: Layout
    edges: np.ndarray  # The splits that make up the questions. `compiled.grouping` names the columns.
    edge_starts: np.ndarray
    players: np.ndarray  # (fragments, own players): the ensemble's numbers for them, and then -1
    outputs: np.ndarray

    @classmethod
    def of(cls, whole: Layout, chosen: np.ndarray, questions: int) -> Self:
        """Those of the chosen trees, with at most so many questions each. No path may have as many players."""
        tree_of_node = np.repeat(np.arange(len(chosen)), whole.sizes)
        tops, fragment_of_node = _pieces(whole, tree_of_node, chosen, questions)
        kept = np.flatnonzero(fragment_of_node >= 0)
        nodes = whole.nodes[kept]
        fragment_of_kept = fragment_of_node[kept]
        chains = _Chains.above(whole, tops)

        # The chains' nodes come first. A row that fails goes left, to a zero, and the others on to the piece.
        numbers = np.zeros(len(whole.nodes), np.int32)
        numbers[kept] = len(chains.fragment) + np.arange(len(kept))
        zero = ~len(whole.values)
        next_in_chain = np.arange(len(chains.fragment)) + 1
        is_last = chains.slot + 1 == chains.lengths[chains.fragment]
        onwards = np.where(is_last, numbers[tops][chains.fragment], next_in_chain)
        children = nodes[:, LEFT : RIGHT + 1]
        is_inside = fragment_of_node.take(children, mode="clip") == fragment_of_kept[:, None]
        children = np.where(children < 0, children, np.where(is_inside, numbers.take(children, mode="clip"), zero))

        own_splits = _numbered_within(fragment_of_kept, nodes[:, SPLIT])
        fragment_of_all = np.concatenate([chains.fragment, fragment_of_kept])
        own_players = _numbered_within(fragment_of_all, np.concatenate([chains.player, nodes[:, PLAYER]]))
        players = np.full((len(tops), own_players.rank.max() + 1), -1)
        players[own_players.owner, own_players.rank] = own_players.label
        layout = Layout.of(
            roots=np.where(chains.lengths > 0, chains.lengths.cumsum() - chains.lengths, numbers[tops]),
            children=np.vstack([np.column_stack([np.full_like(onwards, zero), onwards]), children]),
            split=np.concatenate([chains.slot, chains.lengths[fragment_of_kept] + own_splits.of_entries]),
            player=own_players.of_entries,
            left_share=np.concatenate([1 - chains.reach, whole.shares[kept, LEFT_SHARE]]),
            values=np.vstack([whole.values, np.zeros_like(whole.values[:1])]),
            outputs=np.zeros(len(tops), int),
        )

        bits = chains.lengths[own_splits.owner] + own_splits.rank
        edges = np.vstack([chains.edges, np.column_stack([own_splits.label, np.zeros_like(bits), bits])])
        fragment_of_edge = np.concatenate([chains.fragment_of_edge, own_splits.owner])
        edge_starts = np.append(0, np.bincount(fragment_of_edge).cumsum())
        edges = edges[np.argsort(fragment_of_edge, kind="stable")]
        return cls(layout, edges, edge_starts, players, whole.outputs[tree_of_node[tops]])

    def add_credit(
        self,
        solve: Callable[[Layout, Rows, np.ndarray, np.ndarray], None],
        decisions: np.ndarray,
        rows: int,
        credit: np.ndarray,
    ) -> None:
        """`solve(layout, rows, trees, credit)` for one row of each group, and give the others the same."""
        outputs, players = credit.shape[:2]
        columns = np.arange(self.layout.values.shape[1])
        own_players = self.players[:, None]
        targets = np.where(
            own_players < 0, -1, (self.outputs[:, None, None] + columns[:, None]) * players + own_players
        )
        by_row = aligned_zeros((math.ceil(outputs * players / ENTRIES), rows, ENTRIES))
        for part in batches.slices(len(self.outputs), _AT_ONCE):
            some = np.arange(part.start, part.stop)
            groups = self.groups(some, decisions, rows)
            by_group = aligned_zeros((*targets.shape[1:], 1, groups.end))
            solve(self.layout, groups.rows, some, by_group)
            room = np.empty(len(some), np.uint32), aligned_zeros((groups.end, ENTRIES))
            of_fragments = groups.of_rows, groups.rows.spans[some], targets[some].reshape(len(some), -1)
            share_out(by_group.reshape(-1, groups.end), *of_fragments, *room, by_row)
        by_entry = by_row.transpose(0, 2, 1).reshape(-1, rows)[: outputs * players]
        credit[:, :, 0, :rows] += by_entry.reshape(outputs, players, rows)

    def groups(self, some: np.ndarray, decisions: np.ndarray, rows: int) -> Groups:
        """The groups that some consecutive fragments make of these rows."""
        words = decisions.shape[1]
        answers = np.empty((KEY_BITS, words), np.uint64)
        group_answers = np.empty((KEY_BITS, len(some) * words), np.uint64)
        group_of_key = np.full(2**KEY_BITS, -1, np.int32)
        of_rows = np.empty((len(some), rows), np.uint32)
        spans = np.empty((len(self.outputs), 2), np.int64)
        room = answers, answers.view(np.uint16), group_of_key, of_rows, group_answers.view(np.uint16), spans[some[0] :]
        count = group(decisions, rows, self.edges, self.edge_starts[some[0] :], *room)
        transpose_bits(group_answers, count // 64)
        return Groups(Rows(group_answers, spans), of_rows, count)


def _pieces(
    whole: Layout, tree_of_node: np.ndarray, chosen: np.ndarray, questions: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's top node, and each node's piece or -1.

    From the leaves up, a node that would ask too much loses its larger side, and if need be the other too.
    """
    nodes = whole.nodes
    splits_of_tree = np.bincount(_numbered_within(tree_of_node, nodes[:, SPLIT]).owner)
    is_small = splits_of_tree <= questions  # As CatBoost's are, which ask the same on each level.
    roots = whole.starts[:-1]
    levels = []
    level = roots[chosen & ~is_small]
    while len(level):
        levels.append(level)
        children = nodes[level, LEFT : RIGHT + 1]
        level = children[children >= 0]

    # These have one more entry, for a leaf. A node's size counts the nodes that remain below it, and itself.
    sizes = np.zeros(len(nodes) + 1, int)
    is_top = np.zeros(len(nodes) + 1, bool)
    for level in reversed(levels):
        left, right = nodes[level, LEFT : RIGHT + 1].clip(min=-1).T
        larger = np.where(sizes[left] >= sizes[right], left, right)
        smaller = left + right - larger
        room = questions - 1 - _players_above(nodes[level])
        is_top[larger] = sizes[larger] + sizes[smaller] > room
        is_top[smaller] = sizes[smaller] > room
        below = sizes[larger] * ~is_top[larger] + sizes[smaller] * ~is_top[smaller]
        has_leaves = (below > 0) | (left < 0) | (right < 0)
        sizes[level] = (1 + below) * has_leaves
    is_top[roots] = chosen & (is_small | (sizes[roots] > 0))

    tops = np.flatnonzero(is_top[:-1])
    pieces = np.full(len(nodes), -1)
    pieces[tops] = np.arange(len(tops))
    pieces = np.where(is_small[tree_of_node], pieces[roots][tree_of_node], pieces)
    for level in levels[1:]:
        inner = level[~is_top[level] & (sizes[level] > 0)]
        pieces[inner] = pieces[nodes[inner, PARENT]]
    return tops, pieces


def _players_above(nodes: np.ndarray) -> np.ndarray:
    return nodes[:, DISTINCT] - (nodes[:, ABOVE] == 0)


class _Chains(NamedTuple):
    """The chains above the pieces, end to end."""

    lengths: np.ndarray
    # For each of their nodes:
    fragment: np.ndarray
    slot: np.ndarray
    player: np.ndarray
    reach: np.ndarray  # The product of the shares of the player's edges.
    # For each edge of the tree that they stand for:
    fragment_of_edge: np.ndarray
    edges: np.ndarray

    @classmethod
    def above(cls, whole: Layout, tops: np.ndarray) -> "_Chains":
        nodes = whole.nodes
        steps = [np.stack([np.arange(len(tops)), tops])]  # Each has fragments, and a node on the way up from each.
        while steps[-1].size:
            fragments, path_nodes = steps[-1] = steps[-1][:, nodes[steps[-1][1], PARENT] >= 0]
            steps.append(np.stack([fragments, nodes[path_nodes, PARENT]]))
        fragment_of_edge, children = np.hstack(steps)
        parents = nodes[children, PARENT]
        goes_right = nodes[children, PLACE] % 2
        edges = np.column_stack([nodes[parents, SPLIT], goes_right - 1, nodes[parents, SLOT]])

        lengths = _players_above(nodes[tops])
        firsts = lengths.cumsum() - lengths
        fragment = np.repeat(np.arange(len(tops)), lengths)
        chain_node = firsts[fragment_of_edge] + nodes[parents, SLOT]
        player = np.empty(len(fragment), int)
        player[chain_node] = nodes[parents, PLAYER]
        reach = np.ones(len(fragment))
        np.multiply.at(reach, chain_node, np.abs(goes_right - whole.shares[parents, LEFT_SHARE]))
        slot = np.arange(len(fragment)) - firsts[fragment]
        return cls(lengths, fragment, slot, player, reach, fragment_of_edge, edges)


class _Numbering(NamedTuple):
    """The distinct pairs of an owner and a label, each with its rank among that owner's; and each entry's rank."""

    owner: np.ndarray
    label: np.ndarray
    rank: np.ndarray
    of_entries: np.ndarray


def _numbered_within(owners: np.ndarray, labels: np.ndarray) -> _Numbering:
    label_count = int(labels.max()) + 1
    pairs, pair_of_entry = np.unique(owners * label_count + labels, return_inverse=True)
    owner, label = np.divmod(pairs, label_count)
    rank = np.arange(len(pairs)) - np.searchsorted(owner, owner)
    return _Numbering(owner, label, rank, rank[pair_of_entry])
