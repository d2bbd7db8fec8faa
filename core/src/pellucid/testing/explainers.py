"""What every method must do."""

import copy
import io
import tempfile
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from pellucid import registry
from pellucid.adapters.dispatch import adapt
from pellucid.data import batches
from pellucid.errors import OptionError, PellucidError
from pellucid.explainers.base import Explainer
from pellucid.explainers.tables import TableExplainer
from pellucid.results import Result
from pellucid.storage import archive, codec
from pellucid.storage.loading import from_json, load
from pellucid.testing import retraining
from pellucid.testing.suite import expect, expect_refusal, expect_same, fingerprint, random_state, run_all


def check_explainer(
    method: str | type[Explainer],
    model: Any,
    X: Any,
    *,
    fit: Any = None,
    options: Mapping[str, Any] | None = None,
    arguments: Mapping[str, Any] | None = None,
    tolerance: float = 1e-4,
    skip: Collection[str] = (),
) -> None:
    """Run a method through the conformance checks.

    They are `result`, `untouched`, `seed`, `batch`, `workers`, `threads`, `files`, `errors` and `retrained`.

    Args:
        method: Its name in the registry, or its class.
        model: A model or adapter that suits it.
        X: A few rows to explain.
        fit: The data for `fit`, or a tuple of its arguments; by default `X`.
        options: For the explainer.
        arguments: For `explain`. They must suit any subset of the rows, unless the method is a global one.
        tolerance: How far floats may differ between batches and workers, as a share of their size.
        skip: The names of checks to leave out.
    """
    kind = registry.get(method) if isinstance(method, str) else method
    if not isinstance(kind, type):
        raise OptionError("Pass the method's name or class, with its options in options=: the checks make their own.")
    fit = fit if isinstance(fit, tuple) else (X if fit is None else fit,)
    suite = _Suite(kind, adapt(model), X, fit, dict(options or {}), dict(arguments or {}), tolerance)
    run_all(kind.__name__, suite, skip)


