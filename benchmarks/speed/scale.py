"""Two workers against one, a stream of ten million rows, and the CSV reader beside pandas."""

import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import xgboost
from pyarrow import parquet
from sklearn.dummy import DummyRegressor

import pellucid
from benchmarks.runner import Benchmark, Table, Target
from benchmarks.runner.cells import figure, in_megabytes, in_seconds
from benchmarks.support.processes import in_new_process
from benchmarks.support.tables import adult_codes
from benchmarks.support.timing import peak_megabytes, timed
from pellucid import registry
from pellucid_report import read_table

benchmark = Benchmark(tables=["scale"])

ROWS = 10_000_000


def booster(trees, X, y):
    return xgboost.XGBClassifier(n_estimators=trees, max_depth=6, learning_rate=0.1, enable_categorical=True).fit(X, y)


def table_of(measured):
    return Table.from_columns("scale", "", {"measured": measured})


@benchmark.part
def workers():
    X, y, test = adult_codes()
    model = booster(100, X, y).set_params(n_jobs=1)
    seconds = {}
    for count in (1, 2):
        explainer = registry.get("kernel-shap")(model, n_jobs=count, progress=False).fit(X[:20])
        explainer.explain(test[:16])  # Starts the workers.
        seconds[count], _ = timed(partial(explainer.explain, test[:256]), 2)
    gain = seconds[1] / seconds[2]
    yield table_of({"Kernel SHAP on 256 rows, two workers against one": f"{figure(gain)} times as fast"})
    yield Target("two workers, times as fast as one", gain, least=1.7)


def streamed(folder):
    explainer = registry.get("tree-shap")(joblib.load(Path(folder, "model")), n_jobs=2, progress=False)
    seconds, chunks = timed(lambda: pellucid.stream(explainer, Path(folder, "rows"), Path(folder, "out")))
    return chunks.rows, seconds, peak_megabytes()


@benchmark.part
def stream():
    X, y, test = adult_codes()
    names = [f"column {i}" for i in range(X.shape[1])]
    sample = pd.DataFrame(test, columns=names).sample(ROWS // 10, replace=True, random_state=0)
    block = pa.Table.from_pandas(sample, preserve_index=False)
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(booster(300, pd.DataFrame(X, columns=names), y), Path(folder, "model"))
        with parquet.ParquetWriter(Path(folder, "rows"), block.schema) as writer:
            for _ in range(10):
                writer.write_table(block)
        rows, seconds, peak = in_new_process(streamed, folder)
    yield table_of({f"`stream` of Tree SHAP over {rows:,} rows": f"{in_seconds(seconds)}, and {in_megabytes(peak)}"})
    yield Target("peak MB of the stream", peak, most=2000)


def multiple_of_pandas(values):
    """The time that `read_table` takes for these numbers, over that of `pandas.read_csv`."""
    frame = pd.DataFrame(values).add_prefix("c")
    model = DummyRegressor().fit(frame, values[:, 0])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        frame.to_csv(path, index=False)
        ours, _ = timed(lambda: read_table(path, model=model), 5)
        theirs, _ = timed(lambda: pd.read_csv(path), 5)
    return ours / theirs


@benchmark.part
def reader():
    numbers = np.random.default_rng(0).normal(size=(500_000, 10))
    measured = {}
    for values in (numbers[:50_000], numbers, numbers[:50_000].reshape(500, 1000)):
        label = f"`read_table` on {values.shape[0]:,} × {values.shape[1]:,} numbers, against `pandas.read_csv`"
        multiple = multiple_of_pandas(values.round(6))
        measured[label] = f"{figure(multiple)} times as long"
        yield Target(label, multiple, most=3)
    yield table_of(measured)
    yield Target("the same on 50,000 × 10 integers", multiple_of_pandas((1000 * numbers[:50_000]).astype(int)), most=3)
