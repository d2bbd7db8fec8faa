"""What the benchmarks share: the data, timing, and the table they print."""

import json
import os
import pickle
import platform
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("PELLUCID_DATA", Path(__file__).parents[2] / "shared" / "data"))
OUTPUT = Path("output")
ONE_THREAD = os.environ | dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1"
)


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


def remembered(name, compute):
    """What `compute` gives, as JSON. It is kept in a file, so that an interrupted benchmark goes on where it was."""
    path = OUTPUT / f"{name}.json"
    if not path.exists():
        OUTPUT.mkdir(exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def kept(name, make):
    """What `make` gives, from a pickle if it has been called before. Each environment has pickles of its own."""
    path = OUTPUT / f"{name} in {Path(sys.prefix).name}.pickle"
    if not path.exists():
        OUTPUT.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def peak_megabytes():
    """The most memory that this process has held. Unlike getrusage, it does not count a parent's."""
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


def report(title, rows):
    """Print a list of dicts as a table."""
    from pellucid.toolkit.formatting import (
        text_table,  # The peers' environments use this module too, and have no Pellucid.
    )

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


def in_new_process(script, *arguments, timeout=None):
    """What a benchmark prints last, as JSON, when it is run with these arguments."""
    command = [sys.executable, script, *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, text=True, timeout=timeout)
    return json.loads(done.stdout.splitlines()[-1])


def adult_frames():
    """Adult's 13 features with their own names and categories: training rows, test rows, and the labels of each."""
    import pandas as pd

    frame = pd.read_csv(data("adult.csv.gz")).drop(columns="fnlwgt")
    frame = frame.fillna("missing")
    train, y = frame.pop("split") == "train", frame.pop("income")
    return frame[train], frame[~train], y[train], y[~train]


def adult_forest(X, y, categories):
    """The pipeline that the peers were measured on."""
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    hot = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categories), remainder="passthrough", sparse_threshold=0
    )
    return make_pipeline(hot, RandomForestClassifier(50, max_depth=12, random_state=0)).fit(X, y)


def wine_network():
    """The weights of a perceptron with two logits, for any framework; and its standardised training and test rows."""
    import warnings

    import numpy as np
    from sklearn.neural_network import MLPClassifier

    train, test, y, *_ = wine()
    train, test = (((part - train.mean(axis=0)) / train.std(axis=0)).astype("float32") for part in (train, test))
    with warnings.catch_warnings(action="ignore"):
        network = MLPClassifier((32, 32), max_iter=100, random_state=0).fit(train, y)
    weights = [array for pair in zip(network.coefs_, network.intercepts_, strict=True) for array in pair]
    return [*weights[:4], *(np.hstack([-array, array]) / 2 for array in weights[4:])], train, test


def anchor_workload(name):
    """A model on arrays, as Alibi needs: it, its training and test rows, and its columns of categories."""
    from sklearn.ensemble import RandomForestClassifier

    if name == "wine":
        train, test, y, *_ = wine()
        return RandomForestClassifier(100, random_state=0).fit(train, y), train, test, []
    train, y, test = adult()
    categories = [1, 2, 4, 5, 6, 7, 8, 12]
    train[:, categories] += train[:, categories].min(axis=0) < 0  # Alibi counts from 0, and missing is -1.
    test[:, categories] += test[:, categories].min(axis=0) < 0
    return adult_forest(train, y, categories), train, test, categories


def from_peer(python, script, *arguments):
    """What a script in this folder prints last, as JSON, in the peer's own environment and on one thread."""
    command = [python, Path(__file__).parent / script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=ONE_THREAD)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])
