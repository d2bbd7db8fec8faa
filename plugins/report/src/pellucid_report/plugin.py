"""Adds the commands to the command line."""

from typing import Any

from pellucid import hookimpl


@hookimpl
def pellucid_commands() -> list[Any]:
    from pellucid_report.commands import cli

    return [cli.report, cli.explain, cli.show]
