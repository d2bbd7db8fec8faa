"""Runs each page of the manual alone, and compares what it prints with what the page shows."""

import html
import os
import re
import runpy
import shutil
import subprocess
import sys
import types

import numpy as np
import pytest

from pellucid import registry
from support.helpers import ROOT

pytestmark = pytest.mark.slow

DOCS = ROOT / "docs"
RUNNER = runpy.run_path(DOCS / "run_pages.py")
NUMBER = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?"


def actor_finds_real_answers(page, outputs):
    assert page.result.found.mean() >= 0.95
    for row in (row for row in page.result if row.found):
        assert (page.model.predict(row.instances) == "virginica").all()
        assert (row.instances["sepal width (cm)"] == row.original["sepal width (cm)"].item()).all()


def dive_reaches_the_second_likeliest_class(page, outputs):
    ranked = page.model.probabilities(page.images[1500:1504]).argsort(axis=1)
    assert page.result.found.all() and [row.target for row in page.result] == ranked[:, -2].tolist()
    for row in page.result:
        assert (page.model.probabilities(row.instances)[:, row.target] >= 0.8).all() and row.distances[0] < 0.2


def audit_finds_the_corner(page, outputs):
    first = page.found[0]
    assert first.flip_rate > 0.85 and first.control_rate < 0.5 and first.area < 0.1
    assert page.found.leans_on == ["white corner"]


def exaggeration_crosses_over_and_its_walk_rises(page, outputs):
    queries = page.images[1508:1512]
    result = page.exaggeration.explain(queries)
    assert result.found.all() and [row.target for row in result] == [8, 8, 8, "not 8"]
    eights = np.array([page.model.probabilities(row.instances)[0, 8] for row in result])
    assert (eights[:3] >= 0.8).all() and eights[3] <= 0.2
    walk = page.exaggeration.walk(queries, target=8)
    assert (np.diff(walk.probabilities) > 0).all() and np.abs(walk.probabilities - walk.wanted).mean() < 0.15


def stamp_is_found_and_then_gone(page, outputs):
    assert page.accuracy(page.first_model, page.collected) == pytest.approx(0.98, abs=0.02)
    first = page.found[0]
    assert "say 'high'" in first.sentence() and "bottom right" in first.sentence()
    assert first.flip_rate > 0.9 and first.control_rate < 0.25
    assert first.is_shortcut and (page.carries == page.has_stamp).float().mean() > 0.99
    assert page.accuracy(page.first_model, page.clean) < 0.8 < page.accuracy(page.second_model, page.clean)
    assert page.again.edits["stamp"].flip_rate < 0.05 and not page.again.shortcuts
    assert not any("bottom right" in direction.sentence() for direction in page.again)


def neighbours_have_the_querys_label(page, outputs):
    assert (page.labels[page.result.indices] == page.labels[1500:1503, None]).all()
    assert (np.diff(page.result.scores) <= 0).all() and 0.5 < page.result.scores.min() < page.result.scores.max() < 1


# These pages train for thousands of steps or search from a trained network, so another processor gives other numbers.
# In place of those, each has a check of what its prose says. That gets the page's names, and what each block printed.
UNSTEADY = {
    "counterfactual-rl": actor_finds_real_answers,
    "dive": dive_reaches_the_second_likeliest_class,
    "dive-audit": audit_finds_the_corner,
    "progressive-exaggeration": exaggeration_crosses_over_and_its_walk_rises,
    "shortcut-tutorial": stamp_is_found_and_then_gone,
    "similarity": neighbours_have_the_querys_label,
}


def examples(page):
    return list(RUNNER["EXAMPLE"].finditer(page.read_text()))


def words(output):
    """Those of each line, with # for every number."""
    return [re.sub(NUMBER, "#", line).split() for line in output.splitlines()]


def numbers(output):
    untimed = re.sub(rf"{NUMBER} s\)", "", output)
    return [float(number.replace(",", "")) for number in re.findall(NUMBER, untimed)]


def outline(output):
    """The words of each line, without those that name the columns which a counterfactual changes."""
    return words(re.sub(r"^If .*, the model|(?<=This holds while ).*(?=\. Its)", "…", output, flags=re.MULTILINE))


@pytest.mark.parametrize("page", list(filter(examples, sorted(DOCS.glob("*.md")))), ids=lambda page: page.stem)
def test_a_page_runs_alone_and_shows_its_real_output(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, outputs = {}, []
    for example in examples(page):
        downloads_a_model = re.search(r"import transformers|diffusers", example["code"])
        if downloads_a_model and not os.environ.get("CI"):
            continue
        printed = RUNNER["printed_by"](example["code"], names)
        outputs.append(printed)
        shown = example["output"]
        if shown is not None and page.stem in UNSTEADY:
            assert outline(printed) == outline(shown)
        elif shown is not None:
            assert words(printed) == words(shown)
            assert numbers(printed) == pytest.approx(numbers(shown), rel=0.05, abs=0.01)
    assert set(names) - {"__builtins__"}
    if page.stem in UNSTEADY:
        UNSTEADY[page.stem](types.SimpleNamespace(**names), outputs)


@pytest.mark.parametrize("entry", registry.list(), ids=str)
def test_each_method_has_a_page_with_code_its_output_and_a_picture(entry):
    page = DOCS / f"{entry.name}.md"
    text = page.read_text()
    assert f'registry.get("{entry.name}")' in examples(page)[0]["code"]
    assert examples(page)[0]["output"]
    assert (DOCS / re.search(r"\((pictures/.*?)\)", text)[1]).exists()
    assert f"({entry.name}.md)" in (DOCS / "choosing.md").read_text()


def test_the_built_pages_show_the_included_code_and_the_inherited_options(tmp_path):
    for folder in ("docs", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=tmp_path, check=True)
    built = (tmp_path / "site").glob("*.html")
    pages = {path.stem: html.unescape(re.sub(r"<[^>]*>", "", path.read_text())) for path in built}
    assert not [name for name, text in pages.items() if re.search(r"--8 ?<|^::: ", text, re.MULTILINE)]
    assert "class Misses(pellucid.ResultByRow):" in pages["plugins"]
    assert (ROOT / "examples" / "wine_study.py").read_text().splitlines()[-1].strip() in pages["wine-study"]
    assert pages["api-methods"].count("The same seed gives the same result.") == len(registry.list())
    assert re.search(r"The most columns that an answer changes[^.]*\.\s+10\s", pages["api-methods"])
    assert "Wachter" in (tmp_path / "site" / "search.json").read_text()
