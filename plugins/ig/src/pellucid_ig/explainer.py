"""Integrated gradients (Sundararajan, Taly and Yan, 2017)."""

import contextlib
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid import (
    Adapter,
    Attribution,
    DataError,
    Explainer,
    NetworkAdapter,
    OptionError,
    Run,
    explains_rows,
    options,
)
from pellucid.data import ImageLayout, Inputs, Table, batches, texts
from pellucid_ig import baselines as baseline_reader
from pellucid_ig import quadrature
from pellucid_ig.solver import Solver, Task
from pellucid_ig.targets import SPACES, Targets

_MAX_STEPS = 2**15
_MAX_BLOCK_CELLS = 2**19  # Of the points of one call of the model. On a GPU, each of a task's paths gets more points.
_MIN_POINTS = 16  # A task has so few paths that one call holds this many points of each.


@attrs.frozen(eq=False, kw_only=True)
class IntegratedGradients(Explainer):
    """Credits each feature with its gradient along the straight path from a baseline.

    Args:
        layer: Attribute to an inner layer instead of the inputs. Pass the module or Keras layer, or its name
            ("outer/inner" for nested Keras layers). It must run once in a call.
        side: That layer's "output" or "input".
        steps: A fixed number of points on the path. By default they double, from 31, until each row meets `tolerance`.
        rule: How the points are placed: "gauss-legendre", "fejer", "trapezoid", "riemann-left", "riemann-middle" or
            "riemann-right". The default is the first for fixed steps, and otherwise the second, which reuses every
            point.
        tolerance: The last doubling of the steps must change the attributions by at most this share of their L1 size.
            The residual must be within this share of the output's change, up to float32 rounding.
        max_steps: Where a row that has not converged stops.
        channels: "first" or "last", where an image's shape leaves that open.

    Example:
        ```python
        import torch
        from sklearn.datasets import load_iris

        import pellucid
        from pellucid_ig import IntegratedGradients

        X, y = load_iris(return_X_y=True, as_frame=True)
        module = torch.nn.Linear(4, 3)  # Your trained network goes here.
        model = pellucid.adapt(module, returns="logits")
        print(IntegratedGradients(model).explain(X[:3], baseline=X.mean()))
        ```
    """

    layer: Any = None
    side: str = attrs.field(default="output", validator=options.one_of("output", "input"))
    steps: int | None = attrs.field(default=None, validator=options.whole(1, _MAX_STEPS) | options.none)
    rule: str | None = attrs.field(default=None, validator=options.one_of(*quadrature.RULES) | options.none)
    tolerance: float = attrs.field(default=0.005, validator=options.between(0, 1))
    max_steps: int = attrs.field(default=2048, validator=options.whole(32, _MAX_STEPS))
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.rule == "trapezoid" and self.steps == 1:
            raise OptionError("The trapezoid rule needs at least 2 steps.")
        if self.layer is not None:  # Kept by name, which a file and a worker's copy of the model can both find.
            object.__setattr__(self, "layer", NetworkAdapter.of(self.adapter).layer_name(self.layer))

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Needs no data. Given a frame, it notes the order of the columns.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        if batches.is_frame(X):
            self.state["columns"] = list(Table.of(X, self.adapter, categorical).names)
        return self

    def matched(self) -> Adapter:
        if self.state and self.adapter.feature_names is None:
            return attrs.evolve(self.adapter, feature_names=self.state["columns"])
        return self.adapter

    @explains_rows
    def explain(
        self, X: Any, baseline: Any = None, target: Any = None, *, baselines: Any = None, extra: Any = None
    ) -> Attribution:
        """Attribute each row's `target`, by default its predicted class.

        Args:
            X: An array, a frame, a tuple or dict of several inputs, or texts.
            baseline: A number, one row (which may broadcast, as a colour does), or one for each row; by default 0.
                Frames, series and dicts are matched by name. For several inputs, a tuple or dict of these. For texts, a
                token.
            target: A class, or one for each row. For a model that returns values, an output's name or position.
            baselines: A set of baselines to average over.
            extra: A tuple or dict of further arguments, which stay the same along the path. Entries of a dict `X` named
                `...mask`, `token_type_ids` or `position_ids` count as such.
        """
        adapter = NetworkAdapter.of(self.matched())
        strings = None if isinstance(X, Mapping) or adapter.tokenizer is None else texts.as_texts(X)
        with self.running(adapter) as run:
            inputs = adapter.inputs(X, extra)
            outputs = run.adapter.predict(inputs)
            targets = Targets.of(adapter, outputs, target)
            if strings is None:
                fields = self._of_arrays(run, X, inputs, targets, baseline, baselines)
            elif baselines is None and extra is None:
                fields = self._of_texts(run, strings, targets, baseline)
            else:
                raise OptionError("Texts take one token as baseline, and neither baselines nor extra.")
            labels = targets.labels.tolist()
            return Attribution(
                predictions=targets.pick(outputs)[:, None],
                output_names=(labels[0] if len(set(labels)) == 1 else "target",),
                targets=targets.labels,
                space=SPACES[adapter.returns],
                **fields,
            )

    def _of_arrays(
        self, run: Run, X: Any, inputs: Inputs, targets: Targets, baseline: Any, baselines: Any
    ) -> dict[str, Any]:
        adapter = NetworkAdapter.of(run.adapter)
        explained = inputs.arrays[: inputs.explained]
        self._check_inputs(adapter, explained)
        is_table = len(explained) == 1 and explained[0].ndim == 2 and not isinstance(X, tuple | Mapping)
        columns = None
        if is_table and not adapter.are_tokens(explained[0]):
            columns = baseline_reader.Columns(X, adapter.feature_names)
        baseline_reader.refuse_labels(baseline, explained[0], adapter.returns != "values")
        starts = baseline_reader.read(inputs, baseline, baselines, columns)
        count = starts[0].shape[1]

        def task(part: slice) -> Task:
            rows, which = np.divmod(np.arange(part.start, part.stop), count)
            row_inputs = inputs[rows]
            parts = [_like(start[rows, which], array, adapter) for start, array in zip(starts, explained, strict=True)]
            return Task(rows, row_inputs, row_inputs.replaced(parts), targets[rows])

        size = inputs.row_size if self.layer is None else max(inputs.row_size, self._layer_size(adapter, inputs))
        block = max(1, min(adapter.rows_per_call(size), _MAX_BLOCK_CELLS // size) // _MIN_POINTS)
        tasks = list(batches.slices(len(inputs) * count, block))
        fields, shapes = self._integrate(run, tasks, task, len(inputs), count, self.layer)
        values = fields.pop("values")
        if len(shapes) > 1 and batches.is_frame(X):  # A network with an input for each column.
            columns = baseline_reader.Columns(X, inputs.names[: len(shapes)])
            explained = (np.column_stack(explained),)
            shapes = [(len(shapes),)]
        if len(shapes) > 1:
            names = [name or number for number, name in enumerate(inputs.names)]
            return fields | {"values": values[..., None], "shapes": dict(zip(names, shapes, strict=False))}
        values = values.reshape(len(values), *shapes[0], 1)
        if self.layer is not None:
            return fields | {"values": values}
        if len(starts) == 1 and (baseline is not None or baselines is not None):
            start = baseline_reader.typical(starts[0])
            fields["info"].details["baseline"] = start if columns is None else start[:, columns.back]
        if columns is not None:
            fields["info"].details["columns"] = columns.in_model
            return fields | {
                "values": values[:, columns.back],
                "data": explained[0][:, columns.back],
                "feature_names": columns.names,
            }
        return fields | {
            "values": values,
            "data": explained[0].copy(),
            "layout": ImageLayout.if_images(explained[0], self.channels),
        }

    def _check_inputs(self, adapter: NetworkAdapter, explained: Sequence[np.ndarray]) -> None:
        if self.layer is None and any(map(adapter.are_tokens, explained)):
            hint = "" if adapter.embedding() is None else f", such as layer={adapter.layer_name(adapter.embedding())!r}"
            raise DataError(f"Integer tokens have no gradient. Attribute to the layer that embeds them{hint}.")
        if not all(np.isfinite(array).all() for array in explained if array.dtype.kind == "f"):
            raise DataError("The data has NaN or infinite values, to which no path leads. Fill them first.")
        if len(explained) == 1 and explained[0].ndim == 1 and explained[0].dtype.kind == "f":
            raise DataError(f"The data has shape {explained[0].shape}. Keep a single row as a batch, such as X[:1].")

    def _of_texts(self, run: Run, strings: list[str], targets: Targets, baseline: Any) -> dict[str, Any]:
        adapter = NetworkAdapter.of(run.adapter)
        tokenizer = adapter.tokenizer
        embedding = adapter.embedding()
        if self.layer is None and embedding is None:
            raise OptionError("It is not clear which layer embeds the tokens. Name it with layer=...")
        blank = _token(tokenizer, baseline)
        spans, owners = zip(*(texts.words(tokenizer, text) for text in strings), strict=True)
        max_words = max(1, *map(len, spans))

        def task(row: int) -> Task:
            tokens = adapter.inputs([strings[row]]).unpadded()
            rows = np.array([row])
            starts = tokens.replaced([np.where(owners[row] < 0, tokens.arrays[0], blank)])
            return Task(rows, tokens, starts, targets[rows], owners[row][:, None] == np.arange(max_words))

        layer = self.layer or adapter.layer_name(embedding)
        fields, _ = self._integrate(run, range(len(strings)), task, len(strings), 1, layer)
        return fields | {"values": fields["values"][..., None], "data": np.array(strings, object), "spans": spans}

    def _layer_size(self, adapter: NetworkAdapter, inputs: Inputs) -> int:
        return math.prod(adapter.site(inputs[:1], self.layer, self.side).shapes[0])

    def _integrate(
        self, run: Run, keys: Sequence[Any], make: Callable[[Any], Task], rows: int, count: int, layer: str | None
    ) -> tuple[dict[str, Any], list[tuple[int, ...]]]:
        """Run the tasks, and average each row's `count` paths."""
        base, end, rounding = np.zeros((3, rows))
        steps = np.zeros(rows, int)
        settled = np.ones(rows, bool)
        values = None
        rule = self.rule or ("gauss-legendre" if self.steps else "fejer")
        solver = Solver(layer, self.side, rule, self.steps, self.max_steps, self.tolerance)
        with contextlib.ExitStack() as bars:
            if len(keys) == 1:  # One large image is one task, which would show no progress. It stays in this process.
                solver = attrs.evolve(solver, advance=bars.enter_context(run.progress(None, "points")).update)
            for answer in itertools.chain.from_iterable(run.map(solver, keys, make)):
                if values is None:
                    values = np.zeros((rows, answer.values.shape[1]), answer.values.dtype)
                firsts = np.flatnonzero(np.diff(answer.rows, prepend=-1))
                values[answer.rows[firsts]] += np.add.reduceat(answer.values / count, firsts)
                np.add.at(base, answer.rows, answer.base / count)
                np.maximum.at(steps, answer.rows, answer.steps)
                np.add.at(end, answer.rows, answer.end / count)
                np.maximum.at(rounding, answer.rows, answer.rounding)
                np.logical_and.at(settled, answer.rows, answer.settled)
        assert values is not None
        residual = end - base - values.sum(axis=1, dtype=float)
        converged = settled & (np.abs(residual) <= self.tolerance * np.abs(end - base) + rounding)
        info = run.info(steps=steps, rule=rule, layer=layer, kernels=answer.kernels)
        return {"info": info, "values": values, "base_values": base[:, None], "converged": converged}, answer.shapes


def _like(start: np.ndarray, x: np.ndarray, adapter: NetworkAdapter) -> np.ndarray:
    """A baseline in a dtype that the model takes as it does the input: tokens for tokens, and otherwise floats."""
    if not adapter.are_tokens(x):
        return start.astype(x.dtype if x.dtype.kind == "f" else float)
    if x.dtype.kind in "iu" and (start != np.round(start)).any():
        raise DataError("The baseline of tokens must be tokens too: whole numbers.")
    return start.astype(x.dtype if x.dtype.kind in "iu" else object)


def _token(tokenizer: Any, baseline: Any) -> int:
    """The token that stands in for every word."""
    if baseline is None:
        baseline = tokenizer.pad_token or tokenizer.unk_token
    if isinstance(baseline, str) and baseline in tokenizer.get_vocab():
        return int(tokenizer.convert_tokens_to_ids(baseline))
    options.whole(0, len(tokenizer) - 1).verify(
        "For texts, baseline is a token such as '[MASK]', or its number, and", baseline
    )
    return int(baseline)
