"""Adds the commands to the command line."""

from typing import Any

from pellucid import hookimpl


@hookimpl
def pellucid_commands() -> list[Any]:
    from pellucid_report import commands

    return [commands.report, commands.explain, commands.show]
