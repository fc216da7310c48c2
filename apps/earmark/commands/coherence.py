"""The commands of the temporal-coherence app."""

import argparse
from json import dumps
from pathlib import Path
from typing import Any

from earmark import coherence
from earmark.commands.common import OPTIONAL, Commands, add_command, print_table, print_verdicts
from earmark_core.errors import EarmarkError

_FAKE_SHARE: dict[str, Any] = {
    "type": float,
    "required": True,
    "metavar": "SHARE",
    "help": "the share of the batch that you expect to be fake; that many are flagged",
}


def add_commands(commands: Commands) -> None:
    about = "Judge speech and music by how alike their windows are."
    group = commands.add_parser("coherence", help=about, description=about)
    commands = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    parser = _with_embedder(add_command(commands, "fit", fit, "--json", "--device"))
    parser.add_argument(
        "--expert",
        action="append",
        nargs="+",
        required=True,
        metavar=("NAME", "DATASET"),
        help="an expert and the datasets that it learns from; may be repeated",
    )
    parser.add_argument(
        "--target",
        required=True,
        metavar="DATASET",
        help="a fifth of it tunes the weights and threshold, and the rest is reported",
    )
    parser.add_argument("--out", required=True, metavar="BUNDLE")
    parser.add_argument("--features", choices=("paper", "length-free"), default="paper")
    parser.add_argument("--selection", choices=("top", "greedy", "all"), default="top")
    parser.add_argument(
        "--objective", choices=("balanced", "f1"), default="balanced", help="the paper's is f1"
    )
    parser.add_argument("--seed", type=int, default=0)

    shared: tuple[str, ...] = ("inputs", "--overwrite", "--device")
    parser = _with_embedder(add_command(commands, "features", features, *shared))
    parser.add_argument("--out", required=True, metavar="TABLE", help=".parquet or .csv")

    shared = ("--calibration", "--json", "--report", "--skip-bad", "--overwrite", "--device")
    parser = add_command(commands, "explain", explain, "bundle", *shared)
    parser.add_argument("files", nargs="+", metavar="FILE", help="or a folder of them")

    parser = add_command(commands, "percentile", percentile, "--overwrite")
    parser.add_argument("scores", metavar="TABLE", help="from a coherence bundle")
    parser.add_argument("--fake-share", **_FAKE_SHARE)
    parser.add_argument("--out", required=True, metavar="TABLE")

    parser = _with_embedder(add_command(commands, "reference", reference, "inputs", "--device"))
    parser.add_argument("--fake-share", **_FAKE_SHARE)
    parser.add_argument("--out", required=True, metavar="BUNDLE")

    add_command(commands, "drift", drift, "bundle", "inputs", "--json", "--device")

    parser = add_command(commands, "adapt", adapt, "bundle", "--device")
    parser.add_argument("dataset", help="a few dozen labelled clips from the new domain")
    parser.add_argument("--out", required=True, metavar="BUNDLE")


def _with_embedder(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument(
        "--embedder",
        **OPTIONAL,
        help="msclap (the default), an embedder's bundle, a LAION CLAP model, or a speech "
        "encoder and its layer, as openai/whisper-tiny:2",
    )
    parser.add_argument("--window", type=float, metavar="SECONDS", **OPTIONAL, help="default: 2")
    parser.add_argument("--hop", type=float, metavar="SECONDS", **OPTIONAL, help="default: 1")
    return parser


def add_import_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("coherence, where CHECKPOINT is one pickle or their folder")
    group.add_argument(
        "--embedder", metavar="BUNDLE", **OPTIONAL, help="from `import msclap`; default: fetch it"
    )
    group.add_argument(
        "--ensemble", type=Path, metavar="YAML", **OPTIONAL, help="default: the paper's weights"
    )


def fit(expert: list[list[str]], json: bool, **options: Any) -> None:
    """Train experts, and tune their ensemble."""
    experts = {name: datasets for name, *datasets in expert}
    if len(experts) < len(expert) or not all(experts.values()):
        raise EarmarkError("give each --expert a name of its own, and then its datasets")

    from earmark_coherence.results import SHORTCUT_NOTE

    found = coherence.fit(experts, **options)
    if json:
        print(dumps({"bundle": str(found.bundle.path), **found.figures}))
        return
    for table in found.tables:
        print_table(table)
    print(SHORTCUT_NOTE, found.bundle.path, sep="\n")


def features(**options: Any) -> None:
    """Write each clip's statistics, duration and bandwidth."""
    table = coherence.features(**options)
    print(f"{options['out']}: {table['mean'].count()} of {len(table)} clips measured")


def explain(json: bool, skip_bad: bool, **options: Any) -> None:
    """Show each verdict's similarity matrix and TreeSHAP contributions."""
    print_verdicts(coherence.explain_each(**options), json, skip_bad)


def percentile(**options: Any) -> None:
    """Call the least coherent clips of a scored batch fake, as the paper does for music."""
    table = coherence.percentile(**options)
    flagged, scored = (table["verdict"] == "spoof").sum(), table["score"].count()
    print(f"{options['out']}: {flagged} flagged; {scored} of {len(table)} clips scored")


def reference(**options: Any) -> None:
    """Store a batch's percentile as a bundle, so that one file can be judged alone."""
    print(coherence.reference(**options).path)


def drift(json: bool, **options: Any) -> None:
    """Warn if unlabelled audio is unlike what the experts learnt from."""
    from earmark_evaluation.report.blocks import Table, number

    found = coherence.drift(**options)
    if json:
        print(dumps(found.to_dict()))
        return
    drifted, inputs, coverage = found.drifted, len(found.features), found.batch.coverage()
    print(f"{len(drifted)} of the experts' {inputs} inputs have drifted ({coverage}).")
    if drifted:
        rows = [(d.expert, d.feature, f"{d.shift:+.2f}", number(d.gap)) for d in drifted]
        print_table(Table("", ("Expert", "Feature", "Shift (IQRs)", "KS distance"), rows, 2))
        print("Label a few dozen of these clips, and run `earmark coherence adapt`.")
    else:
        print("Labels can invert without any drift, and only labelled clips show that.")


def adapt(**options: Any) -> None:
    """Turn round the experts that labelled clips show to be inverted, and tune again."""
    from earmark_evaluation.report.blocks import Table

    found = coherence.adapt(**options)
    rows = [
        (
            own.expert,
            "unknown" if own.features is None else ", ".join(own.features),
            f"{own.auc:.2f}",
            "yes" if own.inverted else "no",
        )
        for own in found.experts
    ]
    header = ("Expert", "Inverted features", "AUC before", "Flipped")
    print_table(Table(found.batch.coverage(), header, rows, 2))
    if not any(own.inverted for own in found.experts):
        print("No expert is inverted, so the new bundle is a copy. `calibrate` sets a threshold.")
    print(found.bundle.path)
