"""Checking a machine."""

from dataclasses import asdict
from json import dumps

from earmark.commands.common import Commands, add_command
from earmark.doctor import examine
from earmark_core.errors import EarmarkError, some


def add_commands(commands: Commands) -> None:
    add_command(commands, "doctor", doctor, "--json")


def doctor(json: bool) -> None:
    """Check this machine: versions, devices, training on all of them, codecs and cache space."""
    checks = examine()
    lines = (f"{check.status:<8} {check.name:<16} {check.detail}" for check in checks)
    print(dumps([*map(asdict, checks)], indent=2) if json else "\n".join(lines))
    if failed := [check.name for check in checks if check.status == "failed"]:
        raise EarmarkError(f"these checks failed: {some(failed)}")
