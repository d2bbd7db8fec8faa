"""What the benchmarks share: the data, timing, and the table they print."""

import json
import os
import platform
import subprocess
import sys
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


def adult():
    """Adult's 13 features as numbers, with each category as its code: training rows, their labels, test rows."""
    import pandas as pd

    frame = pd.read_csv(data("adult.csv.gz"))
    train, rich = (frame.pop("split") == "train").to_numpy(), (frame.pop("income") == ">50K").to_numpy(int)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("category").cat.codes
    X = frame.drop(columns="fnlwgt").to_numpy(float)
    return X[train], rich[train], X[~train]


def in_new_process(script, *arguments):
    """What a benchmark prints last, as JSON, when it is run with these arguments."""
    command = [sys.executable, script, *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1])
