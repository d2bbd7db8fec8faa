"""Whether the advice of `recourse` is possible, lasts and is the nearest, beside DiCE and exhaustive search."""

import functools

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.peers import dice as dice_side
from benchmarks.peers.exhaustive_search import optimum
from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import percent
from benchmarks.support.advice_studies import RATIOS, STUDIES, best_answers, trained
from benchmarks.support.processes import on_one_thread
from benchmarks.support.tables import red_wine_split
from benchmarks.support.timing import timed
from pellucid import registry

benchmark = Benchmark(tables=["advice-survival", "advice-beside-dice"], options=[options.DICE, options.ONLY], threads=1)

ROWS = 100
RETRAINS = 10
PROBABILITIES = 0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 0.95, 0.98, 0.995
DRAWS = 50  # From the ranges of each answer.


class Case:
    def __init__(self, name, kind):
        self.study_name, self.kind = name, kind
        self.name = f"{name}, {kind}"
        self.study = study = STUDIES[name]()
        self.model = trained(kind, study)
        self.retrained = [trained(kind, study, seed) for seed in range(1, RETRAINS + 1)]
        self.challengers = [trained(kind, study, seed) for seed in (101, 102, 103)]
        self.rows = study.declined(self.model, ROWS)

    def fitted(self, y):
        wishes = {"frozen": self.study.frozen, "increase": self.study.increase, "progress": False}
        return registry.get("recourse")(self.model, **wishes).fit(self.study.train, y)

    def advise(self, **request):
        """The seconds of `explain` after a fit without labels, and its result."""
        explainer = self.fitted(None)
        return timed(lambda: explainer.explain(self.rows, 1, **request))

    def survival(self, answers):
        """The mean share of the retrained models that honour an answer."""
        return np.mean([model.predict(answers) == 1 for model in self.retrained])

    def share_impossible(self, answers):
        return 1 - np.mean(self.study.is_possible(answers))


@functools.cache
def cases(only):
    every = {f"{name}, {kind}": (name, kind) for name in STUDIES for kind in ("booster", "forest")}
    return [Case(*every[name]) for name in options.chosen(every, only)]


def mean_distance(result):
    return np.mean([row.distances[0] for row in result if row.found])


def by_fixed_probability(case, wanted_survival):
    """The survival and the distance at each `probability`, from the boundary until answers survive as wanted."""
    survivals, distances = [], []
    for probability in PROBABILITIES:
        _, result = case.advise(probability=probability)
        survivals.append(case.survival(best_answers(result)))
        distances.append(mean_distance(result))
        if survivals[-1] >= wanted_survival:
            break
    return survivals, distances


@benchmark.part
def survival(only):
    lines, rates = [], []
    for case in cases(only):
        seconds, result = timed(functools.partial(case.fitted(case.study.y).explain, case.rows, 1))
        answers = best_answers(result)
        survived = case.survival(answers)
        survivals, distances = by_fixed_probability(case, survived)
        fixed_distance = np.interp(survived, survivals, distances)
        with_challengers = case.survival(best_answers(case.advise(models=case.challengers)[1]))
        lines.append(
            {
                "data and model": case.name,
                "stated": percent(np.mean([row.stability[0] for row in result if row.found])),
                "survive": percent(survived),
                "without labels": percent(case.survival(best_answers(case.advise()[1]))),
                "at the boundary": percent(survivals[0]),
                "with three `models=`, without labels": percent(with_challengers),
                "distance": f"{mean_distance(result):.2f}",
                "with a fixed probability": f"{fixed_distance:.2f}",
            }
        )
        rates.append({"data and model": case.name, "rows": len(case.rows), "rows a second": len(case.rows) / seconds})
        yield Target(f"{case.name}: share of rows with an answer", len(answers) / len(case.rows), least=0.95)
        yield Target(f"{case.name}: share of impossible answers", case.share_impossible(answers), most=0)
        yield Target(f"{case.name}: share that survives", survived, least=0.85)
        yield Target(f"{case.name}: the same with three other models", with_challengers, least=0.95)
        yield Target(f"{case.name}: distance, beside a fixed probability's", mean_distance(result), most=fixed_distance)
    yield Table("advice-survival", lines)
    yield Details("After a fit with labels", rates)


