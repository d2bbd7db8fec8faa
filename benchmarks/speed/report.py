"""The report: on Adult with 14 kinds of model, its page in a browser, and on 153 photos."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import joblib

import pellucid_report
from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import in_seconds, span
from benchmarks.support import chromium, shipped_models
from benchmarks.support.files import data, output
from benchmarks.support.tables import adult_frames
from benchmarks.support.timing import timed

benchmark = Benchmark(tables=["report"], options=[options.ONLY])

# For each: the element to scroll to, and what is then done. The time runs until the next frame has been painted.
ACTIONS = {
    "choosing a row": ("list", "document.querySelectorAll('#list td button')[3].click()"),
    "sorting": ("list", "document.querySelectorAll('#list th button')[5].click()"),
    "choosing a feature": ("feature-box", "feature.selectedIndex = 1; feature.dispatchEvent(new Event('change'))"),
    "moving the threshold": (
        "threshold-box",
        "threshold.value = 30; threshold.dispatchEvent(new Event('input', {bubbles: true}))",
    ),
}
PAINTED = "requestAnimationFrame(() => setTimeout(() => arguments[0]((performance.now() - start) / 1000)))"


def table_of(measured):
    return Table.from_columns("report", "", {"measured": measured})


def on_adult(only):
    """The models of house prices predict Adult's hours of work here."""
    people = adult_frames()[0]
    cases = shipped_models.cases()
    for name in options.chosen(cases, only):
        X, y = cases[name].data
        if len(X) != len(people):
            X = people.select_dtypes("number").rename(columns={"age": "households", "education-num": "total_rooms"})
            X = X.assign(population=X["households"] + 1)
            y = X.pop("hours-per-week")
        yield name, cases[name].model.fit(X, y), X, None if name == "isolation forest" else y


@benchmark.part
def models(only):
    lines = []
    for name, model, X, y in on_adult(only):
        seconds, page = timed(lambda model=model, X=X, y=y: pellucid_report.report(model, X, y, progress=False))
        lines.append({"model": name, "seconds": seconds, "MB": len(page.html) / 1e6, "left out": len(page.problems)})
    yield Details("Adult's 32,561 training rows, in a running process", lines)
    seconds = [line["seconds"] for line in lines]
    sizes = [line["MB"] for line in lines]
    yield table_of({f"`report` on Adult, for {len(lines)} kinds of model": f"{span(seconds)} s, and {span(sizes)} MB"})
    yield Target("seconds on Adult, with the slowest model", max(seconds), most=30)
    yield Target("MB of the largest page", max(sizes), most=10)


def command(*arguments, **environment):
    program = Path(sys.executable).with_name("pellucid")
    return timed(
        lambda: subprocess.run([program, "report", *arguments, "-q"], check=True, env=os.environ | environment)
    )[0]


def seconds_in_browser(page):
    """Until the page is usable, and for each action."""
    with chromium.started("window-size=1100,1150") as chrome:
        chrome.get("data:text/html,<p>A reader's browser is running already.")
        chrome.execute_async_script("setTimeout(arguments[0], 2000)")
        chrome.get(page.resolve().as_uri())
        opening = chrome.execute_async_script(f"const start = 0; {PAINTED}")
        chrome.execute_async_script("setTimeout(arguments[0], 1000)")
        chrome.save_screenshot(output("report.png"))
        actions = {}
        for name, (place, action) in ACTIONS.items():
            scroll = f"document.getElementById('{place}').scrollIntoView()"
            chrome.execute_async_script(f"{scroll}; setTimeout(arguments[0], 1000)")
            actions[name] = chrome.execute_async_script(f"const start = performance.now(); {action}; {PAINTED}")
    return opening, actions


@benchmark.part
def browser():
    train, test, y, y_test = adult_frames()
    texts = dict.fromkeys(train.select_dtypes(exclude="number"), "category")
    model, rows, page = output("adult.joblib"), output("adult.csv"), output("adult.html")
    joblib.dump(shipped_models.booster().fit(train.astype(texts), y), model)
    test.assign(income=y_test).to_csv(rows, index=False)
    arguments = model, rows, "--label", "income", "--trust", "-o", page
    with tempfile.TemporaryDirectory() as cache:
        compiling = command(*arguments, NUMBA_CACHE_DIR=cache)
        later = command(*arguments, NUMBA_CACHE_DIR=cache)
    opening, actions = seconds_in_browser(page)
    seconds = {
        "`pellucid report` on Adult's test rows with LightGBM": later,
        "the same for the first time, with compiling": compiling,
        "opening that page, until it is usable": opening,
        **actions,
    }
    yield table_of({label: in_seconds(value) for label, value in seconds.items()})
    yield Target("seconds until the page is usable", opening, most=2)
    yield Target("seconds for the slowest action", max(actions.values()), most=0.2)


@benchmark.part
def photos():
    folder = data("ants-bees") / "val"
    seconds = command("microsoft/resnet-50", folder, "-o", output("photos.html"))
    count = len(list(folder.rglob("*.jpg")))
    yield table_of({f"`pellucid report` on {count} photos with ResNet-50": in_seconds(seconds)})
    yield Target("seconds on the photos", seconds, most=180)
