"""The report on two cores: Adult with the models of shap_models.py, the page in a browser, and 150 photos.

python benchmarks/report_speed.py [models] [browser] [photos]

Targets: Adult takes under 30 s and 10 MB with any of the models. The page is usable within 2 s, and answers a click
within 0.2 s. 150 photos with ResNet-50 take under 3 minutes.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import joblib

import chromium
import pellucid_report
from common import OUTPUT, adult_frames, data, machine, report, timed
from shap_models import booster, cases

PAGE = OUTPUT / "adult.html"
# Each does something to the page, and the time runs until the frame after it has been painted.
ACTIONS = {
    "a row": "document.querySelectorAll('#list td button')[3].click()",
    "sorting": "document.querySelectorAll('#list th button')[5].click()",
    "a feature": "feature.selectedIndex = 1; feature.dispatchEvent(new Event('change'))",
    "the threshold": "threshold.value = 30; threshold.dispatchEvent(new Event('input', {bubbles: true}))",
}
PLACES = {"a row": "list", "sorting": "list", "a feature": "feature-box", "the threshold": "threshold-box"}


def on_adult():
    """The models of house prices there predict Adult's hours of work here."""
    people = adult_frames()[0]
    for name, model, (X, y), *_ in cases():
        if len(X) != len(people):
            X = people.select_dtypes("number").rename(columns={"age": "households", "education-num": "total_rooms"})
            X = X.assign(population=X["households"] + 1)
            y = X.pop("hours-per-week")
        yield name, model.fit(X, y), X, None if name == "isolation forest" else y


def models():
    lines = []
    for name, model, X, y in on_adult():
        seconds, page = timed(lambda model=model, X=X, y=y: pellucid_report.report(model, X, y, progress=False))
        lines.append({"model": name, "s": seconds, "MB": len(page.html) / 1e6, "left out": len(page.problems)})
    report("Adult's 32,561 training rows, in a running process", lines)


def command(*arguments, **environment):
    program = Path(sys.executable).with_name("pellucid")
    return timed(
        lambda: subprocess.run([program, "report", *arguments, "-q"], check=True, env=os.environ | environment)
    )[0]


def browser():
    train, test, y, y_test = adult_frames()
    texts = dict.fromkeys(train.select_dtypes(exclude="number"), "category")
    joblib.dump(booster().fit(train.astype(texts), y), OUTPUT / "adult.joblib")
    test.assign(income=y_test).to_csv(OUTPUT / "adult.csv", index=False)
    arguments = OUTPUT / "adult.joblib", OUTPUT / "adult.csv", "--label", "income", "--trust", "-o", PAGE
    with tempfile.TemporaryDirectory() as cache:
        line = {f"command, {run}, s": command(*arguments, NUMBA_CACHE_DIR=cache) for run in ("first", "again")}

    with chromium.started("window-size=1100,1150") as chrome:
        chrome.get("data:text/html,<p>A reader's browser is running already.")
        chrome.execute_async_script("setTimeout(arguments[0], 2000)")
        chrome.get(PAGE.resolve().as_uri())
        painted = "requestAnimationFrame(() => setTimeout(() => arguments[0]((performance.now() - start) / 1000)))"
        line["usable, s"] = chrome.execute_async_script(f"const start = 0; {painted}")
        chrome.execute_async_script("setTimeout(arguments[0], 1000)")
        chrome.save_screenshot(OUTPUT / "report.png")
        for name, action in ACTIONS.items():
            chrome.execute_async_script(
                f"document.getElementById('{PLACES[name]}').scrollIntoView(); setTimeout(arguments[0], 1000)"
            )
            line[f"{name}, s"] = chrome.execute_async_script(f"const start = performance.now(); {action}; {painted}")
    report("LightGBM on Adult's test rows", [line])


def photos():
    folder = data("ants-bees") / "val"
    seconds = command("microsoft/resnet-50", folder, "-o", OUTPUT / "photos.html")
    report("ResNet-50", [{"photos": len(list(folder.rglob("*.jpg"))), "command, s": seconds}])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    OUTPUT.mkdir(exist_ok=True)
    print(machine())
    for part in (models, browser, photos):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
