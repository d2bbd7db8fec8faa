"""Methods on real local clusters. Each back end gets a process of its own."""

from pathlib import Path

import pytest

from support.helpers import python

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("backend", ["loky", "dask", "ray"])
def test_a_cluster_gives_the_values_of_one_worker_and_survives_or_reports_a_death(backend, tmp_path):
    code = "import sys, on_a_cluster; on_a_cluster.main(*sys.argv[1:])"
    lines = python(code, backend, tmp_path, path=Path(__file__).parent).splitlines()
    said = dict(line.removeprefix("checked ").split(": ") for line in lines if line.startswith("checked "))
    assert said.pop("a killed worker") in ("same", "WorkerError")
    assert 2 <= int(said.pop("copies of the model")) <= 8
    assert len(said) == 15 and set(said.values()) == {"same"}
