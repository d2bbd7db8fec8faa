"""A table of every kind of column, and a smooth model of it."""

import numpy as np
import pandas as pd

import pellucid

rng = np.random.default_rng(0)
GRADES = pd.CategoricalDtype(["low", "middle", "high"], ordered=True)
LOANS = pd.DataFrame(
    {
        "age": rng.integers(18, 70, 600),
        "income": rng.lognormal(10, 0.4, 600).round(2),
        "debt": rng.random(600).astype("float32"),
        "grade": pd.Categorical(rng.choice(GRADES.categories, 600), dtype=GRADES),
        "town": rng.choice(["Ely", "York", "Bath"], 600),
        "owner": rng.random(600) < 0.4,
    },
    index=rng.permutation(600),
)


def score(frame):
    numbers = (frame["age"] - 45) / 20 + (frame["income"] - 24_000) / 8000 - 3 * (frame["debt"].fillna(1) - 0.5)
    return (numbers + 0.7 * frame["grade"].cat.codes + (frame["town"] == "York") + frame["owner"] - 1.4).to_numpy(float)


BANK = pellucid.adapt(score, returns="logits", classes=["refuse", "grant"])
REFUSED = LOANS[score(LOANS) < 0][:12]
