"""Similar training examples by loss gradient (Charpiat et al., 2019; Hanawa et al., 2021)."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import (
    DataError,
    Explainer,
    ModelError,
    NetworkAdapter,
    NotFittedError,
    OptionError,
    Run,
    explains_rows,
    options,
)
from pellucid.adapters import LayerModel, ParameterModel, answers, variables_of
from pellucid.data import ImageLayout, Inputs, batches, frames, loaders, texts
from pellucid.toolkit import evenly_spaced_rows, first_difference
from pellucid_similarity import losses, wrong_labels
from pellucid_similarity.gradients import Gradients, TopScores
from pellucid_similarity.results.neighbours import Neighbours
from pellucid_similarity.results.suspects import Suspects

_BATCH_NUMBERS = 2**26  # Of gradients that are computed together, were none of them factored.
_QUERY_BYTES = 2**28  # Of the queries' gradients that are held at once.
_SCORES_AT_ONCE = 2**18
_PROBE_ROWS = 8  # The model is asked about these in every call, to notice that it has changed.
_ROUNDING = 1e-4  # How far the same model's answers may differ between calls, as a share of their size.
_SHOWN_SUSPECTS = 48  # A result holds the examples of so many.
_SHORTLIST = 10  # With a projection, this many times `count` candidates are scored exactly.


class Ranking(NamedTuple):
    indices: np.ndarray  # (rows, count)
    scores: np.ndarray


@attrs.frozen(eq=False)
class Examples:
    """The training examples of `fit`."""

    inputs: Inputs
    y: np.ndarray
    texts: np.ndarray | None
    feature_names: tuple[Any, ...] | None
    gradients: Gradients | None  # None if they are too large to keep, and are computed in each call.
    traces_of_model: tuple[list[Any], np.ndarray]


@attrs.frozen(eq=False, kw_only=True)
class GradientSimilarity(Explainer):
    """Two examples are alike if a training step on one would move the model's loss on the other the same way.

    Args:
        measure: Of a query's gradient q and an example's e: "cosine"; "dot" (q.e), which favours examples with a large
            loss; or "asymmetric" (q.e / e.e).
        count: How many of the most, and of the least, similar examples.
        layers: Whose parameters to compare by, as modules, Keras layers or names. By default all that can be trained,
            or all if the model is frozen. For a large model, choose the last few.
        loss: By default the cross-entropy, or for a regressor the mean squared error. Your own is called as its
            framework does: `loss(outputs, y)` in torch, and `loss(y, outputs)` in Keras. It gets one row at a time,
            with classes as positions. For a single output, both arguments are floats of shape (1, 1).
        max_bytes: Keep the gradients if they take no more than this. Otherwise each `explain` computes them again.
        projection: Keep only a random projection of each gradient to this many numbers. It picks ten times `count`
            candidates, which are then scored exactly.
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
    fitted: Examples | None = attrs.field(init=False, default=None, repr=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        adapter = NetworkAdapter.of(self.adapter)
        if self.layers is not None:  # Kept by name, which a file and a worker's copy of the model can both find.
            layers = self.layers if isinstance(self.layers, list | tuple) else [self.layers]
            object.__setattr__(self, "layers", [LayerModel.behind(adapter).layer_name(layer) for layer in layers])
        ParameterModel.behind(adapter).parameter_count(self.layers)
        if adapter.returns == "scores" and self.loss is None:
            raise OptionError("Scores have no natural loss. Pass loss=..., or returns='logits' to pellucid.adapt.")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the training examples and their labels, and compute their gradients if those can be kept.

        `X` may be a Dataset, a DataLoader or `tf.data`, which brings its labels. Its examples are then kept on disk.
        """
        is_on_disk = loaders.is_loader(X)
        X, y = self.adapter.read_labelled(X, y)
        if y is None:
            raise DataError("similarity needs the training labels: fit(X, y).")
        names = self.adapter.feature_names or (frames.column_names(X) if frames.is_frame(X) else None)
        adapter = NetworkAdapter.of(self.adapter)
        inputs = attrs.evolve(adapter, feature_names=names).inputs(X)
        if not is_on_disk:
            inputs = attrs.evolve(inputs, arrays=tuple(array.copy() for array in inputs.arrays))
        width = adapter.predict(inputs[:1]).shape[1]
        return self._learn(inputs, losses.encoded(adapter, y, len(inputs), width), _texts(X), names)

    def dump(self) -> dict[str, Any]:
        """The examples, without their gradients, which belong to one model."""
        if self.fitted is None:
            return {}
        inputs = attrs.asdict(self.fitted.inputs, recurse=False)
        return {"inputs": inputs} | {name: getattr(self.fitted, name) for name in ("y", "texts", "feature_names")}

    def restore(self, saved: dict[str, Any]) -> None:
        if saved:
            self._learn(Inputs(**saved["inputs"]), saved["y"], saved["texts"], saved["feature_names"])

    def _learn(self, inputs: Inputs, y: np.ndarray, strings: Any, feature_names: Any) -> Self:
        inputs = attrs.evolve(inputs, padded=strings is not None and "attention_mask" in inputs.names)
        with self.running() as run:
            parts = self._stream(run, inputs, y, self.projection)
            gradients = Gradients.collected(parts, len(inputs), self.max_bytes)
        return self.keep(Examples(inputs, y, strings, feature_names, gradients, self._traces_of_model(inputs)))

    def _traces_of_model(self, inputs: Inputs) -> tuple[list[Any], np.ndarray]:
        """Its weights, and for a change that leaves those alone, such as another activation, some of its answers."""
        probes = inputs[evenly_spaced_rows(len(inputs), _PROBE_ROWS)]
        return self.adapter.snapshot().checksums, self.adapter.predict(probes)

    @explains_rows
    def explain(self, X: Any, y: Any = None) -> Neighbours:
        """The neighbours of each row. Its loss is taken at the label `y`, or by default at its predicted class."""
        with self.running() as run:
            queries, outputs, wanted = self._queries(run, X, y)
            inputs = self._examples.inputs
            count = min(self.count, len(inputs))
            by_block = [self._ranked(run, block, count) for block in self._blocks(run, queries, wanted)]
            most = _stacked([block_most for block_most, _ in by_block])
            least = _stacked([block_least for _, block_least in by_block])
            occurring = np.union1d(most.indices, least.indices)
            predictions = self._predictions(run.adapter.predict(inputs[occurring]))
            width = outputs.shape[1]
            shown_queries = _texts(X)
            shown_examples = self._examples.texts
            if shown_queries is None or shown_examples is None:
                shown_queries = queries.arrays[0].copy()
                shown_examples = inputs.arrays[0]
            return Neighbours(
                info=run.info(streamed=self._examples.gradients is None, exact=self.projection is None),
                indices=most.indices,
                scores=most.scores,
                labels=self._labels_of(self._examples.y[most.indices], width),
                predictions=predictions[np.searchsorted(occurring, most.indices)],
                least_indices=least.indices,
                least_scores=least.scores,
                least_labels=self._labels_of(self._examples.y[least.indices], width),
                least_predictions=predictions[np.searchsorted(occurring, least.indices)],
                queries=shown_queries,
                query_labels=self._labels_of(wanted, width),
                query_predictions=self._predictions(outputs),
                examples=shown_examples[occurring],
                feature_names=self._examples.feature_names,
                layout=self._layout_of(queries.arrays[0]),
            )

    def scores(self, X: Any, y: Any = None) -> np.ndarray:
        """(rows, training examples): every score. With a projection, these are its estimates."""
        with self.running() as run:
            queries, _, wanted = self._queries(run, self.adapter.read(X), y)
            blocks = self._blocks(run, queries, wanted)
            return np.vstack([np.hstack([scores for scores, _ in self._scored(run, block)]) for block in blocks])

    def suspects(self, count: int | None = None) -> Suspects:
        """The training examples whose label is likeliest to be wrong, the most doubtful first; by default all.

        A label is doubted if the model finds it unlikely, and if the examples that the model sees as most alike have
        other labels. The second still works where the model has learnt its wrong labels by heart.
        """
        (options.whole(1) | options.none).verify("count", count)
        if "probabilities" not in self.adapter.capabilities:
            raise ModelError("suspects needs a classifier: pass returns='logits' or 'probabilities' to pellucid.adapt.")
        with self.running() as run:
            self._check_fitted()
            adapter = NetworkAdapter.of(run.adapter)
            source = adapter.logit_form() if adapter.returns == "probabilities" else adapter
            logits = answers.by_class(source.predict(self._examples.inputs), "logits")
            doubts = wrong_labels.doubts(logits, self._examples.y)
            order = np.argsort(-doubts.scores, kind="stable")[:count]
            inputs = self._examples.inputs.arrays[0]
            shown = order[:_SHOWN_SUSPECTS]
            return Suspects(
                info=run.info(),
                indices=order,
                scores=doubts.scores[order],
                losses=doubts.losses[order],
                labels=self._labels_of(self._examples.y[order], logits.shape[1]),
                suggestions=self._labels_of(doubts.suggestions[order], logits.shape[1]),
                examples=(inputs if self._examples.texts is None else self._examples.texts)[shown],
                layout=self._layout_of(inputs),
            )

    def _layout_of(self, examples: np.ndarray) -> ImageLayout | None:
        return None if variables_of(self.adapter, examples) else ImageLayout.if_images(examples, self.channels)

    def _queries(self, run: Run, X: Any, y: Any) -> tuple[Inputs, np.ndarray, np.ndarray]:
        """The rows, the model's answers, and the labels at which to take the loss."""
        self._check_fitted()
        adapter = NetworkAdapter.of(run.adapter)
        queries = attrs.evolve(adapter, feature_names=self._examples.feature_names).inputs(X)
        outputs = adapter.predict(queries)
        if y is not None:
            return queries, outputs, losses.encoded(adapter, y, *outputs.shape)
        if adapter.returns == "values":
            raise DataError(
                "A regressor's loss has no gradient at its own prediction. Pass the true values: explain(X, y)."
            )
        return queries, outputs, answers.by_class(outputs, adapter.returns).argmax(axis=1)

    @property
    def _examples(self) -> Examples:
        if self.fitted is None:
            raise NotFittedError("similarity needs the training examples: call fit(X, y) first.")
        return self.fitted

    def _check_fitted(self) -> None:
        old_weights, old_answers = self._examples.traces_of_model
        weights, present_answers = self._traces_of_model(self._examples.inputs)
        if weights != old_weights or first_difference(old_answers, present_answers, _ROUNDING):
            raise ModelError("The model has changed since fit, so its gradients have too. Call fit again.")

    def _labels_of(self, y: np.ndarray, width: int) -> np.ndarray:
        if self.adapter.returns == "values":
            return y[..., 0] if width == 1 else y
        return answers.label_array(self.adapter.class_labels(max(width, 2)))[y]

    def _predictions(self, outputs: np.ndarray) -> np.ndarray:
        returns = self.adapter.returns
        y = outputs if returns == "values" else answers.by_class(outputs, returns).argmax(axis=1)
        return self._labels_of(y, outputs.shape[1])

    def _stream(self, run: Run, inputs: Inputs, y: np.ndarray, projection: int | None) -> Iterator[Gradients]:
        """The gradients of the rows, a batch at a time."""
        adapter = NetworkAdapter.of(run.adapter)
        parameters = ParameterModel.behind(adapter).parameter_count(self.layers)
        size = max(1, min(adapter.rows_per_call(inputs.row_size), _BATCH_NUMBERS // parameters))
        # Texts are never padded, so a batch also ends where their length changes.
        length_changes = np.flatnonzero(np.diff(inputs.lengths)) + 1
        edges = sorted({*range(0, len(inputs), size), *length_changes.tolist(), len(inputs)})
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
        kept = self._examples.gradients
        start = 0
        if kept is None:
            source = self._stream(run, self._examples.inputs, self._examples.y, self.projection)
        else:
            size = max(1, _SCORES_AT_ONCE // sum(map(len, block)))
            source = (kept[part] for part in batches.slices(len(kept), size))
        for examples in source:
            yield np.vstack([part.scores(examples, self.measure) for part in block]), start + np.arange(len(examples))
            start += len(examples)

    def _ranked(self, run: Run, block: list[Gradients], count: int) -> list[Ranking]:
        """The most similar, and the least."""
        rows = sum(map(len, block))
        tops = {sign: TopScores.empty(rows, count * (_SHORTLIST if self.projection else 1)) for sign in (1, -1)}
        for scores, indices in self._scored(run, block):
            for sign, top in tops.items():
                top.offer(sign * scores, indices)
        if self.projection:
            shortlist = np.hstack([top.indices for top in tops.values()])
            candidates = np.unique(shortlist)
            start = 0
            tops = {sign: TopScores.empty(rows, count) for sign in tops}
            for examples in self._stream(run, self._examples.inputs[candidates], self._examples.y[candidates], None):
                indices = candidates[start : start + len(examples)]
                scores = np.vstack([part.scores(examples, self.measure) for part in block])
                listed = (shortlist[:, :, None] == indices).any(axis=1)  # A row must not gain from another's list.
                for sign, top in tops.items():
                    top.offer(np.where(listed, sign * scores, -np.inf), indices)
                start += len(examples)
        return [Ranking(top.indices, sign * top.scores) for sign, top in tops.items()]


def _stacked(rankings: list[Ranking]) -> Ranking:
    return Ranking(np.vstack([part.indices for part in rankings]), np.vstack([part.scores for part in rankings]))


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

        factors = ParameterModel.behind(source).parameter_gradients(inputs[part].unpadded(), cotangent, layers)
        gradients = Gradients.of(factors, scales)
        return gradients.projected(projection, seed) if projection else gradients

    return list(batches.Batcher(len(inputs)).each(len(inputs), of_part))


def _texts(X: Any) -> np.ndarray | None:
    strings = None if isinstance(X, Mapping) else texts.as_texts(X)
    return None if strings is None else np.array(strings, object)
