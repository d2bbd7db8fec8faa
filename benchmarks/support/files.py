"""Where the data sets lie, and what is kept in output/ between runs."""

import json
import os
import pickle
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("PELLUCID_DATA", ROOT.parent / "shared" / "data"))


def data(name):
    if not (DATA / name).exists():
        raise SystemExit(f"{name} is not in {DATA}. Set PELLUCID_DATA to the folder that holds it.")
    return DATA / name


def output(name):
    folder = Path("output")
    folder.mkdir(exist_ok=True)
    return folder / name


def remembered(name, compute):
    """What `compute` gives, as JSON. It is kept in a file, so that an interrupted benchmark goes on where it was."""
    path = output(f"{name}.json")
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def kept(name, make):
    """What `make` gives, from a pickle if it has been called before. Each environment has pickles of its own."""
    path = output(f"{name} in {Path(sys.prefix).name}.pickle")
    if not path.exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())
