"""The page in headless Chromium, which can reach no host."""

import os

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.support import chromium
from pellucid_report import report

HOSTILE = '<img src=x onerror="document.title=1"></script><a href="//a">b</a>$a^$ {{ 7*7 }} %{x} 語'


@pytest.fixture(scope="module")
def browser():
    if not chromium.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium and chromedriver are not on the PATH")
    with chromium.started() as chrome:
        yield chrome


def visit(browser, path, width=1280):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(path.as_uri())


def drawn(browser, selector):
    chart = browser.find_element(By.CSS_SELECTOR, selector)
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", chart)
    WebDriverWait(browser, 20).until(lambda _: chart.find_elements(By.CSS_SELECTOR, ".point"))
    return chart


def tooltip(browser, point):
    ActionChains(browser).move_to_element(point).move_by_offset(1, 0).perform()
    return WebDriverWait(browser, 20).until(lambda _: browser.find_element(By.CSS_SELECTOR, ".hovertext").text)


def first_cells(browser):
    return [cell.text for cell in browser.find_elements(By.CSS_SELECTOR, "#list td button")]


@pytest.fixture(scope="module")
def customers(shop):
    model, X, y = shop
    return model, X.set_axis(pd.Index([f"C{row:03}" for row in range(len(X))], name="customer")), y


@pytest.fixture(scope="module")
def saved(customers, tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "page.html"
    report(*customers, rows=[0]).save(path)
    return path


@pytest.fixture
def page(browser, saved):
    visit(browser, saved)
    yield browser
    assert not browser.get_log("browser")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_a_row_is_found_by_its_id_or_a_filter(page, customers):
    _, X, _ = customers
    search = page.find_element(By.ID, "search")
    search.send_keys("c017")
    assert first_cells(page) == ["C017"] and "C017" in page.find_element(By.ID, "row-name").text
    assert f"visits = {X['visits']['C017']}" in drawn(page, "#row-chart").text
    search.send_keys(Keys.CONTROL, "a")
    search.send_keys("visits > 17 and member = yes")
    wanted = X.index[(X["visits"] > 17) & (X["member"] == "Yes")]
    assert first_cells(page) == wanted[:10].tolist() and page.find_element(By.ID, "matches").text.endswith(
        f" {len(wanted)}"
    )


def test_a_filter_on_an_unknown_column_says_so(page):
    page.find_element(By.ID, "search").send_keys("member != yes or vists > 3 and visits < 0")
    assert "Yes" not in page.find_element(By.ID, "list").text and first_cells(page)
    page.find_element(By.ID, "search").send_keys(Keys.HOME, "x")
    assert page.find_element(By.ID, "matches").text == 'The list has no column "xmember".'


def test_sorting_and_choosing_by_keyboard(page, customers):
    _, X, _ = customers
    heading = page.find_element(By.XPATH, "//th/button[.='spent']")
    heading.send_keys(Keys.ENTER)
    assert first_cells(page) == X["spent"].nsmallest(10).index.tolist()
    heading.send_keys(Keys.SPACE)
    assert first_cells(page) == X["spent"].nlargest(10).index.tolist()
    page.find_elements(By.CSS_SELECTOR, "#list th button")[-1].send_keys(Keys.TAB, Keys.ENTER)
    assert X["spent"].idxmax() in page.find_element(By.ID, "row-name").text


def test_the_threshold_counts_as_the_model_does(page, customers):
    model, X, y = customers
    page.find_element(By.ID, "threshold").send_keys(*[Keys.ARROW_RIGHT] * 30)
    picked = model.predict_proba(X)[:, 1] >= 0.8
    is_positive = y == model.classes_[1]
    outcome = page.find_element(By.ID, "threshold-outcome").text
    assert f"finds {(picked & is_positive).sum()} of {is_positive.sum()}" in outcome
    assert f"with {(picked & ~is_positive).sum()} false alarms" in outcome


def test_a_bar_shows_its_value_and_opens_its_feature(page):
    bar = drawn(page, '[data-name="ranking"]').find_elements(By.CSS_SELECTOR, ".point")[1]
    assert tooltip(page, bar).startswith("member: ")
    ActionChains(page).click().perform()
    WebDriverWait(page, 20).until(lambda _: "The effect of member" in page.find_element(By.ID, "feature-box").text)
    page.find_element(By.ID, "feature").send_keys(Keys.ARROW_UP)
    assert "The effect of visits" in page.find_element(By.ID, "feature-box").text


def test_printing_draws_every_chart(page):
    pdf = page.execute_cdp_cmd("Page.printToPDF", {})["data"]
    undrawn = (
        "return [...document.querySelectorAll('.chart')].filter(chart => chart.offsetParent && !chart.data).length"
    )
    assert pdf.startswith("JVBER") and page.execute_script(undrawn) == 0  # "%PDF" in base64


def test_text_stays_text_and_the_page_fits_a_phone(browser, tmp_path):
    X = pd.DataFrame({HOSTILE: [HOSTILE, "x" * 200, "</script>"] * 30, "b": ["u", "v"] * 45})
    y = np.where(X[HOSTILE] == HOSTILE, HOSTILE, "no")
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, y)
    made = report(model, X, y, title=HOSTILE, ids=X[HOSTILE], by=HOSTILE, baseline=X[:60])
    made.save(tmp_path / "page.html")
    assert not made.problems
    for width in (1280, 375):
        visit(browser, tmp_path / "page.html", width)
        browser.execute_script("dispatchEvent(new Event('beforeprint'))")
        assert (
            browser.title == HOSTILE and f"If {HOSTILE} = {HOSTILE}" in browser.find_element(By.TAG_NAME, "main").text
        )
        bar = drawn(browser, '[data-name="ranking"]').find_element(By.CSS_SELECTOR, ".point")
        assert tooltip(browser, bar).startswith(HOSTILE[:55])
        assert not browser.find_elements(By.CSS_SELECTOR, "img, svg a") and not browser.get_log("browser")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
