"""The commands of the temporal-coherence app."""

import argparse
import logging
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any

from earmark import api
from earmark.commands.common import Commands, add_command, print_table
from earmark_core.errors import BadFilesError, EarmarkError
from earmark_core.files import check_new_file

log = logging.getLogger(__name__)

_OPTIONAL: dict[str, Any] = {"default": argparse.SUPPRESS}  # the function's default applies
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
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE")
    parser.add_argument("--features", choices=("paper", "length-free"), default="paper")
    parser.add_argument("--selection", choices=("top", "greedy", "all"), default="top")
    parser.add_argument(
        "--objective", choices=("balanced", "f1"), default="balanced", help="the paper's is f1"
    )
    parser.add_argument("--seed", type=int, default=0)

    shared: tuple[str, ...] = ("inputs", "--overwrite", "--device")
    parser = _with_embedder(add_command(commands, "features", features, *shared))
    parser.add_argument("--out", type=Path, required=True, metavar="TABLE", help=".parquet or .csv")

    shared = ("--calibration", "--json", "--report", "--skip-bad", "--overwrite", "--device")
    parser = add_command(commands, "explain", explain, "bundle", *shared)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="or a folder of them")

    parser = add_command(commands, "percentile", percentile, "--overwrite")
    parser.add_argument("scores", type=Path, metavar="TABLE", help="from a coherence bundle")
    parser.add_argument("--fake-share", **_FAKE_SHARE)
    parser.add_argument("--out", type=Path, required=True, metavar="TABLE")

    parser = _with_embedder(add_command(commands, "reference", reference, "inputs", "--device"))
    parser.add_argument("--fake-share", **_FAKE_SHARE)
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE")

    add_command(commands, "drift", drift, "bundle", "inputs", "--json", "--device")

    parser = add_command(commands, "adapt", adapt, "bundle", "--device")
    parser.add_argument("dataset", help="a few dozen labelled clips from the new domain")
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE")


