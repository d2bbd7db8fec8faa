"""Whether recourse's advice is possible and lasts, with default options and on one thread, beside DiCE.

python benchmarks/advice_quality.py [lasting] [ranges] [proofs] [dice] [--dice PYTHON] [--only STUDY],
with the PYTHON of peer_counterfactuals.py

Targets: no impossible answer; answers for 95% of the rows that have one; 85% survive retrains that the search never
saw, and 95% with three other models; a distance no larger than that of the `probability` with the same survival; 98%
work anywhere in their ranges; three times DiCE's rows a second.
"""

import argparse
import functools

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from advice_studies import RATIOS, STUDIES, trained
from common import from_peer, report, timed
from pellucid import registry

ROWS = 100
RETRAINS = 10
PROBABILITIES = 0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 0.95, 0.98, 0.995
DRAWS = 50  # From the ranges of each answer.


class Case:
    def __init__(self, name, kind):
        self.name = {"data": name, "model": kind}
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
        """For each answer, the share of the retrained models that honour it."""
        return np.mean([model.predict(answers) == 1 for model in self.retrained], axis=0)

    def judged(self, answers):
        return {
            "found, %": 100 * len(answers) / len(self.rows),
            "impossible": int((~np.asarray(self.study.is_possible(answers))).sum()),
            "survive, %": 100 * float(self.survival(answers).mean()),
        }


def best(result):
    return pd.concat([row.instances[:1].set_axis([i]) for i, row in enumerate(result) if row.found])


def mean_distance(result):
    return float(np.mean([row.distances[0] for row in result if row.found]))


def lasting(cases):
    lines = []
    for case in cases:
        explainer = case.fitted(case.study.y)
        seconds, result = timed(functools.partial(explainer.explain, case.rows, 1))
        line = case.name | case.judged(best(result)) | {"distance": mean_distance(result)}
        line["stated, %"] = 100 * float(np.mean([row.stability[0] for row in result if row.found]))
        line["rows a second"] = len(case.rows) / seconds
        fixed = []
        for probability in PROBABILITIES:
            _, plain = case.advise(probability=probability)
            fixed.append((100 * case.survival(best(plain)).mean(), mean_distance(plain)))
            if fixed[-1][0] >= line["survive, %"]:
                break
        line["with probability"] = float(np.interp(line["survive, %"], *np.array(fixed).T))
        line["at the boundary, %"] = fixed[0][0]
        line["without labels, %"] = case.judged(best(case.advise()[1]))["survive, %"]
        line["with three others, %"] = case.judged(best(case.advise(models=case.challengers)[1]))["survive, %"]
        lines.append(line)
    report(f"Advice for {ROWS} declined rows, and {RETRAINS} bootstrap retrains", lines)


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


def ranges(cases):
    rng = np.random.default_rng(0)
    lines = []
    for case in cases:
        rows = [row for row in case.advise()[1] if row.found and any(change.works for change in row.changes[0])]
        works = np.array([case.model.predict(within_ranges(row, case.study.train, rng)) == 1 for row in rows])
        line = {"answers with ranges": len(rows), "draws that work, %": 100 * float(works.mean())}
        line["answers that always work, %"] = 100 * float(works.all(axis=1).mean())
        if "capital-gain" in case.rows:
            raised = pd.concat([row.instances for row in rows if "capital-gain" in [c.feature for c in row.changes[0]]])
            raised["capital-gain"] = (1.1 * raised["capital-gain"]).round()
            line["declined at 10% more gain, %"] = 100 * float((case.model.predict(raised) == 0).mean())
        lines.append(case.name | line)
    report(f"{DRAWS} draws from each answer's ranges", lines)


def proofs(cases):
    lines = []
    for case in cases:
        line = dict(case.name)
        for label, options in {"default": {}, "boundary": {"stability": 0}}.items():
            seconds, result = case.advise(prove=1, **options)
            several = [row for row in result if not row.found or sum(not c.follows for c in row.changes[0]) > 1]
            line[f"{label}: proven"] = sum(row.proven for row in result)
            line[f"{label}: of those past one column"] = f"{sum(row.proven for row in several)} of {len(several)}"
            line[f"{label}: s"] = seconds
        lines.append(line)
    report(f"Rows of {ROWS} proven within a second each", lines)


def beside_dice(cases, python):
    lines = []
    for case in cases:
        seconds, result = case.advise()
        lines.append(
            case.name | {"": "recourse", "rows a second": len(case.rows) / seconds} | case.judged(best(result))
        )
        if python:
            times, rows = zip(
                *from_peer(python, "peer_counterfactuals.py", "advice", ROWS, *case.name.values()), strict=True
            )
            answers = pd.DataFrame([row for row in rows if row], columns=case.rows.columns).astype(case.rows.dtypes)
            answers = answers[case.model.predict(answers) == 1]
            lines.append(
                case.name | {"": "DiCE, random", "rows a second": len(times) / sum(times)} | case.judged(answers)
            )
    report("Beside DiCE", lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["lasting", "ranges", "proofs", "dice"])
    parser.add_argument("--dice")
    parser.add_argument("--only", choices=STUDIES)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        all_cases = [
            Case(name, kind) for name in STUDIES if arguments.only in (None, name) for kind in ("booster", "forest")
        ]
        for part in (lasting, ranges, proofs):
            if part.__name__ in arguments.parts:
                part(all_cases)
        if "dice" in arguments.parts:
            beside_dice(all_cases, arguments.dice)
