"""Commands that make or change a bundle."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from earmark import api
from earmark.commands import calibration, coherence
from earmark.commands.common import Commands, add_command


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "import", import_checkpoint)
    parser.add_argument(
        "architecture", metavar="ARCH", help="such as aasist, f5-tts-v1, bigvgan or coherence"
    )
    parser.add_argument("checkpoint", help="the released weights")
    parser.add_argument("--out", required=True, metavar="BUNDLE")
    parser.add_argument(
        "--vocabulary", type=Path, help="F5-TTS's vocab.txt; default: the one beside CHECKPOINT"
    )
    coherence.add_import_options(parser)

    add_command(commands, "fit", fit)
    calibration.add_commands(commands)


def import_checkpoint(**options: Any) -> None:
    """Turn released weights into a bundle."""
    print(api.import_checkpoint(**{k: v for k, v in options.items() if v is not None}).path)


def fit(arguments: Sequence[str]) -> None:
    """Train a model from a recipe; a detector is calibrated too."""
    from earmark_evaluation.fitting import fit_bundle

    if bundle := fit_bundle(arguments):
        print(bundle.path)
