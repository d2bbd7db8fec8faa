"""What the benchmarks share: the data, timing, and the table they print."""

import os
import platform
import time
from pathlib import Path

from pellucid.text import text_table

DATA = Path(os.environ.get("PELLUCID_DATA", Path(__file__).parents[2] / "shared" / "data"))
OUTPUT = Path("output")


def data(name):
    if not (DATA / name).exists():
        raise SystemExit(f"{name} is not in {DATA}. Set PELLUCID_DATA to the folder that holds it.")
    return DATA / name


def timed(function, repeats=1):
    """The shortest of `repeats` runs in seconds, and the last one's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def peak_megabytes():
    """The most memory that this process has held. Unlike getrusage, it does not count a parent's."""
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


def report(title, rows):
    """Print a list of dicts as a table."""
    names = dict.fromkeys(name for row in rows for name in row)
    print(f"\n{title}\n{text_table({name: [row.get(name, '') for row in rows] for name in names})}", flush=True)


def machine():
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def wine():
    """Red wine as training and test arrays, and the feature names."""
    import pandas as pd
    from sklearn.model_selection import train_test_split

    frame = pd.read_csv(data("winequality-red.csv"), sep=";")
    good = (frame.pop("quality") > 5).to_numpy().astype(int)
    return *train_test_split(frame.to_numpy(), good, test_size=0.25, random_state=0), list(frame.columns)