def within_ranges(row, train, rng):
    """Copies of the best answer with its numbers anywhere in their ranges, and the ratios computed again."""
    drawn = row.instances.iloc[[0] * DRAWS].reset_index(drop=True)
    for change in row.changes[0]:
        if change.works:
            column = train[change.feature]
            low, high = (
                far if end is None else end for end, far in zip(change.works, (column.min(), column.max()), strict=True)
            )
            values = rng.uniform(low, high, DRAWS)
            drawn[change.feature] = values.round() if (column % 1 == 0).all() else values
    return drawn.assign(**{name: drawn[a] / drawn[b] for name, (a, b) in RATIOS.items() if name in drawn})


@benchmark.part
def ranges(only):
    rng = np.random.default_rng(0)
    lines = []
    for case in cases(only):
        rows = [row for row in case.advise()[1] if row.found and any(change.works for change in row.changes[0])]
        works = np.array([case.model.predict(within_ranges(row, case.study.train, rng)) == 1 for row in rows])
        line = {"data and model": case.name, "answers with ranges": len(rows)}
        line["answers that always work"] = percent(works.all(axis=1).mean())
        if "capital-gain" in case.rows:
            raised = pd.concat([row.instances for row in rows if "capital-gain" in [c.feature for c in row.changes[0]]])
            raised["capital-gain"] = (1.1 * raised["capital-gain"]).round()
            line["declined at 10% more gain"] = percent((case.model.predict(raised) == 0).mean())
        lines.append(line)
        yield Target(f"{case.name}: share of draws from the ranges that work", works.mean(), least=0.98)
    yield Details(f"{DRAWS} draws from each answer's ranges", lines)


def dices_figures(case, python):
    """Its rows a second, and its answers that work."""
    times, rows = zip(*on_one_thread(python, dice_side.advice, case.study_name, case.kind, ROWS), strict=True)
    answers = pd.DataFrame([row for row in rows if row], columns=case.rows.columns).astype(case.rows.dtypes)
    return len(times) / sum(times), answers[case.model.predict(answers) == 1]


@benchmark.part
def speed_and_proofs(only, dice):
    lines, details = [], []
    for case in cases(only):
        seconds, result = case.advise()
        line = {"data and model": case.name, "rows a second": len(case.rows) / seconds}
        detail = {"data and model": case.name, "found": percent(result.found.mean())}
        yield Target(
            f"{case.name}: share impossible, without labels", case.share_impossible(best_answers(result)), most=0
        )
        if dice:
            line["DiCE's"], answers = dices_figures(case, dice)
            line["DiCE's impossible answers"] = percent(case.share_impossible(answers))
            line["DiCE's that survive"] = percent(case.survival(answers))
            detail["found by DiCE"] = percent(len(answers) / len(case.rows))
            yield Target(f"{case.name}: times as fast as DiCE", line["rows a second"] / line["DiCE's"], least=3)
        for heading, request in {"proven in a second": {}, "the same at the boundary": {"stability": 0}}.items():
            _, result = case.advise(prove=1, **request)
            line[heading] = percent(np.mean([row.proven for row in result]))
            harder = [row for row in result if not row.found or sum(not c.follows for c in row.changes[0]) > 1]
            detail[heading] = f"{sum(row.proven for row in harder)} of {len(harder)}"
        lines.append(line)
        details.append(detail)
    yield Table("advice-beside-dice", lines)
    yield Details("Answers, and proofs for those that change more than one column", details)


@benchmark.part
def exhaustive_search():
    train, test, y, _ = red_wine_split()
    train, test = ((part[:, [1, 4, 6, 9, 10]] * [100, 1000, 1, 100, 10]).round() for part in (train, test))
    lines = []
    for model in (
        DecisionTreeClassifier(max_depth=6, random_state=0),
        RandomForestClassifier(10, max_depth=4, random_state=0),
        GradientBoostingClassifier(n_estimators=30, random_state=0),
    ):
        explainer = registry.get("recourse")(model.fit(train, y), stability=0, progress=False).fit(train)
        result = explainer.explain(test[:ROWS])
        fewest, nearest = np.array([optimum(model, train, row) for row in test[:ROWS]]).T
        changed = np.array([len(row.changes[0]) for row in result])
        excess = np.array([row.distances[0] for row in result]) / nearest - 1
        line = {"model": type(model).__name__, "columns": fewest.mean(), "rows with more": (changed > fewest).sum()}
        lines.append(line | {"mean excess distance, %": 100 * excess.mean(), "worst": 100 * excess.max()})
    yield Details(f"Beside exhaustive search: {ROWS} wines, five features", lines)
