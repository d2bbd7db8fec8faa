"""Runs each page of the manual alone, and compares what it prints with what the page shows."""

import html
import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest

from pellucid import registry
from support.helpers import ROOT

pytestmark = pytest.mark.slow

DOCS = ROOT / "docs"
RUNNER = runpy.run_path(DOCS / "run_pages.py")
NUMBER = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?"
# These train for thousands of steps or search from a trained network, so another processor gives other details.
UNSTEADY = {"counterfactual-rl", "dive", "dive-audit", "progressive-exaggeration", "shortcut-tutorial", "similarity"}


def examples(page):
    return list(RUNNER["EXAMPLE"].finditer(page.read_text()))


def words(output):
    return re.sub(NUMBER, "#", output).split()


def numbers(output):
    untimed = re.sub(rf"{NUMBER} s\)", "", output)
    return [float(number.replace(",", "")) for number in re.findall(NUMBER, untimed)]


@pytest.mark.parametrize("page", list(filter(examples, sorted(DOCS.glob("*.md")))), ids=lambda page: page.stem)
def test_a_page_runs_alone_and_shows_its_real_output(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        downloads_a_model = re.search(r"import transformers|diffusers", example["code"])
        if downloads_a_model and not os.environ.get("CI"):
            continue
        printed = RUNNER["printed_by"](example["code"], names)
        shown = example["output"]
        if shown is not None and page.stem in UNSTEADY:
            assert words(printed)[0] == words(shown)[0]
        elif shown is not None:
            assert words(printed) == words(shown)
            assert numbers(printed) == pytest.approx(numbers(shown), rel=0.05, abs=0.01)
    assert set(names) - {"__builtins__"}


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
