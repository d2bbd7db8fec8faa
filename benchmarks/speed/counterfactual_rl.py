"""`counterfactual-rl` on Adult: how long its policy trains, and how fast and how near its answers are."""

import functools

from benchmarks.runner import Benchmark, Table, Target
from benchmarks.runner.cells import in_seconds
from benchmarks.support import models, tables
from benchmarks.support.advice_studies import best_answers
from benchmarks.support.timing import timed
from pellucid import registry

benchmark = Benchmark(tables=["counterfactual-rl"])

ROWS = 5000
FROZEN = ["sex", "race"]
SETTINGS = {"by default": {}, "with `stability=0`": {"stability": 0}}


@benchmark.part
def adult():
    train, test, y, _ = tables.adult_frames()
    test = test[:ROWS].reset_index(drop=True)
    numbers = list(train.select_dtypes("number"))
    model = models.adult_forest(train, y, list(train.select_dtypes(exclude="number")))
    lines = []
    for label, settings in SETTINGS.items():
        untrained = registry.get("counterfactual-rl")(
            model, frozen=FROZEN, increase=["age"], progress=False, **settings
        )
        fitting, explainer = timed(functools.partial(untrained.fit, train))
        answering, result = timed(functools.partial(explainer.explain, test))
        answers = best_answers(result).astype(dict.fromkeys(numbers, float))
        originals = test.loc[answers.index]
        is_valid = model.predict(answers) != model.predict(originals)
        is_broken = (answers["age"] < originals["age"]) | (answers[FROZEN] != originals[FROZEN]).any(axis=1)
        distances = ((answers[numbers] - originals[numbers]).abs() / train[numbers].std()).sum(axis=1)
        lines.append(
            {
                "`counterfactual-rl`": label,
                "`fit`": in_seconds(fitting),
                "rows a second": ROWS / answering,
                "columns changed": (answers != originals).sum(axis=1)[is_valid].mean(),
                "numeric distance": distances[is_valid].mean(),
            }
        )
        yield Target(f"seconds to fit, {label}", fitting, most=300)
        yield Target(f"share of rows with a valid answer, {label}", is_valid.sum() / ROWS, least=0.95)
        yield Target(f"answers that break a constraint, {label}", is_broken.sum(), most=0)
        if settings:
            yield Target(f"rows a second, {label}", ROWS / answering, least=1000)
    yield Table("counterfactual-rl", lines)
