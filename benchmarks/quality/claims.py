"""How often each verdict of the product is false, on generated cases with known truth.

The judges are the modules of tests/claims/judges. After a fault has been mended, choose another --first, so that the
cases are fresh.
"""

import importlib
import pkgutil

import click

from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import percent
from claims import judges, verdicts

benchmark = Benchmark(
    tables=["claims-verdicts", "claims-intervals"],
    options=[
        options.ONLY,
        click.Option(["--cases"], type=int, help="For each judge. By default, about as many as the manual has."),
        click.Option(["--first"], default=0, help="The first seed."),
        click.Option(["--show"], default=3, show_default=True, help="How many false cases of each claim to name."),
    ],
)

CASES = {"anchors": 500, "backgrounds": 300, "gradients": 1000, "intervals": 1800, "many_players": 300}
CASES |= {"audit": 60, "concepts": 200, "no_rows": 800, "pipelines": 600, "stability": 60}
USUAL_CASES = 2000
# For each line of the manual: the claim as the judges name it, and those judges.
VERDICTS = {
    "Shapley values are exact.": ("shap: exact", ["shapley"]),
    "They explain the model's own answer.": ("shap: explains the model's own answer", ["shapley"]),
    "A reason is a real one.": ("shap: a reason speaks for the outcome", ["shapley"]),
    "Sampled values have converged.": ("shap: converged", ["backgrounds", "many_players"]),
    "An effect is that of the model's own answers.": (
        "partial dependence: that of the model's own answer",
        ["effects"],
    ),
    "No answer changes fewer columns, by proof.": ("proven fewest columns", ["proofs"]),
    "No answer exists, by proof.": ("proven impossible", ["proofs"]),
    "A counterfactual works, and keeps to its constraints.": ("counterfactual found", ["proofs"]),
    "The stated stability is within 5 points of survival.": ("stability within 5 points", ["stability"]),
    "A page without rows holds no planted secret.": ("no rows", ["no_rows"]),
    "A pipeline's own prediction is explained.": ("the pipeline's own prediction", ["pipelines"]),
    "Converged gradients add up.": ("converged gradients add up", ["gradients"]),
    "They are within ten tolerances of the exact integral.": (
        "converged gradients are within ten tolerances",
        ["gradients"],
    ),
    "An anchor that holds has the precision asked for.": ("an anchor has the precision asked for (95%)", ["anchors"]),
    "The model leans on an attribute that an audit names.": ("the model leans on a named attribute", ["audit"]),
    "An attribute that the model reads is named.": ("an attribute that the model reads is named", ["audit"]),
    "A direction's `share` is within 10 points.": ("a direction's share is within 10 points", ["audit"]),
    "A reported shortcut is a planted trait.": ("a shortcut is a planted trait", ["audit"]),
    "None is reported for a model that reads the scene.": (
        "no shortcut is reported for a model that reads the scene",
        ["audit"],
    ),
    "A confirmed concept matters more than its control.": ("a confirmed concept beats its control", ["concepts"]),
    "No concept is confirmed where no place matters more.": (
        "no concept is confirmed where paint does the same anywhere",
        ["concepts"],
    ),
    "A concept's name fits best, on simulated scores.": ("a concept's name is the word that fits best", ["concepts"]),
}
NEVER_FALSE = "shap: exact", "proven fewest columns", "proven impossible"
# For each judge, and each of its lines in the manual: the claim as the judge names it.
INTERVALS = {
    "many_players": {
        "Shapley values from coalitions, for 5 to 250 players": "games: within two standard errors, kernel algorithm",
        "the same from permutations": "games: within two standard errors, permutation algorithm",
    },
    "backgrounds": {
        "Shapley values behind a link, with 8 to 2,000 background rows": "within two standard errors, behind a link",
        "the same for a black box": "within two standard errors, black box",
        "the same for a black box on very skewed columns": "within two standard errors, black box of skewed columns",
        "the same with a summarised background": "within two standard errors, summarised background",
    },
    "audit": {"a direction's flip rate, on new images": "within the interval, a direction's flip rate on new images"},
    "concepts": {"a concept's effect": "within the interval, a concept's effect"},
    "intervals": {
        "partial dependence": "within the interval, partial dependence",
        "ALE": "within the interval, ALE",
        "`pd-variance`": "within the interval, pd-variance",
        "permutation importance": "within the interval, permutation importance",
        "`importance()` of attributions": "within the interval, importance() of attributions",
        "`compare()` of attributions": "within the interval, compare() of attributions",
        "the mean distance of advice": "within the interval, mean distance of advice",
        "an audit's flip rate, on simulated flips": "within the interval, the audit's flip rate",
        "an audit's shifts, all at once, on simulated shifts": "within the interval, the audit's shifts",
    },
    "anchors": {"the lower bound of an anchor's precision": "an anchor's precision is above its lower bound (95%)"},
}


def details(judge, tallies, show):
    lines = [
        {"claim": claim, "cases": tally.cases, "made": tally.made, "false": tally.false}
        for claim, tally in sorted(tallies.items())
    ]
    yield Details(f"The judge {judge}", lines)
    intervals = INTERVALS.get(judge, {}).values()  # These are meant to miss at times.
    false_cases = [
        {"claim": claim, "case": case}
        for claim, tally in sorted(tallies.items())
        if claim not in intervals
        for case in tally.false_cases[:show]
    ]
    if false_cases:
        yield Details("Some cases in which a claim was false", false_cases)


def verdict_table(tallies, counts):
    lines = []
    for verdict, (claim, names) in VERDICTS.items():
        found = [tallies[name][claim] for name in names if claim in tallies.get(name, {})]
        if len(found) < len(names):
            continue
        line = {"verdict": verdict, "judge": ", ".join(f"`{name}`" for name in names)}
        line["cases"] = sum(counts[name] for name in names)
        line["verdicts"] = sum(tally.made for tally in found)
        line["false"] = sum(tally.false for tally in found)
        lines.append(line)
        if claim in NEVER_FALSE:
            yield Target(f"times false: {claim}", line["false"], most=0)
    if lines:
        yield Table("claims-verdicts", lines)


def interval_table(tallies):
    lines = []
    for judge, claims in INTERVALS.items():
        for interval, claim in claims.items():
            if tally := tallies.get(judge, {}).get(claim):
                held = 1 - tally.share_false
                lines.append(
                    {"interval": interval, "judge": f"`{judge}`", "intervals": tally.made, "hold": percent(held, 1)}
                )
                yield Target(f"share that holds: {claim}", held, least=0.92, most=0.98)
    if lines:
        yield Table("claims-intervals", lines)


@benchmark.part
def judged(only, cases, first, show):
    names = options.chosen((module.name for module in pkgutil.iter_modules(judges.__path__)), only)
    counts = {name: cases or CASES.get(name, USUAL_CASES) for name in names}
    tallies = {}
    for name, count in counts.items():
        judge = importlib.import_module(f"{judges.__name__}.{name}").judge
        tallies[name] = verdicts.run(judge, range(first, first + count))
        yield from details(name, tallies[name], show)
    yield from verdict_table(tallies, counts)
    yield from interval_table(tallies)
