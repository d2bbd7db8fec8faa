"""Time and peak memory."""

import functools
import time
from pathlib import Path


def timed(function, repeats=1):
    """The shortest of `repeats` runs in seconds, and the last one's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def timed_warm(function, repeats=3):
    """As `timed`, after a first call that does not count."""
    function()
    return timed(function, repeats)


def seconds_by_row(explain, X, count):
    """The seconds for each of the first rows, as a batch of its own."""
    return [timed(functools.partial(explain, X[row : row + 1]))[0] for row in range(count)]


def peak_megabytes():
    """The most memory that this process has held. Unlike getrusage, it does not count a parent's."""
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024
