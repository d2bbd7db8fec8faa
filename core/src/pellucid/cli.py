"""The `pellucid` command."""

import click

from pellucid import __version__, registry
from pellucid.discovery import plugins
from pellucid.errors import OptionError, PellucidError, PluginError
from pellucid.toolkit.messages import describe_error

_EXITS = "Exit codes: 0 done; 1 a file, the data or the model is at fault; 2 the command or an option is."


@click.command("list")
def list_methods() -> None:
    """List the installed methods, and any plugin that failed to load."""
    click.echo(registry.list())


def command_line() -> click.Group:
    """The core's commands and the plugins'."""
    group = click.Group("pellucid", [list_methods], help="Explain trained models.", epilog=_EXITS)
    for plugin, hook in plugins().each("pellucid_commands"):
        try:
            for command in (command for commands in hook() for command in commands):
                if command.name in group.commands:
                    raise ValueError(f"the command name {command.name!r} is taken")
                group.add_command(command)
        except (Exception, SystemExit) as error:
            click.echo(f"The plugin {plugin!r} could not add its commands: {describe_error(error)}", err=True)
    return click.version_option(__version__)(group)


def main() -> None:
    try:
        command_line()()
    except PellucidError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(2 if isinstance(error, OptionError | PluginError) else 1) from error
