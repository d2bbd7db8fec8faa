"""Lists the benchmarks, runs them, and writes their tables into the manual.

A benchmark is a module under `speed/` or `quality/`. The first line of its docstring describes it, and its `benchmark`
holds its parts. A part is a function that yields each `Table`, `Details` and `Target` as it has measured them.
"""

from benchmarks.runner.benchmark import Benchmark
from benchmarks.runner.findings import Details, Table, Target

__all__ = ["Benchmark", "Details", "Table", "Target"]
