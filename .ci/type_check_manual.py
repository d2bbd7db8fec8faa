"""Runs mypy on the code of the manual, the README and the methods' docstrings, as a user's project would."""

import inspect
import re
import sys
import tempfile
import textwrap
from pathlib import Path

from mypy import api

from pellucid import registry

ROOT = Path(__file__).parents[1]


def code_of(text):
    return "\n".join(map(textwrap.dedent, re.findall(r"```python\n(.*?) *```", text, re.DOTALL)))


programs = {"readme": code_of((ROOT / "README.md").read_text())}
for page in (ROOT / "docs").glob("*.md"):
    if code := code_of(page.read_text()):
        programs[f"page_{page.stem}"] = code
for entry in registry.list():
    programs[f"help_{entry.name}"] = code_of(inspect.getdoc(registry.get(entry.name)))

with tempfile.TemporaryDirectory() as folder:
    for name, code in programs.items():
        Path(folder, f"{name.replace('-', '_')}.py").write_text(code)
    # The pages reuse names such as `result` for other types, and their functions have no annotations.
    leniency = [
        "--allow-redefinition-new",
        "--local-partial-types",
        "--allow-untyped-defs",
        "--disable-error-code=unused-ignore",
    ]
    report, errors, status = api.run([*leniency, folder])
print(report, errors, sep="")
sys.exit(status)
