"""The reader beside pandas, two workers against one, and a stream of ten million rows.

python benchmarks/scale.py [reader] [workers] [stream]
"""

import json
import sys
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
from common import adult, in_new_process, peak_megabytes, report, timed
from pellucid import registry
from pellucid_report import read_table

ROWS = 10_000_000


def booster(trees, X, y):
    return xgboost.XGBClassifier(n_estimators=trees, max_depth=6, learning_rate=0.1, enable_categorical=True).fit(X, y)


def reader():
    """As multiples of the time of pandas.read_csv, for which the target is 3."""
    numbers, ratios = np.random.default_rng(0).normal(size=(500_000, 10)), {}
    tables = {
        "50,000 x 10": numbers[:50_000].round(6),
        "500,000 x 10": numbers.round(6),
        "500 x 1,000": numbers[:50_000].reshape(500, 1000).round(6),
        "integers": (1000 * numbers[:50_000]).astype(int),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, values in tables.items():
            frame, path = pd.DataFrame(values).add_prefix("c"), Path(folder, "data.csv")
            frame.to_csv(path, index=False)
            model = DummyRegressor().fit(frame, values[:, 0])
            ours, theirs = (
                timed(partial(read, path), 5)[0] for read in (partial(read_table, model=model), pd.read_csv)
            )
            ratios[name] = ours / theirs
    return ratios


def workers():
    X, y, test = adult()
    model, seconds = booster(100, X, y).set_params(n_jobs=1), {}
    for count in (1, 2):
        explainer = registry.get("kernel-shap")(model, n_jobs=count, progress=False).fit(X[:20])
        explainer.explain(test[:16])  # Starts the workers.
        seconds[f"{count} workers, s"] = timed(
            lambda timed_explainer=explainer: timed_explainer.explain(test[:256]), 2
        )[0]
    return seconds | {"times as fast (target: 1.7)": seconds["1 workers, s"] / seconds["2 workers, s"]}


def stream():
    X, y, test = adult()
    names = [f"column {i}" for i in range(X.shape[1])]
    block = pa.Table.from_pandas(
        pd.DataFrame(test, columns=names).sample(ROWS // 10, replace=True, random_state=0), preserve_index=False
    )
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(booster(300, pd.DataFrame(X, columns=names), y), Path(folder, "model"))
        with parquet.ParquetWriter(Path(folder, "rows"), block.schema) as writer:
            for _ in range(10):
                writer.write_table(block)
        return in_new_process(__file__, "--child", folder)


def streamed(folder):
    explainer = registry.get("tree-shap")(joblib.load(folder / "model"), n_jobs=2, progress=False)
    seconds, chunks = timed(lambda: pellucid.stream(explainer, folder / "rows", folder / "out"))
    return {"rows": chunks.rows, "s": seconds, "peak MB (target: 2,000)": peak_megabytes()}


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        raise SystemExit(print(json.dumps(streamed(Path(sys.argv[2])))))
    for name, part in {"reader": reader, "workers": workers, "stream": stream}.items():
        if name in sys.argv or len(sys.argv) == 1:
            report(name, [part()])
