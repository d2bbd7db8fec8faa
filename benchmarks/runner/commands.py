"""The commands `list`, `run` and `write`."""

import json
import os
import platform
import sys
import warnings

import click

from benchmarks.runner import catalogue, manual
from benchmarks.runner.findings import Table, Target, verdicts
from benchmarks.support.files import output


@click.group()
def main():
    """Pellucid's benchmarks. `run NAME --help` describes one, with its parts and options."""


@main.command("list")
def list_benchmarks():
    """Name each benchmark, and say what it measures."""
    summaries = catalogue.summaries()
    width = max(map(len, summaries))
    for name, summary in summaries.items():
        click.echo(f"{name:{width}}  {summary}")


class BenchmarkCommands(click.Group):
    """A command for each benchmark, whose module is imported only once it is named."""

    def get_command(self, context, name):
        check_known(name)
        module = catalogue.module_of(name)
        benchmark = module.benchmark

        def callback(parts, write, **options):
            measure(name, benchmark, parts or benchmark.parts, options)
            if write:
                renew(name, force=False)

        parameters = [
            click.Argument(["parts"], nargs=-1, type=click.Choice(list(benchmark.parts))),
            *benchmark.options,
            click.Option(["--write"], is_flag=True, help="Then renew its tables in the manual."),
        ]
        epilog = f"Its tables in the manual: {', '.join(benchmark.tables) or 'none'}."
        return click.Command(name, callback=callback, params=parameters, help=module.__doc__, epilog=epilog)


@main.group(cls=BenchmarkCommands, subcommand_metavar="NAME [PART]... [OPTIONS]")
def run():
    """Run a benchmark, or some of its parts, and say which of its targets are met."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # The peers and the models' libraries would bury the tables.


@main.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Also write a table whose lines or columns differ from the page's.")
def write(name, force):
    """Put the tables from a benchmark's last run into the manual."""
    check_known(name)
    renew(name, force)


def check_known(name):
    if name not in catalogue.summaries():
        raise click.UsageError(f"There is no benchmark {name!r}. `python -m benchmarks list` names them.")


def last_run(name):
    return output(f"tables of {name.replace('/', ' ')}.json")


def measure(name, benchmark, parts, options):
    """Print the findings as they come, and keep the manual's tables for `write`."""
    click.echo(f"{name} on {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    last_run(name).unlink(missing_ok=True)
    lines_by_table = {}
    targets = []
    for finding in benchmark.findings(parts, options):
        if isinstance(finding, Target):
            targets.append(finding)
            continue
        click.echo(f"\n{finding}")
        if isinstance(finding, Table):
            lines_by_table.setdefault(finding.name, []).extend(finding.lines)
            grids = {table: Table(table, lines).grid() for table, lines in lines_by_table.items()}
            last_run(name).write_text(json.dumps(grids))
    if targets:
        click.echo(f"\n{verdicts(targets)}")


def renew(name, force):
    if not last_run(name).exists():
        raise click.ClickException(f"No run of {name} has left a table of the manual here.")
    page = manual.PAGE.read_text(encoding="utf-8")
    old_grids = manual.grids(page)
    refusals = []
    for table, grid in json.loads(last_run(name).read_text()).items():
        if table not in old_grids:
            refusals.append(f"{table}: the page has no markers for it.")
        elif not force and (reason := manual.misfit(grid, old_grids[table])):
            refusals.append(f"{table}: {reason}. Run all its cases with their peers, or use `write {name} --force`.")
        else:
            page = manual.with_table(page, table, grid)
            click.echo(f"Renewed {table}. Check that the prose around it still holds.")
    manual.PAGE.write_text(page, encoding="utf-8")
    if refusals:
        raise click.ClickException("\n".join(["These tables were not written:", *refusals]))
