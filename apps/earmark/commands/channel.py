"""The command that sends one file through a channel."""

from typing import Any

from earmark import api
from earmark.commands.common import Commands, add_command


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "channel", channel, "--overwrite")
    parser.add_argument("spec", help="such as speex-wb:quality=3,loss=0.2,seed=1")
    parser.add_argument("source", metavar="IN", help="an audio or video file")
    parser.add_argument("out", metavar="OUT", help="a .wav or .flac file")


def channel(**options: Any) -> None:
    """Send a file through codecs and packet loss."""
    api.channel(**options)
    print(options["out"])
