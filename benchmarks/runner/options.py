"""The command-line options that several benchmarks take."""

import click

ALIBI = click.Option(["--alibi"], metavar="PYTHON", help="That of an environment with Alibi.")
DICE = click.Option(["--dice"], metavar="PYTHON", help="That of an environment with DiCE.")
OURS_ONLY = click.Option(["--ours-only"], is_flag=True, help="Leave out the peers.")
ONLY = click.Option(
    ["--only"], metavar="TEXT", multiple=True, help="Run the cases with this in their name. Repeatable."
)
JOBS = click.Option(["--jobs"], default=1, show_default=True, help="How many seeds run at once.")


def seeds(*default):
    return click.Option(["--seed", "seeds"], multiple=True, default=default, show_default=True, help="Repeatable.")


def chosen(names, only):
    """The names that `--only` asks for."""
    names = list(names)
    found = [name for name in names if not only or any(text in name for text in only)]
    if not found:
        raise click.UsageError(f"--only fits none of these: {'; '.join(names)}")
    return found
