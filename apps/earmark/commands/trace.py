"""The commands of the tracing app."""

import argparse
from json import dumps
from pathlib import Path
from typing import Any

from earmark import trace
from earmark.commands.common import Commands, add_command, print_table
from earmark_core.errors import EarmarkError

_MODELS = (
    "A MODEL is a bundle, a folder of audio named by id, a class path, griffin-lim, or YAML such "
    "as '{class_path: team.Vocoder, init_args: {size: 2}}'. The same command resumes, and under "
    "torchrun or srun the processes share the work."
)


def add_commands(commands: Commands) -> None:
    about = "Find the stage of a synthesiser that a detector relies on."
    group = commands.add_parser("trace", help=about, description=about)
    commands = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    parser = add_command(commands, "pairs", pairs, "--device")
    _add_generation(parser)
    parser.add_argument("--synthesiser", metavar="MODEL", help="without one, the vocoder copies")
    parser.add_argument(
        "--round-trip",
        type=int,
        metavar="HZ",
        help="both classes pass through this rate; default: 1.5 x RATE if any needs resampling",
    )
    parser.add_argument(
        "--level",
        type=_level,
        metavar="DB",
        help="one gain for all genuine clips; match equals the classes' mean levels",
    )
    parser.add_argument("--seed", type=int, default=1234, help="of generation; default: 1234")

    parser = add_command(commands, "conditions", conditions, "--device")
    _add_generation(parser)
    parser.add_argument("--base", metavar="MODEL", help="the synthesiser of T")
    parser.add_argument("--tuned", metavar="MODEL", help="the synthesiser of FT")
    parser.add_argument(
        "--other-vocoder",
        dest="other_vocoders",
        action="append",
        default=[],
        metavar="[NAME=]MODEL",
        help="one to compare; may be repeated",
    )
    parser.add_argument("--join", type=int, default=1, help="utterances in a segment; default: 1")
    _add_seeds(parser)

    parser = add_command(commands, "table", table, "--json", "--report", "--overwrite", "--device")
    parser.add_argument("corpora", nargs="+", metavar="[NAME=]DIR", help="from trace conditions")
    parser.add_argument(
        "--detector",
        dest="detectors",
        action="append",
        required=True,
        metavar="[NAME=]BUNDLE",
        help="may be repeated",
    )
    parser.add_argument(
        "--published-scores", action="store_true", help="rank by published_score, if there is one"
    )
    _add_measures(parser)

    parser = add_command(commands, "choose", choose, "--json", "--device")
    parser.add_argument("tuning", metavar="RUN", help="the folder of a tts/adversarial run")
    parser.add_argument("dev", help="a dataset that neither tuning nor the report uses")
    parser.add_argument("--base", required=True, metavar="BUNDLE", help="the model before tuning")
    parser.add_argument("--vocoder", required=True, metavar="MODEL", help="a bundle or a class")
    parser.add_argument("--out", required=True, metavar="DIR", help="keeps the audio and figures")
    _add_measures(parser)
    _add_selection(parser)
    _add_seeds(parser)


def _add_measures(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--utmos", metavar="BUNDLE", help="measures naturalness")
    parser.add_argument("--ecapa", metavar="BUNDLE", help="measures similarity to the prompt")
    parser.add_argument("--whisper", metavar="ID", help="measures WER: openai/whisper-large-v3")
    parser.add_argument(
        "--measure",
        dest="measures",
        action="append",
        default=[],
        metavar="CLASS",
        help="one of your own; may be repeated",
    )


def _add_generation(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _MODELS
    parser.add_argument("source", help="a dataset, whose genuine clips are used")
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--vocoder", metavar="MODEL", help="also the one that a synthesiser uses")
    _add_selection(parser)
    parser.add_argument("--rate", type=int, default=16_000, help="of all clips; default: 16000")


def _add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clips", type=int, metavar="N", help="at most N, from speakers in turn")
    parser.add_argument("--speakers", metavar="FILE", help="lists the speakers to use")
    parser.add_argument("--speaker-count", type=int, metavar="N", help="the N with the most clips")


def _add_seeds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=argparse.SUPPRESS, help="default: 1234 42 913"
    )


def _level(text: str) -> float | str:
    return text if text == "match" else float(text)


def _named(words: list[str]) -> dict[str, str]:
    named = {}
    for word in words:
        name, _, value = word.partition("=")
        if not value or Path(word).exists():
            name, value = Path(word).resolve().name, word
        if name in named:
            raise EarmarkError(f"two are called {name}; name them, as in NAME={value}")
        named[name] = value
    return named


def _print_once(text: str) -> None:
    from earmark_data.parts import launched

    if launched().rank == 0:
        print(text)


def pairs(**options: Any) -> None:
    """Make a dataset for adaptation: genuine clips, each with its generated counterpart."""
    dataset = trace.pairs(**options, distributed=True)
    _print_once(f"{dataset.path}: {len(dataset) // 2} pairs")


def conditions(other_vocoders: list[str], **options: Any) -> None:
    """Make the conditions R, V, T, FT and TG, each as a dataset."""
    found = trace.conditions(**options, other_vocoders=_named(other_vocoders), distributed=True)
    _print_once(f"{options['out']}: {len(found.genuine)} segments in {', '.join(found.made)}")


def table(corpora: list[str], detectors: list[str], json: bool, **options: Any) -> None:
    """Report each detector's EER in each condition, and the steps between them."""
    from earmark_evaluation.report.blocks import Table
    from earmark_tracing.report import sections

    results = trace.table(_named(corpora), _named(detectors), **options)
    if json:
        print(dumps(results))
        return
    for block in (block for section in sections(results) for block in section.blocks):
        if isinstance(block, Table):
            print_table(block)
        elif isinstance(block, str):
            print(block, end="\n\n")
    print(*results["notices"], sep="\n")


def choose(json: bool, **options: Any) -> None:
    """Find the last checkpoint whose speech is no worse than the base model's."""
    from earmark_tracing import choosing, report

    found = trace.choose(**options)
    if json:
        print(dumps(found))
    else:
        print_table(report.choice(found))
        print(*found["notices"], found["bundle"] or "", sep="\n")
    if found["step"] is None:
        raise EarmarkError(choosing.NONE_QUALIFIES)
