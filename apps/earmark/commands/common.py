"""What the commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable
from json import dumps
from typing import TYPE_CHECKING, Any, TypeAlias

from earmark_core.errors import BadFilesError

if TYPE_CHECKING:
    from earmark_coherence.explaining import Explanation
    from earmark_evaluation.detecting import Detection
    from earmark_evaluation.report.blocks import Table

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

OPTIONAL: dict[str, Any] = {"default": argparse.SUPPRESS}  # the function's default applies

_SHARED: dict[str, dict[str, Any]] = {
    "bundle": {"help": "a model's folder, from fit or import"},
    "inputs": {"nargs": "+", "metavar": "INPUT", "help": "a dataset, an audio file or a folder"},
    "--calibration": {"metavar": "NAME", "help": "default: the bundle's newest"},
    "--channel": {"metavar": "SPEC", "help": "a codec to pass audio through, as opus:bitrate=12k"},
    "--device": {"help": "such as cpu or cuda:1; default: a GPU if there is one"},
    "--json": {"action": "store_true", "help": "print JSON"},
    "--overwrite": {"action": "store_true", "help": "replace output files that exist"},
    "--precision": {
        "choices": ("float32", "bfloat16"),
        "default": "float32",
        "help": "bfloat16 moves scores a little, and is faster for large encoders",
    },
    "--report": {"metavar": "HTML", "help": "also write a self-contained report"},
    "--skip-bad": {"action": "store_true", "help": "succeed although some files are unreadable"},
    "--spoof-is": {"type": int, "choices": (0, 1), "help": "which numeric label means spoof"},
}


def add_command(
    commands: Commands, name: str, run: Callable[..., object], *shared: str
) -> argparse.ArgumentParser:
    """Add a command that `run`'s docstring describes, with some of the shared arguments."""
    parser = commands.add_parser(
        name, help=run.__doc__, description=run.__doc__, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    for argument in shared:
        parser.add_argument(argument, **_SHARED[argument])
    return parser


def print_verdicts(results: Iterable[Detection | Explanation], json: bool, skip_bad: bool) -> None:
    """A line for each file as it comes. Unreadable files raise `BadFilesError` last."""
    problems = []
    for found in results:
        print(dumps(found.to_dict()) if json else f"{found.file}: {found.describe()}", flush=True)
        problems += [f"{found.file}: {found.error}"] if found.error else []
    if problems and not skip_bad:
        raise BadFilesError(problems, "Pass --skip-bad to accept this.")


def print_table(table: Table) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(table.header):
        grid.add_column(name, justify="left" if position < table.text_columns else "right")
    for row in table.rows:
        grid.add_row(*map(str, row))
    # Wide enough never to cut a figure short, whatever the terminal.
    console = Console(width=1000, markup=False, emoji=False, highlight=False)
    console.print(*filter(None, [table.caption]), grid, "", sep="\n")
