import io
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from matplotlib.table import Cell
from matplotlib.text import Text

from pellucid import registry

ROOT = Path(__file__).parents[2]


def method(name, model, **options):
    return registry.get(name)(model, **options)


def python(code, *arguments, path=None, **environment):
    """What a fresh interpreter prints. It looks for modules in `path` first."""
    environment = os.environ | environment
    if path:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(path), environment.get("PYTHONPATH")]))
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def drawn_texts(figure):
    """Render a figure, and return all text in it."""
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    texts = [*figure.findobj(Text), *(cell.get_text() for cell in figure.findobj(Cell))]
    return [text.get_text().replace("\n", " ") for text in texts if text.get_text()]


class Spy:
    """A model that keeps the batches it is given."""

    def __init__(self, function):
        self.function, self.batches = function, []

    def __call__(self, batch):
        self.batches.append(batch)
        return self.function(batch)


def pytest_apart(file, **environment):
    """Run a file of tests in a process of its own, because it changes something for good."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", file]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
