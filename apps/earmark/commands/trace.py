"""The trace commands."""

from earmark.commands.common import Commands


def add_commands(commands: Commands) -> None:
    pass
