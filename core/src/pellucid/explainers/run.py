"""One call of `fit` or `explain`: its workers, its progress bar, and what it cost."""

import contextlib
import functools
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import attrs
import joblib
import numpy as np
import threadpoolctl
from tqdm import tqdm

from pellucid import __version__
from pellucid.adapters.base import Adapter
from pellucid.data import Table, batches
from pellucid.errors import PellucidError, WorkerError
from pellucid.results.base import Info
from pellucid.toolkit.messages import describe_error
from pellucid.toolkit.shared_settings import shared_setting

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_QUIET_SECONDS = 2.0  # How long work goes on before a bar appears by default.
_ROUNDS = 2  # The model travels with each job, so each worker gets a few large ones.
_MAX_TASKS_PER_JOB = 16  # A round's answers are all held at once.

PRESENT_RUN: ContextVar["Run | None"] = ContextVar("run", default=None)


@attrs.define
class Run:
    """Holds all that changes during a call, so that the explainer itself does not. Ask the model through `adapter`."""

    adapter: Adapter
    method: str
    options: dict[str, Any]
    packages: Sequence[str]
    _in_loop: bool = attrs.field(init=False, default=False)
    _is_compiling: bool = attrs.field(init=False, default=False)
    _started: float = attrs.field(init=False, factory=time.perf_counter)

    @property
    def workers(self) -> int:
        return joblib.effective_n_jobs(self.options["n_jobs"])

    def split_rows(self, rows: int, max_rows: int) -> list[slice]:
        """Slices of at most `max_rows` that cover the rows, as tasks for `map`: enough that each worker gets one."""
        size = min(max_rows, math.ceil(rows / self.workers))
        return list(batches.slices(rows, max(1, size)))

    def know_classes(self, *tables: Table) -> None:
        """For a model that returns labels and names no classes, take those that it gives these rows."""
        if self.adapter.returns != "labels" or self.adapter.classes is not None:
            return
        classes = set()
        for table in tables:
            for part in batches.slices(table.rows, self.adapter.rows_per_call(table.row_size)):
                batch = table.mix(np.arange(part.start, part.stop), 1)
                classes.update(self.adapter.labels(batch).tolist())
        self.adapter = attrs.evolve(self.adapter, classes=sorted(classes))

    def progress(self, total: int | None, label: str = "") -> "tqdm[Any]":
        """A bar on standard error. By default it appears only once the work has taken a while."""
        wanted = False if self._in_loop else self.options["progress"]
        delay = 0 if wanted else _QUIET_SECONDS
        return tqdm(
            total=total,
            desc=f"{self.method} {label}".strip(),
            disable=wanted is False,
            delay=delay,
            mininterval=0.5,
            leave=False,
        )

    def announce_compiling(self) -> None:
        """Say why nothing seems to happen, once and unless the user wants no progress shown."""
        if not self._is_compiling and self.options["progress"] is not False:
            notice = f"{self.method} is compiling code for this kind of work, which takes a few seconds and is kept."
            print(notice, file=sys.stderr, flush=True)
        self._is_compiling = True

    def steps(self, items: Sequence[Task], label: str = "") -> Iterator[Task]:
        """Each item in turn, under one bar. Runs of `map` inside the loop show none of their own."""
        with self.progress(len(items), label) as bar:
            outer = self._in_loop
            self._in_loop = self._in_loop or len(items) > 1
            try:
                for item in items:
                    yield item
                    bar.update()
            finally:
                self._in_loop = outer

    def map(
        self,
        function: Callable[[Adapter, Any], Answer],
        tasks: Sequence[Any],
        make: Callable[[Any], Any] = lambda task: task,
        threads: bool = False,
    ) -> Iterator[Answer]:
        """`function(adapter, make(task))` for each task, in order, on the workers of `n_jobs` or of joblib's settings.

        `make` runs here, and only when the task's turn comes, so large tasks are never all in memory. `threads` says
        that the function releases the GIL, so that threads serve unless the user has chosen a back end.
        """
        n_jobs = self.options["n_jobs"]
        workers = min(self.workers, len(tasks))
        if len(tasks) == 1 and not self.options["progress"]:  # A bar would cost more than a single row's work.
            yield function(self.adapter, make(tasks[0]))
            return
        with self.progress(len(tasks)) as bar:
            if workers == 1:
                for task in tasks:
                    yield function(self.adapter, make(task))
                    bar.update()
                return
            size = min(_MAX_TASKS_PER_JOB, math.ceil(len(tasks) / (workers * _ROUNDS)))
            jobs = [tasks[start : start + size] for start in range(0, len(tasks), size)]
            # Rounds rather than joblib's generator output, which some cluster back ends refuse.
            with joblib.Parallel(n_jobs=n_jobs, prefer="threads" if threads else None) as parallel:
                for start in range(0, len(jobs), workers):
                    calls = [
                        joblib.delayed(_job)(function, self.adapter, [make(task) for task in job])
                        for job in jobs[start : start + workers]
                    ]
                    for answers, rows in _run_jobs(parallel, calls):
                        self.adapter.meter.add(rows)
                        bar.update(len(answers))
                        yield from answers

    def info(self, **details: Any) -> Info:
        """The record of this run, for its result."""
        names = dict.fromkeys(["numpy", *self.packages, type(self.adapter.model).__module__.partition(".")[0]])
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in names}
        return Info(
            method=self.method,
            options=self.options,
            seed=self.options["seed"],
            versions={"pellucid": __version__} | {name: str(version) for name, version in versions.items() if version},
            rows=self.adapter.meter.rows,
            seconds=time.perf_counter() - self._started,
            details=details,
        )


def _run_jobs(parallel: joblib.Parallel, jobs: list[Any]) -> list[Any]:
    try:
        return parallel(jobs)
    except PellucidError:
        raise
    except Exception as error:
        raise WorkerError(
            "A worker failed, so there is no result. Check that the workers have enough memory and the same packages, "
            f"and that the model can be pickled. {describe_error(error)}"
        ) from error


def _job(
    function: Callable[[Adapter, Task], Answer], adapter: Adapter, tasks: Sequence[Task]
) -> tuple[list[Answer], int]:
    adapter = adapter.metered()
    with adapter.in_use():
        return [function(adapter, task) for task in tasks], adapter.meter.rows


@contextlib.contextmanager
def thread_limits(adapter: Adapter, n_jobs: int | None) -> Iterator[None]:
    """With one worker, hold the native pools to one thread. OpenMP's limit is this thread's; BLAS's is shared.

    BLAS is also held beside a model with threads of its own: idle pools spin, and the two would starve each other.
    """
    with contextlib.ExitStack() as limits:
        if n_jobs == 1 or adapter.threaded:
            blas, openmp = _pools(len(sys.modules))
            limits.enter_context(shared_setting("blas", functools.partial(blas.limit, limits=1)))
        if n_jobs == 1:
            limits.enter_context(openmp.limit(limits=1))
        yield


@functools.lru_cache(maxsize=1)
def _pools(modules: int) -> tuple[Any, Any]:
    """Looking takes milliseconds, so it is done again only once more modules are loaded."""
    pools = threadpoolctl.ThreadpoolController()
    return pools.select(user_api="blas"), pools.select(user_api="openmp")
