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
from pellucid.adapters import LayerModel, Targets, TextModel, affordable_passes
from pellucid.data import Inputs, Table, batches
from pellucid_ig.inputs import baselines as baseline_reader, embeddings, forms, typical_rows, words
from pellucid_ig.integration import quadrature
from pellucid_ig.integration.solver import Solver, Task

_MIN_STEPS = 32
_DEFAULT_MAX_STEPS = 2048
_MAX_STEPS = 2**15
_SMALL_ROW = 2**10  # Numbers. No network for such rows is so slow that its steps must be limited.
_MAX_BLOCK_CELLS = 2**19  # Of the points of one call of the model. On a GPU, each of a task's paths gets more points.
_MIN_POINTS = 16  # A task has so few paths that one call holds this many points of each.


@attrs.frozen(eq=False)
class Fitted:
    columns: list[Any] | None = None
    typical: typical_rows.Typical | None = None  # The default baseline.


@attrs.frozen(eq=False, kw_only=True)
class IntegratedGradients(Explainer):
    """Credits each feature with its gradient along the straight path from a baseline.

    Args:
        layer: Attribute to an inner layer instead of the inputs. Pass the module or Keras layer, or its name
            ("outer/inner" for nested Keras layers). It must run once in a call. Embeddings may run more often, and be
            given as a list. By default, tokens and categories are followed through the layers that embed them.
        side: That layer's "output" or "input".
        steps: A fixed number of points on the path. By default they double, from 31, until each row meets `tolerance`.
        rule: How the points are placed: "gauss-legendre", "fejer", "trapezoid", "riemann-left", "riemann-middle" or
            "riemann-right". The default is the first for fixed steps, and otherwise the second, which reuses every
            point.
        tolerance: The last doubling of the steps must change the attributions by at most this share of their L1 size.
            The residual must be within this share of the output's change, up to float32 rounding.
        max_steps: Where a row that has not converged stops. By default at 2,048, or sooner on a network so large that
            this would take minutes.
        space: For a classifier, explain the "probability" or the "log-probability", and not what the model returns.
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
        print(IntegratedGradients(model).fit(X).explain(X[:3]))
        ```
    """

    layer: Any = None
    side: str = attrs.field(default="output", validator=options.one_of("output", "input"))
    steps: int | None = attrs.field(default=None, validator=options.whole(1, _MAX_STEPS) | options.none)
    rule: str | None = attrs.field(default=None, validator=options.one_of(*quadrature.RULES) | options.none)
    tolerance: float = attrs.field(default=0.005, validator=options.between(0, 1))
    max_steps: int | None = attrs.field(default=None, validator=options.whole(_MIN_STEPS, _MAX_STEPS) | options.none)
    space: str | None = attrs.field(
        default=None, validator=options.one_of("probability", "log-probability") | options.none
    )
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)
    fitted: Fitted = attrs.field(init=False, default=Fitted(), repr=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.rule == "trapezoid" and self.steps == 1:
            raise OptionError("The trapezoid rule needs at least 2 steps.")
        adapter = NetworkAdapter.of(self.adapter)
        if isinstance(self.layer, list | tuple):  # Kept by name, which a file and a worker's copy can both find.
            object.__setattr__(self, "layer", tuple(map(LayerModel.behind(adapter).layer_name, self.layer)))
        elif self.layer is not None:
            object.__setattr__(self, "layer", LayerModel.behind(adapter).layer_name(self.layer))

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Take the typical row of a table or of sequences as the baseline. Images and texts need no `fit`.

        It has each column's mean, or for a category its commonest code.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        columns = None
        categories = []
        if batches.is_frame(X) or categorical is not None:
            table = Table.of(X, self.adapter, categorical)
            categories = np.flatnonzero(np.isin(table.model_positions, list(table.categorical))).tolist()
            columns = list(table.names) if table.named else None
        adapter = NetworkAdapter.of(self._with_columns(columns))
        if adapter.preprocess is not None or TextModel.behind(adapter).tokenizer is not None:
            return self.keep(Fitted(columns))
        return self.keep(Fitted(columns, typical_rows.of(adapter, adapter.read(X), categories)))

    def dump(self) -> dict[str, Any]:
        return attrs.asdict(self.fitted, recurse=False)

    def restore(self, saved: dict[str, Any]) -> None:
        table = saved.get("fitted_columns")  # The first files have what a method for tables keeps.
        self.keep(Fitted(table.names if table else saved.get("columns"), saved.get("typical")))

    def matched(self) -> Adapter:
        return self._with_columns(self.fitted.columns)

    def _with_columns(self, columns: list[Any] | None) -> Adapter:
        if columns and self.adapter.feature_names is None:
            return attrs.evolve(self.adapter, feature_names=columns)
        return self.adapter

    @explains_rows
    def explain(
        self, X: Any, baseline: Any = None, target: Any = None, *, baselines: Any = None, extra: Any = None
    ) -> Attribution:
        """Attribute each row's `target`, by default its predicted class.

        Args:
            X: An array, a frame, a tuple or dict of several inputs, texts, photos, or a loader.
            baseline: A number, one row (which may broadcast, as a colour does), or one for each row. By default the
                typical row from `fit`, and otherwise 0. Frames, series and dicts are matched by name. For several
                inputs, a tuple or dict of these. For texts, a token.
            target: A class, or one for each row. For a model that returns values, an output's name or position.
            baselines: A set of baselines to average over.
            extra: A tuple or dict of further arguments, which stay the same along the path. Entries of a dict `X` named
                `...mask`, `token_type_ids` or `position_ids` count as such.
        """
        adapter = NetworkAdapter.of(self.matched())
        if self.space is not None:
            adapter = adapter.in_space(self.space)
        with self.running(adapter) as run:
            inputs = adapter.inputs(X, extra)
            outputs = run.adapter.predict(inputs)
            targets = Targets.of(adapter, outputs, target)
            strings = words.texts_of(adapter, X, self.layer)
            if strings is None:
                fields = self._of_arrays(run, X, inputs, targets, baseline, baselines)
            elif baselines is None and extra is None:
                fields = self._of_texts(run, strings, targets, baseline)
            else:
                raise OptionError("Texts take one token as baseline, and neither baselines nor extra.")
            return Attribution(predictions=targets.pick(outputs)[:, None], **targets.fields(), **fields)

    def _of_arrays(
        self, run: Run, X: Any, inputs: Inputs, targets: Targets, baseline: Any, baselines: Any
    ) -> dict[str, Any]:
        adapter = NetworkAdapter.of(run.adapter)
        explained = inputs.arrays[: inputs.explained]
        _check_inputs(explained)
        layer = embeddings.followed_layers(adapter, inputs, self.layer)
        is_table = len(explained) == 1 and explained[0].ndim == 2 and not isinstance(X, tuple | Mapping)
        columns = None
        if is_table and not (isinstance(layer, str) and adapter.are_tokens(explained[0])):
            columns = baseline_reader.Columns(X, adapter.feature_names)
        baseline_reader.refuse_labels(baseline, explained[0], adapter.returns != "values")
        is_given = baseline is not None or baselines is not None
        typical = None if is_given else self.fitted.typical
        if typical:
            starts = baseline_reader.shared(inputs, typical_rows.baselines(adapter, inputs, typical))
        else:
            starts = baseline_reader.read(inputs, baseline, baselines, columns)
        count = starts[0].shape[1]

        def task(part: slice) -> Task:
            rows, which = np.divmod(np.arange(part.start, part.stop), count)
            row_inputs = inputs[rows]
            parts = [_like(start[rows, which], array, adapter) for start, array in zip(starts, explained, strict=True)]
            return Task(rows, row_inputs, row_inputs.replaced(parts), targets[rows], limit)

        limit = self._step_limit(adapter, inputs[:1], inputs.row_size)
        layer_shapes = [] if layer is None else adapter.site(inputs[:1], layer, self.side).shapes
        size = max(inputs.row_size, sum(map(math.prod, layer_shapes)))
        block = max(1, min(adapter.rows_per_call(size), _MAX_BLOCK_CELLS // size) // _MIN_POINTS)
        tasks = list(batches.slices(len(inputs) * count, block))
        fields, shapes = self._integrate(run, tasks, task, len(inputs), count, layer)
        values = fields.pop("values")
        by_input = embeddings.by_input(adapter, inputs, layer, values) if isinstance(layer, tuple) else None
        if by_input is None and layer is not None and (self.layer is not None or isinstance(layer, tuple)):
            return fields | forms.of_layer(adapter, values, shapes, explained, self.channels)
        if len(starts) == 1 and (is_given or typical):
            start = baseline_reader.typical(starts[0])
            fields["info"].details["baseline"] = start if columns is None else start[:, columns.back]
        if len(explained) > 1 and batches.is_frame(X):  # A network with an input for each column.
            columns = baseline_reader.Columns(X, inputs.names[: len(explained)])
        values = values if by_input is None else by_input
        if columns is None:
            return fields | forms.of_inputs(adapter, values, X, inputs, self.channels)
        fields["info"].details["columns"] = columns.in_model
        return fields | forms.of_table(values, explained, columns)

    def _of_texts(self, run: Run, strings: list[str], targets: Targets, baseline: Any) -> dict[str, Any]:
        adapter = NetworkAdapter.of(run.adapter)
        layer = words.embedding_layer(adapter, self.layer)
        spans, owners = zip(*map(TextModel.behind(adapter).words, strings), strict=True)
        max_words = max(1, *map(len, spans))

        def task(row: int) -> Task:
            tokens = adapter.inputs([strings[row]]).unpadded()
            rows = np.array([row])
            starts = words.blanked(adapter, tokens, owners[row], baseline)
            limit = self._step_limit(adapter, [strings[row]], tokens.row_size)
            members = owners[row][:, None] == np.arange(max_words)
            return Task(rows, tokens, starts, targets[rows], limit, members)

        fields, _ = self._integrate(run, range(len(strings)), task, len(strings), 1, layer)
        if any(subjects := list(map(TextModel.behind(adapter).subject_of, strings))):
            fields["info"].details["subjects"] = np.array(subjects, object)
        return fields | {"values": fields["values"][..., None], "data": np.array(strings, object), "spans": spans}

    def _step_limit(self, adapter: Adapter, one_row: Any, row_size: int) -> int:
        """A step with its gradient takes about as long as two or three plain passes."""
        if self.steps or self.max_steps or row_size <= _SMALL_ROW:
            return self.max_steps or _DEFAULT_MAX_STEPS
        return int(np.clip(affordable_passes(adapter, one_row) // 3, _MIN_STEPS, _DEFAULT_MAX_STEPS))

    def _integrate(
        self, run: Run, keys: Sequence[Any], make: Callable[[Any], Task], rows: int, count: int, layer: Any
    ) -> tuple[dict[str, Any], list[tuple[int, ...]]]:
        """Run the tasks, and average each row's `count` paths."""
        base, end, rounding = np.zeros((3, rows))
        steps = np.zeros(rows, int)
        settled = np.ones(rows, bool)
        values = None
        rule = self.rule or ("gauss-legendre" if self.steps else "fejer")
        solver = Solver(layer, self.side, rule, self.steps, self.tolerance)
        with contextlib.ExitStack() as bars:
            if len(keys) == 1:  # One large image is one task, which would show no progress. It stays in this process.
                solver = attrs.evolve(solver, advance=bars.enter_context(run.progress(None, "points")).update)
            for answer in itertools.chain.from_iterable(run.map(solver, keys, make)):
                integral = answer.integral
                if values is None:
                    values = np.zeros((rows, integral.values.shape[1]), integral.values.dtype)
                firsts = np.flatnonzero(np.diff(answer.rows, prepend=-1))
                values[answer.rows[firsts]] += np.add.reduceat(integral.values / count, firsts)
                np.add.at(base, answer.rows, answer.base / count)
                np.maximum.at(steps, answer.rows, integral.steps)
                np.add.at(end, answer.rows, answer.end / count)
                np.maximum.at(rounding, answer.rows, integral.rounding)
                np.logical_and.at(settled, answer.rows, integral.settled)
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


def _check_inputs(explained: Sequence[np.ndarray]) -> None:
    if not all(np.isfinite(array).all() for array in explained if array.dtype.kind == "f"):
        raise DataError("The data has NaN or infinite values, to which no path leads. Fill them first.")
    if len(explained) == 1 and explained[0].ndim == 1 and explained[0].dtype.kind == "f":
        raise DataError(f"The data has shape {explained[0].shape}. Keep a single row as a batch, such as X[:1].")
