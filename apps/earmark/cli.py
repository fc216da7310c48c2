"""The `earmark` command. Results go to standard output, and all else to standard error."""

import argparse
import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from earmark.commands import (
    alignment,
    audit,
    channel,
    cluster,
    coherence,
    data,
    localisation,
    models,
    results,
    stream,
    trace,
)
from earmark_core.errors import EarmarkError
from earmark_core.urls import redact

_OWN_PARSER = {"fit": models.fit, "study": results.study}  # options come from a config's classes


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redact(message))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="earmark", description="Train, evaluate and stress-test audio deepfake detectors."
    )
    parser.add_argument("--version", action="version", version=version("earmark"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    core = (data, alignment, channel, models, results, audit, cluster)
    for module in (*core, localisation, stream, coherence, trace):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    _log_to_stderr()
    if arguments is None:  # the process is ours
        _collect_less()
    try:
        if words and words[0] in _OWN_PARSER:
            _OWN_PARSER[words[0]](words[1:])
        else:
            options = vars(build_parser().parse_args(words))
            options.pop("run")(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (EarmarkError, OSError) as error:
        print(redact(f"earmark: error: {error}"), file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def _collect_less() -> None:
    """Full collections walk all that torch imports: a second in all, and as much again at exit."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 100)
    atexit.register(gc.freeze)


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: record.name.startswith("earmark") or record.levelno > 20)
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
