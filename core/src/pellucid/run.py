"""One call of `fit` or `explain`: its workers, its progress bar, and what it cost."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import attrs
import joblib
import threadpoolctl
from tqdm import tqdm

from pellucid import __version__
from pellucid.adapters.base import Adapter
from pellucid.results.base import Info
from pellucid.sharing import shared

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_QUIET_SECONDS = 2.0
_ROUNDS = 8  # The model travels with each job, so each worker gets a few large ones.
_MOST_A_JOB = 16  # A round's answers are all held at once.


@attrs.define
class Run:
    """Holds all that changes during a call, so that the explainer itself does not. Ask the model through `adapter`."""

    adapter: Adapter
    method: str
    options: dict[str, Any]
    packages: Sequence[str]
    _in_loop: bool = attrs.field(init=False, default=False)
    _started: float = attrs.field(init=False, factory=time.perf_counter)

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

    def steps(self, items: Sequence[Task], label: str = "") -> Iterator[Task]:
        """Each item in turn, under one bar. Runs of `map` inside the loop show none of their own."""
        with self.progress(len(items), label) as bar:
            outer, self._in_loop = self._in_loop, self._in_loop or len(items) > 1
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
    ) -> Iterator[Answer]:
        """`function(adapter, make(task))` for each task, in order, on the workers of `n_jobs` or of joblib's settings.

        `make` runs here, and only when the task's turn comes, so large tasks are never all in memory.
        """
        n_jobs = self.options["n_jobs"]
        workers = joblib.effective_n_jobs(n_jobs) if len(tasks) > 1 else 1
        with self.progress(len(tasks)) as bar:
            if workers == 1:
                for task in tasks:
                    yield function(self.adapter, make(task))
                    bar.update()
                return
            size = min(_MOST_A_JOB, -(-len(tasks) // (workers * _ROUNDS)))
            jobs = [tasks[start : start + size] for start in range(0, len(tasks), size)]
            # Rounds rather than joblib's generator output, which some cluster back ends refuse.
            with joblib.Parallel(n_jobs=n_jobs) as parallel:
                for start in range(0, len(jobs), workers):
                    made = ([make(task) for task in job] for job in jobs[start : start + workers])
                    for answers, rows in parallel([joblib.delayed(_job)(function, self.adapter, job) for job in made]):
                        self.adapter.meter.add(rows)
                        bar.update(len(answers))
                        yield from answers

    def info(self, **details: Any) -> Info:
        """The record of this run, for its result."""
        names = dict.fromkeys(["numpy", *self.packages, type(self.adapter.model).__module__.partition(".")[0]])
        found = {name: getattr(sys.modules.get(name), "__version__", None) for name in names}
        return Info(
            method=self.method,
            options=self.options,
            seed=self.options["seed"],
            versions={"pellucid": __version__} | {name: str(version) for name, version in found.items() if version},
            rows=self.adapter.meter.rows,
            seconds=time.perf_counter() - self._started,
            details=details,
        )


def _job(
    function: Callable[[Adapter, Task], Answer], adapter: Adapter, tasks: Sequence[Task]
) -> tuple[list[Answer], int]:
    adapter = adapter.metered()
    return [function(adapter, task) for task in tasks], adapter.meter.rows


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Hold the native thread pools to one thread. OpenMP's limit belongs to the calling thread, BLAS's to all."""
    pools = threadpoolctl.ThreadpoolController()
    blas = functools.partial(pools.select(user_api="blas").limit, limits=1)
    with shared("blas", blas), pools.select(user_api="openmp").limit(limits=1):
        yield
