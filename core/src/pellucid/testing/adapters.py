"""What every adapter must do."""

import copy
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import joblib
import numpy as np

from pellucid.adapters.base import Adapter
from pellucid.adapters.dispatch import adapt
from pellucid.adapters.networks.adapter import NetworkAdapter
from pellucid.adapters.protocols.trees import TreeModel
from pellucid.data import batches
from pellucid.testing.suite import expect, expect_refusal, expect_same, fingerprint, random_state, run_all

_STEP = 1e-3  # Of the finite differences, in deviations of the input.
_GRADIENT_TOLERANCE = 0.05  # As a share of the mean slope. Differences in float32 are rough.

_COVER_ROUNDING = 1e-2  # Boosters keep their sums of hessians in float32.


def check_adapter(model: Any, X: Any, *, tolerance: float = 1e-4, skip: Collection[str] = ()) -> None:
    """Run an adapter through `answers`, `untouched`, `batch`, `workers`, `threads`, `errors`, `gradient`, `trees`.

    Args:
        model: An adapter, or a model whose adapter `pellucid.adapt` finds.
        X: A few rows that the model takes.
        tolerance: How far floats may differ between batches and workers, as a share of their size.
        skip: The names of checks to leave out.
    """
    adapter = adapt(model)
    run_all(type(adapter).__name__, _Suite(adapter, X, tolerance), skip)


class _Suite:
    def __init__(self, adapter: Adapter, X: Any, tolerance: float) -> None:
        self.adapter = adapter
        self.X = X
        self.tolerance = tolerance
        self.rows = batches.length(X)
        self.answers = self.predict()

    def predict(self, adapter: Adapter | None = None) -> np.ndarray:
        return (adapter or self.adapter).predict(copy.deepcopy(self.X))

    def check_answers(self) -> None:
        adapter = self.adapter
        expect(len(self.answers) == self.rows, "there must be one answer for each row")
        expect_same(self.predict(), self.answers, self.tolerance, "a second call disagrees")
        if "probabilities" in adapter.capabilities:
            shares = adapter.probabilities(copy.deepcopy(self.X))
            expect(np.allclose(shares.sum(axis=1), 1, atol=0.02), "the probabilities must add up to 1")
        if "classes" in adapter.capabilities and adapter.classes:
            labels = adapter.labels(copy.deepcopy(self.X)).tolist()
            expect(set(labels) <= set(adapter.classes), "a label is not among the classes")

    def check_untouched(self) -> None:
        used = copy.deepcopy(self.X)
        model_before = fingerprint(self.adapter.model)
        random_before = random_state()
        self.adapter.predict(used)
        expect_same(used, self.X, 0, "predict changed its input")
        expect(model_before in (None, fingerprint(self.adapter.model)), "predict changed the model")
        expect(random_before == random_state(), "global random state was used or changed")

    def check_batch(self) -> None:
        for size in (1, max(1, self.rows - 1)):
            answers = self.predict(adapt(self.adapter, batch_size=size))
            expect_same(answers, self.answers, self.tolerance, "a row's answer depends on the other rows of its batch")
        if batches.is_frame(self.X) and self.adapter.feature_names:
            backwards = batches.select(self.X, list(range(self.X.shape[1]))[::-1])
            expect_same(
                self.adapter.predict(backwards), self.answers, self.tolerance, "columns are not matched by name"
            )

    def check_workers(self) -> None:
        (answers,) = joblib.Parallel(n_jobs=2)([joblib.delayed(self.adapter.predict)(self.X)])
        expect_same(answers, self.answers, self.tolerance, "another process disagrees")

    def check_threads(self) -> None:
        parts = [slice(start, self.rows) for start in range(min(self.rows, 4))] * 4
        with ThreadPoolExecutor(4) as pool:
            answers = list(
                pool.map(lambda part: self.adapter.predict(batches.take(copy.deepcopy(self.X), part)), parts)
            )
        expect_same(answers, [self.answers[part] for part in parts], self.tolerance, "threads disturb each other")

    def check_errors(self) -> None:
        expect_refusal(lambda: self.adapter.predict(batches.take(self.X, slice(0, 0))), "an empty batch")
        several_columns = len(getattr(self.X, "shape", ())) == 2 and self.X.shape[1] > 1
        if several_columns and (self.adapter.feature_names or self.adapter.width):
            expect_refusal(lambda: self.adapter.predict(batches.select(self.X, [0])), "a missing column")

    def check_gradient(self) -> None:
        if "gradient" not in self.adapter.capabilities:
            return
        network = NetworkAdapter.of(self.adapter)
        rng = np.random.default_rng(0)
        inputs = network.inputs(self.X)
        if len(inputs.arrays) > 1 or network.are_tokens(inputs.arrays[0]):
            return
        x = inputs.arrays[0].astype(float)
        direction = rng.normal(size=x.shape) * (x.std(axis=0) + _STEP)
        weights = rng.normal(size=self.answers.shape)
        ahead, behind = ((network.predict(x + sign * _STEP * direction) * weights).sum(axis=1) for sign in (1, -1))
        slopes = (network.vjp(x, weights) * direction).reshape(self.rows, -1).sum(axis=1)
        gaps = np.abs(slopes - (ahead - behind) / (2 * _STEP))  # A few rows may straddle a kink.
        tolerance = _GRADIENT_TOLERANCE * np.abs(slopes).mean() + 1e-9
        expect(np.median(gaps) <= tolerance, "the gradient disagrees with finite differences")

    def check_trees(self) -> None:
        if "trees" not in self.adapter.capabilities:
            return
        trees = TreeModel.behind(self.adapter).trees()
        batch = batches.aligned(self.X, self.adapter.feature_names, self.adapter.width)
        sums = trees.summed(trees.values.T[:, trees.leaves(batch)])
        if trees.offset is not None:
            sums += trees.offset.values(batch)
        raw_output = batches.as_array(trees.raw_output(batch)).reshape(sums.shape)
        gap = np.abs(sums - raw_output).max()
        expect(gap <= trees.tolerance, "the tree form disagrees with the model's own output")

        inner = trees.left >= 0
        of_children = trees.cover[trees.left[inner]] + trees.cover[trees.right[inner]]
        covers_add_up = np.allclose(trees.cover[inner], of_children, rtol=_COVER_ROUNDING)
        expect(covers_add_up, "a node's cover is not the sum of its children's")
        if trees.link is not None and self.adapter.output_space in ("probability", "prediction"):
            outputs = self.adapter.outputs(self.X)
            linked = trees.linked(raw_output)[:, -outputs.shape[1] :]
            agrees = np.allclose(linked, outputs, rtol=self.tolerance, atol=self.tolerance)
            expect(agrees, f"the link {trees.link!r} does not lead from the trees' sum to the model's prediction")