class _Suite:
    def __init__(
        self,
        kind: type[Explainer],
        adapter: Any,
        X: Any,
        fit: tuple[Any, ...],
        options: dict[str, Any],
        arguments: dict[str, Any],
        tolerance: float,
    ) -> None:
        self.kind = kind
        self.adapter = adapter
        self.X = X
        self.fit_arguments = fit
        self.options: dict[str, Any] = {"progress": False} | options
        self.arguments = arguments
        self.tolerance = tolerance
        self.rows = batches.length(X)

        self.answers_before = adapter.predict(copy.deepcopy(X))
        self.used_X, self.used_fit_arguments = copy.deepcopy((X, fit))
        self.model_before = fingerprint(adapter.model)
        self.random_before = random_state()
        self.explainer = kind(adapter, **self.options).fit(*self.used_fit_arguments)
        self.result = self.explainer.explain(self.used_X, **arguments)
        self.model_after = fingerprint(adapter.model)
        self.random_after = random_state()

    def explain(self, explainer: Explainer, rows: slice | None = None) -> Any:
        X = copy.deepcopy(self.X)
        return explainer.explain(X if rows is None else batches.take(X, rows), **self.arguments)

    def fresh(self, **changes: Any) -> Explainer:
        return self.kind(self.adapter, **self.options | changes).fit(*copy.deepcopy(self.fit_arguments))

    def reloaded(self, explainer: Explainer) -> Explainer:
        """A new explainer of the same model, with only what a file keeps."""
        if registry.spec_of(self.kind) is None:  # It could not be opened by name, so only its state is tried.
            loaded = self.kind(explainer.adapter, **self.options)
            loaded.restore(archive.from_json(archive.to_json("state", explainer.dump()))[1])
            return loaded
        code = {name: value for name, value in self.options.items() if not codec.is_plain(value)}
        with tempfile.TemporaryDirectory() as folder:
            explainer.save(path := Path(folder, "saved.pellucid"))
            return load(path, explainer.adapter, **code)

    def check_result(self) -> None:
        expect(isinstance(self.result, Result), "explain must return a pellucid.Result")
        expect(self.result.info.method == self.explainer.name, "the result's info must come from run.info()")
        expect(str(self.result) and self.result._repr_html_(), "the result must print")
        expect(np.isfinite(getattr(self.result, "values", 0)).all(), "the result's values must be finite")
        figure = self.result.plot()
        figure.savefig(io.BytesIO(), format="png", dpi=30)
        plt.close(figure)

    def check_untouched(self) -> None:
        used = self.used_X, self.used_fit_arguments
        expect_same(used, (self.X, self.fit_arguments), 0, "fit or explain changed its input")
        answers = self.adapter.predict(copy.deepcopy(self.X))
        expect_same(answers, self.answers_before, self.tolerance, "the model's answers changed")
        expect(self.model_before in (None, self.model_after), "the model's state changed")

    def check_seed(self) -> None:
        expect(self.random_before == self.random_after, "global random state was used or changed")
        expect_same(
            self.explain(self.fresh()), self.result, self.tolerance, "a second explainer with the same seed disagrees"
        )
        expect_same(self.explain(self.explainer), self.result, self.tolerance, "a second call of explain disagrees")

    def check_batch(self) -> None:
        if not self.result.by_row:
            return
        last_row = slice(self.rows - 1, self.rows)
        first_half = slice(0, max(1, self.rows // 2))
        for part in (last_row, first_half):
            alone = self.explain(self.explainer, part)
            for name in self.result.by_row:
                whole = getattr(self.result, name)
                message = f"the {name} of a row depends on the other rows of its batch"
                expect_same(getattr(alone, name), None if whole is None else whole[part], self.tolerance, message)

    def check_workers(self) -> None:
        expect_same(self.explain(self.fresh(n_jobs=2)), self.result, self.tolerance, "two workers disagree with one")

    def check_threads(self) -> None:
        parts = [slice(0, max(1, self.rows // 2)) if self.result.by_row else None, None]
        alone = [self.explain(self.explainer, part) for part in parts]
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda part: self.explain(self.explainer, part), parts * 2))
        expect_same(together, alone * 2, self.tolerance, "threads that share the explainer disturb each other")

    def check_files(self) -> None:
        expect_same(from_json(self.result.to_json()), self.result, 0, "the result changes on its way through JSON")
        with tempfile.TemporaryDirectory() as folder:
            self.result.save(path := Path(folder, "saved.pellucid"))
            expect_same(load(path), self.result, 0, "the result changes on its way through a file")
        loaded = self.reloaded(self.explainer)
        expect_same(
            self.explain(loaded), self.result, self.tolerance, "a loaded explainer disagrees with the saved one"
        )

    def check_errors(self) -> None:
        X = self.X
        expect_refusal(lambda: self.kind(self.adapter, **self.options, no_such_option=1), "an unknown option")  # type: ignore[call-arg]
        expect_refusal(lambda: self.fresh(seed=-1), "a negative seed")
        expect_refusal(lambda: self.explain(self.explainer, slice(0, 0)), "an empty batch")
        if (
            batches.is_frame(X)
            and X.shape[1] > 1
            and (isinstance(self.explainer, TableExplainer) or self.explainer.fitted_columns)
        ):
            fewer = batches.select(X, list(range(1, X.shape[1])))
            expect_refusal(lambda: self.explainer.explain(fewer, **self.arguments), "a missing column")

    def check_retrained(self) -> None:
        """On a copy of the model, which is changed in place after the explainer has used it."""
        try:
            adapter = retraining.changeable(copy.deepcopy(self.adapter))
        except (TypeError, RuntimeError):  # It holds something that cannot be copied, such as a connection.
            return
        explainer = self.kind(adapter, **self.options).fit(*copy.deepcopy(self.fit_arguments))
        self.explain(explainer)
        if not retraining.retrain(adapter, copy.deepcopy(self.fit_arguments[0])):
            return
        try:
            result = self.explain(explainer)
        except PellucidError:
            return  # A refusal is no wrong answer.
        fresh = self.kind(adapter, **self.options).fit(*copy.deepcopy(self.fit_arguments))
        message = "after the model changed, the explainer still answers for the old one"
        expect_same(result, self.explain(fresh), self.tolerance, message)
