"""A table whose columns hang together in every way, and checks of a row that use nothing of Pellucid."""

import numpy as np
import pandas as pd

import pellucid

DEGREES = ["none", "school", "college", "doctor"]
YEARS = [6, 10, 15, 21]


def customers(count=1500, seed=0):
    rng = np.random.default_rng(seed)
    degree = rng.integers(4, size=count)
    sex = rng.choice(["female", "male"], count)
    internet = rng.random(count) < 0.6
    frame = pd.DataFrame(
        {
            "degree": np.array(DEGREES)[degree],
            "years": np.array(YEARS)[degree],
            "income": rng.integers(20, 120, count),
            "debt": rng.integers(1, 60, count),
            "sex": sex,
            "role": np.where(rng.random(count) < 0.5, "single", np.where(sex == "male", "husband", "wife")),
            "internet": internet,
            "streaming": internet & (rng.random(count) < 0.5),
        }
    )
    frame["burden"] = frame["debt"] / frame["income"]
    return frame.join(pd.get_dummies(rng.choice(["monthly", "one year", "two years"], count), prefix="Contract"))


def score(rows):
    """It rewards each thing that an impossible row could exploit."""
    rewards = 0.1 * rows["years"] + (rows["degree"] == "doctor") - 3 * rows["burden"] + rows["income"] / 100
    rewards += 2.0 * (rows["role"] == "wife") + 0.5 * (rows["role"] == "husband") + 2.0 * rows["streaming"]
    rewards += 1.5 * rows["Contract_two years"] - 2.0 * rows["Contract_monthly"] - 0.5 * rows["internet"]
    return (rewards - 1.5).to_numpy(float)


def is_possible(rows):
    return (
        (rows["degree"].map(dict(zip(DEGREES, YEARS, strict=True))) == rows["years"])
        & np.isclose(rows["burden"], rows["debt"] / rows["income"])
        & (rows.filter(like="Contract_").astype(int).sum(axis=1) == 1)
        & (rows["internet"] | ~rows["streaming"])
        & (rows["role"] != np.where(rows["sex"] == "male", "wife", "husband"))
    )


def answers(result):
    return pd.concat([row.instances for row in result if row.found], ignore_index=True)


CUSTOMERS = customers()
SHOP = pellucid.adapt(score, returns="logits", classes=["leaves", "stays"])
LEAVING = CUSTOMERS[score(CUSTOMERS) < 0][:15]
