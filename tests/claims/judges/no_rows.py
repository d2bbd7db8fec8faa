"""A report without rows holds nothing that fewer than five rows share.

Secrets are planted in a table, in texts or in a folder of photos, and the whole page is searched for them. Planted
numbers have ten digits, so that no figure over many rows meets one by chance.
"""

import base64
import html
import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import pellucid
from claims.verdicts import Verdict
from pellucid_report import report

CLAIM = "no rows"
SHARED = 5
_NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")
_COUNT_HEADINGS = "rows", "times"


class Case(NamedTuple):
    page: str
    words: list[str]
    numbers: list[float] | np.ndarray = ()
    table: pd.DataFrame | None = None


def judge(seed):
    rng = np.random.default_rng(seed)
    draw = (table_case, table_case, table_case, text_case, photo_case, dummy_case)[seed % 6]
    found = leaks(draw(rng))
    return [Verdict.of(CLAIM, f"{seed} {draw.__name__}: {', '.join(found)}".removesuffix(": "), not found)]


def leaks(case):
    """The kinds of secret that the page holds."""
    markup, _, rest = case.page.partition('<script id="data" type="application/json">')
    data = json.loads(rest.partition("</script>")[0], object_hook=_decoded)
    pictures = re.findall(r"data:image/([\w+]+);base64,([\w+/=]+)", markup)
    drawings = [base64.b64decode(code).decode() for form, code in pictures if form == "svg+xml"]
    text = html.unescape(" ".join([markup, *drawings, *map(str, _leaves(data))]))
    numbers = np.array([float(number.replace(",", "")) for number in _NUMBER.findall(text)])
    curves = [chart for chart in data["charts"] if chart["layout"]["title"]["text"].startswith("The effect of")]
    found = {
        "a word": any(word.casefold() in text.casefold() for word in case.words),
        "a number": any((np.abs(numbers - secret) <= 0.5).any() for secret in case.numbers),
        "a photo": len(pictures) > len(drawings),
        "a point of a curve": any(_has_rare_point(chart, case.table) for chart in curves),
        "a rare class's curve": any("rare class" in str(chart) for chart in curves),
        "a remainder": case.table is not None and 0 < _rows_in_no_cohort(markup, len(case.table)) < SHARED,
        "a count": any(0 < count < SHARED for count in _counts(markup, data)),
    }
    return [kind for kind, is_there in found.items() if is_there]


def _decoded(entry):
    return np.frombuffer(base64.b64decode(entry["bdata"]), entry["dtype"]).tolist() if "bdata" in entry else entry


def _leaves(tree):
    if isinstance(tree, dict):
        tree = [*tree, *tree.values()]
    return [leaf for branch in tree for leaf in _leaves(branch)] if isinstance(tree, list) else [tree]


def _has_rare_point(chart, table):
    """Whether a curve is drawn at a value that few rows have, or that few rows reach."""
    if chart["data"][0].get("type") == "bar":
        return False
    values = table[chart["layout"]["xaxis"]["title"]["text"]].dropna()
    points = chart["data"][0]["x"]
    for point in pd.to_datetime(points, format="ISO8601") if values.dtype.kind == "M" else points:
        if 0 < (values == point).sum() < SHARED or min((values <= point).sum(), (values >= point).sum()) < SHARED:
            return True
    return False


def _rows_in_no_cohort(markup, rows):
    """The totals less the cohorts are the figures of these rows."""
    section = re.search(r'<h2 id="cohorts">.*?</table>', markup, re.DOTALL)
    return rows - sum(_counts(section[0], {"charts": []})) if section else 0


def _counts(markup, data):
    """Every number of rows that a table, a bar, a word or a step of the threshold stands for."""
    for table in re.findall(r"<table.*?</table>", markup, re.DOTALL):
        headings, *lines = (re.findall(r"<t[hd] [^>]*>([^<]*)", line) for line in re.findall(r"<tr>.*?</tr>", table))
        for line in lines:
            cells = zip(headings, line, strict=True)
            yield from (int(cell.replace(",", "")) for heading, cell in cells if heading in _COUNT_HEADINGS)
    for chart in data["charts"]:
        axis = chart["layout"]["yaxis"]
        if axis.get("title", {}).get("text") == "rows":
            yield from chart["data"][0]["y"]
        if chart["layout"]["title"]["text"].startswith("Words for"):
            yield from map(int, re.findall(r"\((\d+)\): ", " ".join(chart["data"][0]["hovertext"])))
    for counts in data.get("thresholds", ()):
        yield from -np.diff(np.add(counts["true_positives"], counts["false_positives"]))


def _word(rng):
    return "q" + "".join(rng.choice(list("bcdfgjkvwxz"), 9))


def _few(rng, rows):
    return rng.permutation(rows)[: rng.integers(1, SHARED)]


def _people(rng, rows):
    """A table, and the rare categories in it."""
    X = pd.DataFrame(
        {
            "account": rng.integers(10**9, 10**10, rows).repeat(rng.integers(1, 4))[:rows],
            "salary": rng.lognormal(22, rng.uniform(0.3, 1), rows).round(2),
            "payout": 0.0,
            "age": rng.integers(18, 90, rows),
            "children": rng.poisson(1, rows),
            "town": rng.choice(["York", "Leeds", "Hull"], rows),
            "joined": pd.Timestamp("2001") + pd.to_timedelta(rng.integers(0, 6 * 10**8, rows), "s"),
        }
    )
    paid = _few(rng, rows)
    X.loc[paid, "payout"] = rng.uniform(1e9, 1e10, rng.choice([1, len(paid)])).round(2).repeat(SHARED)[: len(paid)]
    towns = [_word(rng) for _ in range(rng.integers(1, 4))]
    for town in towns:
        X.loc[_few(rng, rows), "town"] = town
    return X, towns


