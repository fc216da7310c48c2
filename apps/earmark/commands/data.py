"""Commands that make datasets."""

from argparse import ArgumentTypeError
from collections.abc import Iterable
from json import dumps
from typing import Any

from earmark import api, datasets
from earmark.commands.common import Commands, add_command, print_table
from earmark.quickstart import FOLDER, run
from earmark_core.errors import EarmarkError


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "quickstart", quickstart)
    parser.add_argument("--out", default=FOLDER, metavar="DIR")

    parser = add_command(commands, "prepare", prepare, "--spoof-is", "--skip-bad")
    parser.add_argument(
        "format", help="a corpus such as asvspoof2019-la, or table, folder, or a class path"
    )
    parser.add_argument("source", help="the corpus's folder, or the table's file")
    parser.add_argument("--out", required=True, metavar="DIR", help="gets a folder for each split")
    parser.add_argument("--workers", type=int, metavar="N", help="default: by the corpus's size")

    parser = add_command(commands, "inspect", inspect, "--json")
    parser.add_argument("datasets", nargs="+", metavar="DATASET", help="or a folder of splits")

    _add_view_commands(commands)

    parser = add_command(commands, "splice", splice)
    parser.add_argument(
        "kind",
        choices=("cases", "corpus", "mosaics"),
        help="matched genuine and fake splices; a partial-spoof corpus; or clips with many inserts",
    )
    parser.add_argument("dataset", help="one split, with clips of both classes")
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--count", type=int, help="of cases (500), or of copies of each host (1)")
    parser.add_argument(
        "--fades",
        type=float,
        nargs="*",
        metavar="SECONDS",
        help="of cases; default: 0.005 0.02 0.05",
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--any-speaker", action="store_true", help="take donors from any speaker")


def quickstart(out: str) -> None:
    """Train and evaluate a small detector on the starter set."""
    run(out)


def prepare(**options: Any) -> None:
    """Pack a corpus into datasets."""
    _print_counts(api.prepare(**options).values())


def splice(**options: Any) -> None:
    """Make a dataset of spliced clips from another."""
    _print_counts([api.splice(**options)])


def inspect(json: bool, **options: Any) -> None:
    """Count datasets' clips, durations, rates, speakers, attacks and duplicates."""
    from earmark_evaluation.report.inspection import inspection_tables

    found = datasets.inspect(**options)
    if json:
        print(dumps(found))
        return
    for table in inspection_tables(found):
        print_table(table)


def filter_clips(**options: Any) -> None:
    """Keep the clips that meet conditions."""
    _print_counts([datasets.filter(**options)])


def mix(**options: Any) -> None:
    """Join datasets, whole or by weight."""
    _print_counts([datasets.mix(**options)])


def split(shares: list[tuple[str, float]], **options: Any) -> None:
    """Divide a dataset so that no speaker is in two splits."""
    if len(dict(shares)) < len(shares):
        raise EarmarkError("--shares names a split twice")
    _print_counts(datasets.split(shares=dict(shares), **options).values())


def _add_view_commands(commands: Commands) -> None:
    about = "Filter, mix or split datasets, without copying audio."
    parent = commands.add_parser("dataset", help=about, description=about)
    views = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)

    filtering = add_command(views, "filter", filter_clips)
    filtering.add_argument("dataset")
    filtering.add_argument(
        "--where",
        action="extend",
        nargs="+",
        required=True,
        metavar="CONDITION",
        help="such as label=spoof, attack!=A01,A02 or 'duration>=2'; all must hold",
    )

    mixing = add_command(views, "mix", mix)
    mixing.add_argument("datasets", nargs="+", metavar="DATASET")
    mixing.add_argument(
        "--weights", type=float, nargs="+", help="their shares of the clips; default: every clip"
    )
    mixing.add_argument("--clips", type=int, help="default: the most that repeats no clip")

    splitting = add_command(views, "split", split)
    splitting.add_argument("dataset")
    splitting.add_argument(
        "--shares",
        type=_share,
        nargs="+",
        default=list(datasets.SHARES.items()),
        metavar="NAME=SHARE",
        help="default: train=0.8 dev=0.1 test=0.1",
    )
    splitting.add_argument("--by", default="speaker", metavar="COLUMN", help="default: speaker")

    for parser in (filtering, mixing, splitting):
        parser.add_argument("--out", required=True, metavar="DIR")
    for parser in (mixing, splitting):
        parser.add_argument("--seed", type=int, default=0)


def _share(text: str) -> tuple[str, float]:
    name, _, share = text.partition("=")
    try:
        return name, float(share)
    except ValueError:
        raise ArgumentTypeError(f"write such as dev=0.1, not {text!r}") from None


def _print_counts(made: Iterable[Any]) -> None:
    from earmark_data.inspecting import counts
    from earmark_evaluation.report.inspection import counts_table

    print_table(counts_table([counts(dataset) for dataset in made]))
