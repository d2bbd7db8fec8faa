"""The runner of the benchmarks, and its tables in the manual. Nothing is measured here."""

import operator
import re
import subprocess
import sys
import types

import pytest
from click.testing import CliRunner

from benchmarks.runner import Benchmark, Table, Target, catalogue, commands, manual, options
from benchmarks.runner.cells import figure
from benchmarks.support.files import ROOT
from benchmarks.support.processes import ProcessError, in_new_process

PAGE = """# Figures

Prose above.

<!-- table: races -->

| model | ours | peer's |
| --- | --- | --- |
| tree | 1.0 | 2.0 |
| forest | 3.0 | 4.0 |

<!-- end of table -->

Prose between.

<!-- table: other -->

| model | ours |
| --- | --- |
| tree | 1.0 |

<!-- end of table -->
"""
RENEWED = PAGE.replace("| tree | 1.0 | 2.0 |", "| tree | 0.12 | 1,200 |").replace("| 3.0 | 4.0 |", "| 5.0 | 6.0 |")


def invoke(*arguments):
    return CliRunner().invoke(commands.main, arguments)


@pytest.fixture
def page(tmp_path, monkeypatch):
    """A page of the manual, whose table `races` comes from the only benchmark, `speed/toy`."""
    benchmark = Benchmark(tables=["races"], options=[options.OURS_ONLY])

    @benchmark.part
    def tree(ours_only):
        yield Table("races", [{"model": "tree", "ours": 0.1234, "peer's": None if ours_only else 1234.0}])
        yield Target("the tree's lead", 3.0, least=2)

    @benchmark.part
    def forest():
        yield Table("races", [{"model": "forest", "ours": 5.0, "peer's": 6.0}])
        yield Target("the forest's lead", 1.2, least=2)

    path = tmp_path / "page.md"
    path.write_text(PAGE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(manual, "PAGE", path)
    monkeypatch.setattr(catalogue, "summaries", lambda: {"speed/toy": "A toy."})
    monkeypatch.setattr(catalogue, "module_of", lambda name: types.SimpleNamespace(benchmark=benchmark))
    return path


def test_the_list_has_a_line_for_each_benchmark():
    listed = subprocess.check_output([sys.executable, "-m", "benchmarks", "list"], cwd=ROOT, text=True)
    summaries = dict(line.split(maxsplit=1) for line in listed.splitlines())
    assert summaries["speed/tree-shap"].startswith("Tree SHAP beside")
    assert {"quality/claims", "quality/dive/masks"} < summaries.keys()
    assert all(summary.endswith((".", "?")) for summary in summaries.values())


@pytest.mark.parametrize("command", ["run", "write"])
def test_an_unknown_name_is_refused(command):
    done = invoke(command, "speed/none")
    assert done.exit_code == 2
    assert "There is no benchmark 'speed/none'" in done.output


@pytest.mark.parametrize("name", catalogue.summaries())
def test_each_benchmark_imports_and_has_the_options_that_its_parts_take(name):
    benchmark = catalogue.module_of(name).benchmark
    taken = {option for part in benchmark.parts for option in benchmark.options_of(part)}
    assert benchmark.parts
    assert taken == {option.name for option in benchmark.options}


def test_the_manuals_markers_are_the_benchmarks_tables():
    text = manual.PAGE.read_text(encoding="utf-8")
    declared = [table for name in catalogue.summaries() for table in catalogue.module_of(name).benchmark.tables]
    assert sorted(re.findall(r"<!-- table: (.*) -->", text)) == sorted(declared) == sorted(manual.grids(text))


def test_the_manual_names_only_benchmarks_that_exist():
    named = re.findall(r"`((?:speed|quality)/[\w/-]+)`", manual.PAGE.read_text(encoding="utf-8"))
    assert named
    assert set(named) <= catalogue.summaries().keys()


def test_a_run_judges_its_targets_and_leaves_the_page_alone(page):
    done = invoke("run", "speed/toy")
    assert re.search(r"^met +the tree's lead", done.output, re.MULTILINE)
    assert re.search(r"^MISSED +the forest's lead", done.output, re.MULTILINE)
    assert page.read_text() == PAGE


def test_writing_changes_only_that_table(page):
    assert invoke("run", "speed/toy", "--write").exit_code == 0
    assert page.read_text() == RENEWED


def test_the_last_run_can_be_written_later(page):
    assert "No run of speed/toy" in invoke("write", "speed/toy").output
    invoke("run", "speed/toy")
    assert invoke("write", "speed/toy").exit_code == 0
    assert page.read_text() == RENEWED


@pytest.mark.parametrize(("narrowing", "reason"), [("tree", "its lines are"), ("--ours-only", "it has no figure")])
def test_a_run_that_would_lose_figures_is_written_only_by_force(page, narrowing, reason):
    done = invoke("run", "speed/toy", narrowing, "--write")
    assert done.exit_code == 1
    assert reason in done.output
    assert page.read_text() == PAGE
    invoke("write", "speed/toy", "--force")
    assert "| tree | 0.12 |" in page.read_text()


@pytest.mark.parametrize(
    ("value", "text"), [(0.1, "0.10"), (9.96, "10"), (1840.0, "1,800"), (4.2e-6, "4.2e-6"), (0.0, "0")]
)
def test_a_figure_has_two_significant_digits(value, text):
    assert figure(value) == text


def test_columns_keep_their_order_where_a_cell_is_missing():
    columns = {"ours": {"proof": "yes", "time": "1"}, "peer's": {"time": "2"}, "ours again": {"proof": "no"}}
    table = Table.from_columns("races", "", columns)
    assert table.grid() == [["", "ours", "peer's", "ours again"], ["proof", "yes", "", "no"], ["time", "1", "2", ""]]


def test_a_new_process_gives_its_result_or_its_error():
    assert in_new_process(operator.truediv, 1, 4) == 0.25
    with pytest.raises(ProcessError, match="ZeroDivisionError"):
        in_new_process(operator.truediv, 1, 0)
