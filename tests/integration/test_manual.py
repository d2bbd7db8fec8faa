"""Runs the manual's code. Each page goes on from the names that the first one defines."""

import html
import os
import re
import subprocess
import sys

import pytest

from helpers import ROOT
from pellucid import registry

DOCS = ROOT / "docs"


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    defined = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("index"))
        exec("\n".join(blocks(DOCS / "index.md")), defined)
    return defined


@pytest.mark.parametrize("page", [own for own in sorted(DOCS.glob("*.md")) if blocks(own)], ids=lambda own: own.stem)
def test_a_pages_code_runs(page, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = dict(names)
    for block in blocks(page):
        if os.environ.get("CI") or not re.search(r"import transformers|diffusers", block):  # These download a model.
            exec(compile(block, page.name, "exec"), own)
    assert any(own[name] is not names.get(name) for name in own)


@pytest.mark.parametrize("entry", registry.list(), ids=str)
def test_each_method_has_a_page_with_code_and_a_picture(entry):
    text = (DOCS / f"{entry.name}.md").read_text()
    assert f'registry.get("{entry.name}")' in text and (DOCS / re.search(r"\((pictures/.*?)\)", text)[1]).exists()
    assert f"({entry.name}.md)" in (DOCS / "choosing.md").read_text()


def test_the_built_pages_show_the_included_code_and_the_inherited_options(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", tmp_path], cwd=ROOT, check=True)
    pages = {path.stem: html.unescape(re.sub(r"<[^>]*>", "", path.read_text())) for path in tmp_path.glob("*.html")}
    assert not [name for name, text in pages.items() if re.search(r"--8 ?<|^::: ", text, re.MULTILINE)]
    assert "class Misses(pellucid.Result):" in pages["plugins"]
    assert (ROOT / "examples" / "wine_study.py").read_text().splitlines()[-1].strip() in pages["wine-study"]
    assert pages["api-methods"].count("The same seed gives the same result.") == len(registry.list())
