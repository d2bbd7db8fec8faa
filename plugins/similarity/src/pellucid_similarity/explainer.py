"""Similar training examples by loss gradient (Charpiat et al., 2019; Hanawa et al., 2021)."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Self

import attrs
import numpy as np

from pellucid import (
    DataError,
    Explainer,
    ModelError,
    Neighbours,
    NetworkAdapter,
    NotFittedError,
    OptionError,
    Run,
    options,
)
from pellucid.adapters import answers
from pellucid.data import ImageLayout, Inputs, batches, texts
from pellucid.toolkit import evenly_spaced_rows, first_difference
from pellucid_similarity import losses
from pellucid_similarity.gradients import Gradients, Leaders

_BATCH_NUMBERS = 2**26  # Of gradients that are computed together, were none of them factored.
_QUERY_BYTES = 2**28
_SCORES_AT_ONCE = 2**18
_WITNESSES = 8
_ROUNDING = 1e-4
_SHORTLIST = 10  # With a projection, this many times `count` candidates are scored exactly.


@attrs.frozen(eq=False, kw_only=True)
class GradientSimilarity(Explainer):
    """Two examples are alike if a training step on one would move the model's loss on the other the same way.

    Args:
        measure: Of a query's gradient q and an example's e: "cosine", "dot" (q.e) or "asymmetric" (q.e / e.e).
        count: How many of the most, and of the least, similar examples.
        layers: Whose parameters to compare by, as themselves or by name. By default all that can be trained.
        loss: As the framework calls one: `loss(outputs, y)` in torch, and `loss(y, outputs)` in Keras.
        max_bytes: Keep the gradients if they take no more than this. Otherwise each `explain` computes them again.
        projection: Keep only a random projection to this many numbers, which finds the candidates.
        channels: "first" or "last", where an image's shape leaves that open.

    Example:
        ```python
        import torch
        from sklearn.datasets import load_iris

        import pellucid
        from pellucid_similarity import GradientSimilarity

        X, y = load_iris(return_X_y=True, as_frame=True)
        module = torch.nn.Linear(4, 3)  # Your trained network goes here.
        model = pellucid.adapt(module, returns="logits")
        print(GradientSimilarity(model, count=3).fit(X, y).explain(X[:2]))
        ```
    """

    measure: str = attrs.field(default="cosine", validator=options.one_of("cosine", "dot", "asymmetric"))
    count: int = attrs.field(default=5, validator=options.whole(1))
    layers: Any = None
    loss: Any = attrs.field(default=None, validator=options.function | options.none)
    max_bytes: int = attrs.field(default=2**29, validator=options.whole(0))
    projection: int | None = attrs.field(default=None, validator=options.whole(2) | options.none)
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        adapter = NetworkAdapter.of(self.adapter)
        if self.layers is not None:  # Kept by name, which a file and a worker's copy of the model can both find.
            layers = self.layers if isinstance(self.layers, list | tuple) else [self.layers]
            object.__setattr__(self, "layers", [adapter.layer_name(layer) for layer in layers])
        adapter.parameter_count(self.layers)
        if adapter.returns == "scores" and self.loss is None:
            raise OptionError("Scores have no natural loss. Pass loss=..., or returns='logits' to pellucid.adapt.")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the training examples and their labels, and compute their gradients if those can be kept."""
        if y is None:
            raise DataError("similarity needs the training labels: fit(X, y).")
        names = self.adapter.feature_names or (tuple(X.columns) if batches.is_frame(X) else None)
        inputs = attrs.evolve(NetworkAdapter.of(self.adapter), feature_names=names).inputs(X)
        width = self.adapter.predict(inputs[:1]).shape[1]
        self.restore(
            {
                "inputs": attrs.asdict(
                    attrs.evolve(inputs, arrays=tuple(a.copy() for a in inputs.arrays)), recurse=False
                ),
                "y": losses.encoded(NetworkAdapter.of(self.adapter), y, len(inputs), width),
                "texts": _texts(X),
                "feature_names": names,
            }
        )
        return self

    def dump(self) -> dict[str, Any]:
        """The examples, without their gradients, which belong to one model."""
        return {name: value for name, value in self.state.items() if name != "kept"}

    def restore(self, saved: dict[str, Any]) -> None:
        padded = saved["texts"] is not None and "attention_mask" in saved["inputs"]["names"]
        saved = saved | {"inputs": saved["inputs"] | {"padded": padded}}
        inputs = Inputs(**saved["inputs"])
        with self.running() as run:
            parts = self._stream(run, inputs, saved["y"], self.projection)
            kept = Gradients.collected(parts, len(inputs), self.max_bytes)
        self.state.update(saved | {"kept": kept})
        self.cache["model"] = self._traces_of_model()

    def _traces_of_model(self) -> tuple[list[Any], np.ndarray]:
        """Its weights, and for a change that leaves those alone, such as another activation, some of its answers."""
        inputs = self._inputs
        return self.adapter.snapshot().checksums, self.adapter.predict(
            inputs[evenly_spaced_rows(len(inputs), _WITNESSES)]
        )

    def explain(self, X: Any, y: Any = None) -> Neighbours:
        """The neighbours of each row. Its loss is taken at the label `y`, or by default at its predicted class."""
        with self.running() as run:
            queries, given, wanted = self._queries(run, X, y)
            inputs, count = self._inputs, min(self.count, len(self._inputs))
            found = [self._ranked(run, block, count) for block in self._blocks(run, queries, wanted)]
            most, least = ([np.vstack(parts) for parts in zip(*side, strict=True)] for side in zip(*found, strict=True))
            occurring = np.union1d(most[0], least[0])
            predicted = self._said(run.adapter.predict(inputs[occurring]))
            fields: dict[str, Any] = {}
            for prefix, (indices, scores) in {"": most, "least_": least}.items():
                labels = self._named(self.state["y"][indices], given.shape[1])
                side = {"indices": indices, "scores": scores, "labels": labels}
                side["predictions"] = predicted[np.searchsorted(occurring, indices)]
                fields |= {prefix + name: value for name, value in side.items()}
            strings, fitted = _texts(X), self.state["texts"]
            as_text = strings is not None and fitted is not None
            return Neighbours(
                info=run.info(streamed=self.state["kept"] is None, exact=self.projection is None),
                queries=strings if strings is not None and as_text else queries.arrays[0].copy(),
                query_labels=self._named(wanted, given.shape[1]),
                query_predictions=self._said(given),
                examples=(fitted if as_text else inputs.arrays[0])[occurring],
                feature_names=self.state["feature_names"],
                layout=ImageLayout.if_images(queries.arrays[0], self.channels),
                **fields,
            )

    def scores(self, X: Any, y: Any = None) -> np.ndarray:
        """(rows, training examples): every score. With a projection, these are its estimates."""
        with self.running() as run:
            queries, _, wanted = self._queries(run, X, y)
            blocks = self._blocks(run, queries, wanted)
            return np.vstack([np.hstack([scores for scores, _ in self._scored(run, block)]) for block in blocks])

    @property
    def _inputs(self) -> Inputs:
        return Inputs(**self.state["inputs"])

    def _queries(self, run: Run, X: Any, y: Any) -> tuple[Inputs, np.ndarray, np.ndarray]:
        """The rows, the model's answers, and the labels at which to take the loss."""
        if not self.state:
            raise NotFittedError("similarity needs the training examples: call fit(X, y) first.")
        (old_weights, old_answers), (weights, present_answers) = self.cache["model"], self._traces_of_model()
        if weights != old_weights or first_difference(old_answers, present_answers, _ROUNDING):
            raise ModelError("The model has changed since fit, so its gradients have too. Call fit again.")
        adapter = NetworkAdapter.of(run.adapter)
        queries = attrs.evolve(adapter, feature_names=self.state["feature_names"]).inputs(X)
        given = adapter.predict(queries)
        if y is not None:
            return queries, given, losses.encoded(adapter, y, *given.shape)
        if adapter.returns == "values":
            raise DataError(
                "A regressor's loss has no gradient at its own prediction. Pass the true values: explain(X, y)."
            )
        return queries, given, answers.by_class(given, adapter.returns).argmax(axis=1)

    def _named(self, y: np.ndarray, width: int) -> np.ndarray:
        if self.adapter.returns == "values":
            return y[..., 0] if width == 1 else y
        return answers.label_array(self.adapter.class_labels(max(width, 2)))[y]

    def _said(self, given: np.ndarray) -> np.ndarray:
        returns = self.adapter.returns
        return self._named(
            given if returns == "values" else answers.by_class(given, returns).argmax(axis=1), given.shape[1]
        )

    def _stream(self, run: Run, inputs: Inputs, y: np.ndarray, projection: int | None) -> Iterator[Gradients]:
        """The gradients of the rows, a batch at a time."""
        adapter = NetworkAdapter.of(run.adapter)
        size = max(
            1, min(adapter.rows_per_call(inputs.row_size), _BATCH_NUMBERS // adapter.parameter_count(self.layers))
        )
        # Texts are never padded, so a batch also ends where their length changes.
        edges = sorted(
            {*range(0, len(inputs), size), *(np.flatnonzero(np.diff(inputs.lengths)) + 1).tolist(), len(inputs)}
        )
        parts = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
        work = functools.partial(_gradients, loss=self.loss, layers=self.layers, projection=projection, seed=self.seed)
        for batch in run.map(work, parts, lambda part: (inputs[part], y[part])):
            yield from batch

    def _blocks(self, run: Run, queries: Inputs, y: np.ndarray) -> Iterator[list[Gradients]]:
        """As many queries at a time as fit in memory: the examples are gone through once for each block."""
        block: list[Gradients] = []
        for part in self._stream(run, queries, y, None):
            block.append(part)
            if sum(kept.bytes for kept in block) >= _QUERY_BYTES:
                yield block
                block = []
        if block:
            yield block

    def _scored(self, run: Run, block: list[Gradients]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The block's scores for one batch of examples after another, with their positions."""
        block = [part.projected(self.projection, self.seed) if self.projection else part for part in block]
        kept, start = self.state["kept"], 0
        if kept is None:
            source = self._stream(run, self._inputs, self.state["y"], self.projection)
        else:
            size = max(1, _SCORES_AT_ONCE // sum(map(len, block)))
            source = (kept[part] for part in batches.slices(len(kept), size))
        for examples in source:
            yield np.vstack([part.scores(examples, self.measure) for part in block]), start + np.arange(len(examples))
            start += len(examples)

    def _ranked(self, run: Run, block: list[Gradients], count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The indices and scores of the most similar, and of the least."""
        rows = sum(map(len, block))
        leaders = {sign: Leaders.empty(rows, count * (_SHORTLIST if self.projection else 1)) for sign in (1, -1)}
        for scores, indices in self._scored(run, block):
            for sign, own in leaders.items():
                own.offer(sign * scores, indices)
        if self.projection:
            shortlist = np.hstack([own.indices for own in leaders.values()])
            candidates, start = np.unique(shortlist), 0
            leaders = {sign: Leaders.empty(rows, count) for sign in leaders}
            for examples in self._stream(run, self._inputs[candidates], self.state["y"][candidates], None):
                indices = candidates[start : start + len(examples)]
                scores = np.vstack([part.scores(examples, self.measure) for part in block])
                listed = (shortlist[:, :, None] == indices).any(axis=1)  # A row must not gain from another's list.
                for sign, own in leaders.items():
                    own.offer(np.where(listed, sign * scores, -np.inf), indices)
                start += len(examples)
        return [(own.indices, sign * own.scores) for sign, own in leaders.items()]


def _gradients(
    adapter: Any, task: tuple[Inputs, np.ndarray], loss: Any, layers: Any, projection: int | None, seed: int
) -> list[Gradients]:
    inputs, y = task
    source = adapter.logit_form() if adapter.returns == "probabilities" and loss is None else adapter

    def of_part(part: slice) -> Gradients:
        scales = np.empty(part.stop - part.start)

        def cotangent(outputs: np.ndarray) -> np.ndarray:
            slopes = losses.slopes(source, loss, outputs, y[part])
            scales[:] = np.abs(slopes).max(axis=1)
            return slopes / np.where(scales > 0, scales, 1)[:, None]

        found = Gradients.of(source.parameter_gradients(inputs[part].unpadded(), cotangent, layers), scales)
        return found.projected(projection, seed) if projection else found

    return list(batches.Batcher(len(inputs)).each(len(inputs), of_part))


def _texts(X: Any) -> np.ndarray | None:
    strings = None if isinstance(X, Mapping) else texts.as_texts(X)
    return None if strings is None else np.array(strings, object)
