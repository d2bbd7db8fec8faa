import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pellucid
from pellucid import registry
from pellucid_report import report

HOSTILE = '<img src=x onerror="document.title=1"></table>$a^$ {{ 7*7 }} 語'


def text_of(html):
    return " ".join(re.sub(r"<style.*?</style>|<[^>]*>", " ", html, flags=re.DOTALL).split())


def test_the_command_writes_a_page_with_every_part(command, files, shop):
    code, out, said = command(
        "report", "model.joblib", "data.csv", "--label", "stays", "--trust", "--frozen", "member", "-o", "out.html"
    )
    html, (model, X, y) = (files / "out.html").read_text(), shop
    assert (code, out) == (0, "") and "report: recourse" in said and "What is missing" not in html
    assert f"accuracy {model.score(X, y):.4g}" in text_of(html) and "the closest call" in html
    assert {"permutation-importance", "ale", "shap", "anchor-tabular", "recourse"} <= set(
        re.findall(r'"method">([^<]*)', html)
    )
    assert "member: " not in html and not re.search(r'(src|href)="(?!data:|#)', html)


def test_regression_on_chosen_rows_of_a_large_array(monkeypatch):
    monkeypatch.setattr("pellucid_report.page.MAX_STUDIED", 200)
    X = np.random.default_rng(0).normal(size=(1000, 3))
    made = report(lambda x: 3 * x[:, 1], X, np.where(X[:, 0] > 1, np.nan, 3 * X[:, 1] + 1), rows=[977])
    text = text_of(made.html)
    assert not made.problems and "random sample of 200 rows" in text and "mean absolute error 1 " in text
    assert f"Row 977 The model predicts {3 * X[977, 1]:.4g}" in text and " shap " in text and "x1: " in text


def test_methods_that_fail_or_are_missing_are_named_and_the_rest_appears(shop, monkeypatch):
    monkeypatch.delitem(pellucid.discovery.plugins().specs, "recourse")
    monkeypatch.setattr(registry.get("ale"), "explain", lambda *_: 1 / 0)
    made = report(shop[0], shop[1].assign(region="Mars"), rows=[0])
    assert [name for name, _ in made.problems] == ["ale", "recourse"]
    for part in (
        "ZeroDivisionError",
        "pellucid-counterfactuals",
        "partial-dependence",
        "pd-variance",
        "region: &#39;Mars",
    ):
        assert part in made.html


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in flags.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")  # Chromium looks up its maker's hosts at each start.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def test_in_a_browser_text_stays_text_and_the_page_fits_a_phone(browser, tmp_path):
    X = pd.DataFrame({HOSTILE: [HOSTILE, "x" * 200, "</script>"] * 30, "b": ["u", "v"] * 45})
    y = np.where(X[HOSTILE] == HOSTILE, HOSTILE, "no")
    made = report(make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, y), X, y, title=HOSTILE)
    made.save(tmp_path / "page.html")
    assert not made.problems
    for width in (1280, 375):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get((tmp_path / "page.html").as_uri())
        assert browser.title == HOSTILE and f"If {HOSTILE} = {HOSTILE}" in browser.execute_script(
            "return document.body.innerText"
        )
        images = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
        assert len(images) >= 5 and all(images)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
