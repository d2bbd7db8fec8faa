"""Runs pages of the manual, and puts what they print and draw into it: python docs/run_pages.py [PAGE ...]

A `text` block that follows a `python` block holds what that code prints. A picture that the code saves replaces the
one of the same name in `pictures/`, if the page shows it.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
EXAMPLE = re.compile(r"```python\n(?P<code>.*?)```(?:\n\n```text\n(?P<output>.*?)```)?", re.DOTALL)


def printed_by(code, names):
    """Run one block with the names that the page's earlier blocks have defined."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(code, names)
    return output.getvalue()


def refresh(page):
    names = {}

    def with_output(example):
        output = printed_by(example["code"], names)
        if example["output"] is None:
            return example[0]
        return f"```python\n{example['code']}```\n\n```text\n{output}```"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = EXAMPLE.sub(with_output, page.read_text())
        for picture in Path().glob("*.png"):
            if f"(pictures/{picture.name})" in text:
                shutil.copy(picture, DOCS / "pictures")
    page.write_text(text)


if __name__ == "__main__":
    for page in [DOCS / f"{name}.md" for name in sys.argv[1:]] or sorted(DOCS.glob("*.md")):
        refresh(page)
