"""Commands that score audio and evaluate scores."""

from collections.abc import Sequence
from json import dumps
from typing import Any

from earmark import api
from earmark.commands.common import Commands, add_command, print_table, print_verdicts


def add_commands(commands: Commands) -> None:
    shared: Sequence[str] = ("--channel", "--calibration", "--skip-bad", "--overwrite", "--device")
    parser = add_command(commands, "score", score, "bundle", "inputs", *shared, "--precision")
    parser.add_argument("--out", required=True, metavar="TABLE", help="a .parquet or .csv file")
    parser.add_argument(
        "--format",
        choices=("asvspoof2019", "asvspoof2021", "asvspoof5"),
        help="also write an official score file, named as TABLE with .txt",
    )

    shared = ("--spoof-is", "--json", "--report", "--overwrite")
    parser = add_command(commands, "eval", evaluate, *shared)
    parser.add_argument("scores", metavar="TABLE", help="Earmark's table, or any tool's score file")
    parser.add_argument("--keys", metavar="FILE", help="the labels, if TABLE has none")
    parser.add_argument("--higher-is", choices=("spoof", "bonafide"), help="for other tools' files")
    parser.add_argument("--asv-scores", metavar="FILE", help="adds the min t-DCF")
    parser.add_argument("--asv-keys", metavar="FILE", help="for ASVspoof 2021's ASV scores")
    parser.add_argument("--subset", help="of the keys, or all; default for ASVspoof 2021: eval")
    parser.add_argument("--by", action="append", metavar="COLUMN", help="default: attack")
    parser.add_argument("--resolution", type=float, metavar="SECONDS", help="of frame metrics")
    parser.add_argument("--threshold", type=float, help="for F1 and error rates, on TABLE's scale")
    parser.add_argument(
        "--frame-threshold", type=float, help="for frame F1 and events; default: TABLE's locked one"
    )

    shared = ("--calibration", "--json", "--report", "--skip-bad", "--overwrite", "--device")
    parser = add_command(commands, "detect", detect, "bundle", *shared, "--precision")
    parser.add_argument("files", nargs="+", metavar="FILE", help="audio, video or a folder of them")

    add_command(commands, "study", study)


def score(**options: Any) -> None:
    """Write a score for each clip, by the detector's published protocol."""
    table = api.score(**options, distributed=True)

    from earmark_data.parts import launched

    if launched().rank == 0:
        print(f"{options['out']}: {table['score'].count()} of {len(table)} clips scored")


def evaluate(json: bool, **options: Any) -> None:
    """Compute error rates and costs from scores."""
    from earmark_evaluation.report.summary_tables import breakdowns, headline

    summary = api.evaluate(**options)
    if json:
        print(dumps(summary.to_dict()))
        return
    for table in (headline(summary), *breakdowns(summary)):
        print_table(table)
    for note in summary.notes:
        print(note)


def detect(json: bool, skip_bad: bool, **options: Any) -> None:
    """Say whether, and where, each file is fake."""
    print_verdicts(api.detect_each(**options), json, skip_bad)


def study(arguments: Sequence[str]) -> None:
    """Run or resume an experiment, and write its report."""
    from earmark_studies.runner import run_study

    if report := run_study(arguments)[0]:
        print(report)