def _with_embedder(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument(
        "--embedder",
        **_OPTIONAL,
        help="msclap (the default), an embedder's bundle, a LAION CLAP model, or a speech "
        "encoder and its layer, as openai/whisper-tiny:2",
    )
    parser.add_argument("--window", type=float, metavar="SECONDS", **_OPTIONAL, help="default: 2")
    parser.add_argument("--hop", type=float, metavar="SECONDS", **_OPTIONAL, help="default: 1")
    return parser


def add_import_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("coherence, where CHECKPOINT is one pickle or their folder")
    group.add_argument(
        "--embedder", metavar="BUNDLE", **_OPTIONAL, help="from `import msclap`; default: fetch it"
    )
    group.add_argument(
        "--ensemble", type=Path, metavar="YAML", **_OPTIONAL, help="default: the paper's weights"
    )


def import_released(checkpoint: str, out: str, **options: Any) -> None:
    from earmark_coherence import released

    print(released.import_released(Path(checkpoint), Path(out), **options).path)


def fit(
    expert: list[list[str]], features: Any, selection: Any, seed: int, json: bool, **options: Any
) -> None:
    """Train experts, and tune their ensemble."""
    experts = {name: datasets for name, *datasets in expert}
    if len(experts) < len(expert) or not all(experts.values()):
        raise EarmarkError("give each --expert a name of its own, and then its datasets")

    from earmark_coherence import jobs
    from earmark_coherence.results import SHORTCUT_NOTE
    from earmark_coherence.study import ensemble
    from earmark_coherence.training import ExpertSettings

    settings = ExpertSettings(features=features, selection=selection, seed=seed)
    bundle, found = jobs.fit(experts, settings=settings, **options)
    own, first = ensemble.in_distribution(found)
    results, second = ensemble.searched(found, [found.rest])
    if json:
        print(dumps({"bundle": str(bundle.path), "experts": own, **results}))
        return
    for table in (ensemble.makeup(found), first, second):
        print_table(table)
    print(SHORTCUT_NOTE, bundle.path, sep="\n")


def features(out: Path, overwrite: bool, **options: Any) -> None:
    """Write each clip's statistics, duration and bandwidth."""
    from earmark_coherence import jobs
    from earmark_metrics.score_table import check_table_suffix, write_scores

    check_table_suffix(out)
    check_new_file(out, overwrite)
    table = jobs.feature_table(**options)
    write_scores(table, out)
    print(f"{out}: {table['mean'].count()} of {len(table)} clips measured")


def explain(
    bundle: str,
    files: list[Path],
    calibration: str | None,
    json: bool,
    report: str | None,
    skip_bad: bool,
    overwrite: bool,
    device: str | None,
) -> None:
    """Show each verdict's similarity matrix and TreeSHAP contributions."""
    from earmark_coherence.explaining import explain_files, explanation_section
    from earmark_evaluation.detecting import caveats
    from earmark_evaluation.inputs import media_files
    from earmark_evaluation.report.page import write_page

    if report:
        check_new_file(Path(report), overwrite)
    opened, sections, problems = api.open_bundle(bundle, device), [], []
    for notice in caveats(opened):
        log.warning("%s", notice)
    for found in explain_files(opened, media_files(files), calibration):
        print(dumps(asdict(found)) if json else f"{found.file}: {found.describe()}", flush=True)
        sections += [explanation_section(found)] if report else []
        problems += [f"{found.file}: {found.error}"] if found.error else []
    if report:
        write_page(Path(report), "Temporal coherence: explanations", sections, caveats(opened))
    if problems and not skip_bad:
        raise BadFilesError(problems, "Pass --skip-bad to accept this.")


def percentile(scores: Path, fake_share: float, out: Path, overwrite: bool) -> None:
    """Call the least coherent clips of a scored batch fake, as the paper does for music."""
    from earmark_coherence.percentile import apply_to_table
    from earmark_metrics.score_table import read_scores, write_scores

    check_new_file(out, overwrite)
    table = apply_to_table(read_scores(scores), fake_share, scores)
    write_scores(table, out)
    flagged, scored = (table["verdict"] == "spoof").sum(), table["score"].count()
    print(f"{out}: {flagged} flagged; {scored} of {len(table)} clips scored")


def reference(**options: Any) -> None:
    """Store a batch's percentile as a bundle, so that one file can be judged alone."""
    from earmark_coherence import jobs

    bundle, batch = jobs.reference(**options)
    log.info("%s", batch.coverage())
    print(bundle.path)


def drift(bundle: str, inputs: list[str], json: bool, device: str | None) -> None:
    """Warn if unlabelled audio is unlike what the experts learnt from."""
    from earmark_coherence import jobs
    from earmark_evaluation.report.blocks import Table, number

    found, batch = jobs.drift(api.open_bundle(bundle, device), inputs)
    drifted = [own for own in found if own.drifted]
    if json:
        counts = {"clips": len(batch.table), "scored": len(batch.features)}
        print(dumps({"drifted": bool(drifted), **counts, "features": [*map(asdict, found)]}))
        return
    print(f"{len(drifted)} of the experts' {len(found)} inputs have drifted ({batch.coverage()}).")
    if drifted:
        rows = [(d.expert, d.feature, f"{d.shift:+.2f}", number(d.gap)) for d in drifted]
        print_table(Table("", ("Expert", "Feature", "Shift (IQRs)", "KS distance"), rows, 2))
        print("Label a few dozen of these clips, and run `earmark coherence adapt`.")
    else:
        print("Labels can invert without any drift, and only labelled clips show that.")


def adapt(bundle: str, dataset: str, out: Path, device: str | None) -> None:
    """Turn round the experts that labelled clips show to be inverted, and tune again."""
    from earmark_coherence import jobs
    from earmark_data.dataset import Dataset
    from earmark_evaluation.report.blocks import Table

    adapted, found, labelled = jobs.adapt(api.open_bundle(bundle, device), Dataset(dataset), out)
    rows = [
        (
            own.expert,
            "unknown" if own.features is None else ", ".join(own.features),
            f"{own.auc:.2f}",
            "yes" if own.inverted else "no",
        )
        for own in found
    ]
    header = ("Expert", "Inverted features", "AUC before", "Flipped")
    print_table(Table(labelled.coverage(), header, rows, 2))
    if not any(own.inverted for own in found):
        print("No expert is inverted, so the new bundle is a copy. `calibrate` sets a threshold.")
    print(adapted.path)
