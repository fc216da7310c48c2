"""Commands that align speech to text."""

from typing import Any

from earmark import api
from earmark.commands.common import Commands, add_command, print_table


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "align", align, "--device", "--overwrite")
    add = parser.add_argument
    add("datasets", nargs="+", metavar="DATASET", help="a dataset, or a folder of splits")
    add(
        "--aligner",
        choices=("auto", "mfa", "pocketsphinx", "phone-loop"),
        default="auto",
        help="default: mfa if installed, else pocketsphinx; phone-loop uses no text",
    )
    add("--textgrids", metavar="DIR", help="read each clip's <id>.TextGrid instead of aligning")
    add("--whisper", metavar="NAME", help="default: openai/whisper-tiny; -small if not English")
    add("--language", metavar="CODE", help="of the MFA model, and of clips that name none")
    add("--mfa-model", metavar="NAME", help="an acoustic model; default: english_us_arpa")
    add("--mfa-dictionary", metavar="NAME", help="default: the one named as the model is")
    add("--workers", type=int, metavar="N", help="default: by the dataset's size")


def align(**options: Any) -> None:
    """Find the phones and words in datasets' clips."""
    from earmark_evaluation.report.blocks import Table

    rows = [
        (path, done.aligner, done.aligned, len(done.unaligned), done.transcribed)
        for path, done in api.align(**options).items()
    ]
    header = ("Dataset", "Aligner", "Aligned", "Not aligned", "Transcribed")
    print_table(Table("", header, rows, text_columns=2))