def _model(rng, X, y):
    numbers = ["salary", "payout", "age", "children"] + ["account"] * rng.integers(2)
    columns = make_column_transformer(
        (StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["town"])
    )
    kinds = (Ridge, DecisionTreeRegressor) if y.dtype.kind == "f" else (LogisticRegression, DecisionTreeClassifier)
    estimator = kinds[0]() if rng.random() < 0.5 else kinds[1](max_depth=4, random_state=0)
    return make_pipeline(columns, estimator).fit(X, y)


def table_case(rng):
    rows = rng.choice([13, 61, 201, 601, 1501])
    X, words = _people(rng, rows)
    numbers = [*X["account"], *X["salary"], *X["payout"][X["payout"] > 0]]
    # The model errs most on high salaries, so that a slice is cut there.
    noise = rng.normal(0, np.where(X["salary"] > X["salary"].quantile(0.7), 2, 0.1))
    signal = np.log(X["salary"].to_numpy()) - 22 + X["age"].to_numpy() / 100 + noise
    if rng.random() < 0.4:
        y = 1e9 * (30 + signal)
        numbers += [*y]
    else:
        y = np.where(signal > np.median(signal), "high", "low").astype(object)
        if rng.random() < 0.5:
            words.append(_word(rng))
            y[X["payout"] > 0] = words[-1]
    model = _model(rng, X, y)
    options = {}
    if rng.random() < 0.5:
        options["ids"] = X["account"]
    else:
        X.index = [_word(rng) for _ in range(rows)]
        words += [*X.index]
    if rng.random() < 0.6:
        options["by"] = rng.choice(X.columns)
    if rng.random() < 0.3:
        options["against"] = _model(rng, X, y)
    if rng.random() < 0.6:
        options["baseline"], towns = _people(rng, rng.choice([3, 100, 600]))
        options["baseline"]["salary"] *= 2
        words += towns
        numbers += [*options["baseline"]["salary"]]
    words += X["joined"].dt.strftime("%Y-%m-%d %H:%M:%S").tolist()
    labels = y if rng.random() < 0.85 else None
    predicted = pd.Series(model.predict(X)).value_counts()
    words = [word for word in words if predicted.get(word, 0) < SHARED]  # Rows share the class that they get, too.
    return Case(report(model, X, labels, include_rows=False, **options).html, words, numbers, X)


def dummy_case(rng):
    """The towns have a column each, which is named after them."""
    X, words = _people(rng, rng.choice([61, 601]))
    X = pd.get_dummies(X[["age", "children", "town"]], dtype=rng.choice([bool, int, float]))
    y = np.where(X["age"] + rng.normal(0, 20, len(X)) > 50, "high", "low")
    model = LogisticRegression(C=100, solver="liblinear").fit(X, y)
    options = {"by": rng.choice(X.columns), "against": model, "baseline": X[::2]}
    return Case(report(model, X, y, include_rows=False, **options).html, words, table=X)


def text_case(rng):
    rows = rng.choice([3, 20, 40])
    y = np.resize(np.array(["good", "bad"], object), rows)
    cues = {"good": "warm", "bad": "dull"}
    texts = [" ".join(rng.choice(["the", "film", "was", cues[label]], 4)) + "." for label in y]
    words = [_word(rng) for _ in range(3)]
    for word in words[1:]:
        for row in rng.choice(np.flatnonzero(y == "good"), rng.integers(1, SHARED)):
            texts[row] += f" Ask {word} {word}."
    if rng.random() < 0.5:
        y[rng.choice(np.arange(2, rows), rng.integers(1, SHARED))] = words[0]
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=100)).fit(texts, y)
    if (model.predict(texts) == words[0]).sum() >= SHARED:
        words.pop(0)
    ids = [_word(rng) for _ in texts]
    return Case(report(model, texts, y, ids=ids, include_rows=False).html, words + ids)


def photo_case(rng):
    """The model takes dark photos for night and light ones for day, and never predicts its third class."""
    rare = _word(rng)
    sizes = {"night": rng.integers(SHARED, 20), "day": rng.integers(SHARED, 20), rare: rng.integers(SHARED)}
    model = pellucid.adapt(
        lambda x: np.c_[0.5 - x.mean((1, 2, 3)), x.mean((1, 2, 3)) - 0.5, np.full(len(x), -1)],
        returns="logits",
        classes=list(sizes),
        preprocess=lambda photo: np.asarray(photo) / 255,
    )
    words = [rare]
    with tempfile.TemporaryDirectory() as folder:
        for label, size in sizes.items():
            Path(folder, label).mkdir()
            for _ in range(size):
                words.append(_word(rng))
                grey = int(rng.integers(150)) + 100 * (label == "day")
                Image.new("RGB", (8, 8), (grey,) * 3).save(Path(folder, label, f"{words[-1]}.png"))
        words.append(_word(rng))
        Path(folder, "day", words[-1] + rng.choice([".jpg", ".heic"])).write_text("no photo")
        return Case(report(model, folder, include_rows=False).html, [*words, folder])
