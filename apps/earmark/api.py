"""The commands as functions. Each imports what it needs when called, so start-up stays quick."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from earmark_core.errors import EarmarkError
from earmark_core.files import check_new_file
from earmark_core.options import as_arguments
from earmark_core.urls import Url, local_path

if TYPE_CHECKING:
    import polars as pl

    from earmark_data.dataset import Dataset
    from earmark_evaluation.aligning import AlignmentCounts
    from earmark_evaluation.detecting import Detection
    from earmark_evaluation.exchange.exporting import SpanFormat
    from earmark_evaluation.inputs import Sources
    from earmark_evaluation.judging import Precision
    from earmark_metrics.calibration import Calibration
    from earmark_metrics.official import OfficialFormat
    from earmark_metrics.score_table import Polarity
    from earmark_metrics.summary import Summary
    from earmark_models.bundle import Bundle

log = logging.getLogger(__name__)

PathLike = Path | str


def prepare(
    format: str,
    source: PathLike,
    out: PathLike,
    spoof_is: int | None = None,
    skip_bad: bool = False,
    workers: int | None = None,
) -> dict[str, Dataset]:
    """Pack a corpus, and return its datasets by split; a corpus with no splits has only ""."""
    from earmark_data.corpora import reader_class
    from earmark_data.prepare import write_datasets

    entries = list(reader_class(format)(spoof_is).entries(local_path(source)))
    return write_datasets(entries, Path(out), skip_bad, workers)


def splice(
    kind: Literal["cases", "corpus", "mosaics"],
    dataset: PathLike | Dataset,
    out: PathLike,
    count: int | None = None,
    fades: Sequence[float] | None = None,
    seed: int = 0,
    any_speaker: bool = False,
) -> Dataset:
    """Make a seeded dataset of spliced clips."""
    from earmark_data.splicing import EVALUATION_FADES, splice_dataset

    fades = EVALUATION_FADES if fades is None else fades
    return splice_dataset(kind, open_dataset(dataset), Path(out), count, fades, seed, any_speaker)


def align(datasets: Sources, aligner: str = "auto", **options: Any) -> dict[str, AlignmentCounts]:
    """Align datasets, or folders of splits, and return the counts by each dataset's path.

    `options` are those of `earmark_evaluation.aligning.align_dataset`.
    """
    from earmark_data.dataset import open_splits
    from earmark_evaluation.aligning import align_dataset
    from earmark_evaluation.inputs import as_list

    opened = [split for given in as_list(datasets) for split in open_splits(given)]
    return {str(dataset.path): align_dataset(dataset, aligner, **options) for dataset in opened}


def channel(spec: str, source: PathLike, out: PathLike, overwrite: bool = False) -> None:
    """Send a file through codecs and packet loss, to a WAV or FLAC file."""
    from earmark_audio.channels.files import send_file

    send_file(spec, local_path(source), local_path(out), overwrite)


def import_checkpoint(
    architecture: str, checkpoint: PathLike, out: PathLike, **files: PathLike
) -> Bundle:
    """Turn released weights into a bundle.

    `files` are further parts: F5-TTS's `vocabulary`, or for coherence `embedder` and `ensemble`.
    """
    parts: dict[str, Any] = {name: Path(file) for name, file in files.items()}
    if architecture.casefold() == "coherence":
        if unused := sorted(parts.keys() - {"embedder", "ensemble"}):
            raise EarmarkError(f"coherence takes no --{unused[0]}")

        from earmark_coherence.released import import_released

        if "embedder" in files:  # which may be a name, and not a path
            parts["embedder"] = str(files["embedder"])
        return import_released(Path(checkpoint), Path(out), **parts)

    from earmark_models import importers

    return importers.import_checkpoint(architecture, Path(checkpoint), Path(out), **parts)


def fit(
    config: PathLike,
    train: PathLike | Dataset,
    dev: PathLike | Dataset,
    out: PathLike,
    options: Mapping[str, Any] | None = None,
) -> Bundle | None:
    """Train and calibrate. `options` are such as {"model.encoder.layer": 2}.

    Under several processes, only rank 0 gets the bundle.
    """
    from earmark_evaluation.fitting import fit_bundle

    given = {"config": config, **(options or {}), "data.train": train, "data.dev": dev, "out": out}
    return fit_bundle(as_arguments(given))


def calibrate(
    bundle: PathLike | Bundle,
    dataset: PathLike | Dataset,
    name: str | None = None,
    prior: float = 0.5,
    max_false_alarms: float | None = None,
    channel: str | None = None,
    device: str | None = None,
) -> tuple[str, Calibration]:
    """Store thresholds and a calibrator in the bundle, and return them with their name."""
    from earmark_audio.channels import Channel
    from earmark_evaluation.calibrating import calibrate_bundle

    through = Channel(channel) if channel else None
    return calibrate_bundle(
        open_bundle(bundle, device), open_dataset(dataset), name, prior, max_false_alarms, through
    )


def fuse(
    bundles: Sequence[PathLike | Bundle],
    dataset: PathLike | Dataset,
    out: PathLike,
    name: str | None = None,
    prior: float = 0.5,
    max_false_alarms: float | None = None,
    channel: str | None = None,
    device: str | None = None,
) -> Bundle:
    """Write one calibrated bundle that weighs the scores of several."""
    from earmark_audio.channels import Channel
    from earmark_evaluation.fusing import fuse_bundles

    members = [open_bundle(bundle, device) for bundle in bundles]
    through = Channel(channel) if channel else None
    return fuse_bundles(
        members, open_dataset(dataset), Path(out), name, prior, max_false_alarms, through
    )


def score(
    bundle: PathLike | Bundle,
    inputs: Sources,
    out: PathLike | None = None,
    format: OfficialFormat | None = None,
    channel: str | None = None,
    calibration: str | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    precision: Precision = "float32",
    distributed: bool = False,
) -> pl.DataFrame:
    """Score datasets, files and folders by the detector's own protocol.

    With `out`, a stopped run resumes. With `distributed` too, the processes of torchrun or srun
    share the work: all must make this call, all get the table, and rank 0 writes it.
    Unreadable files raise `BadFilesError` after `out` is written, unless `skip_bad` is set.
    """
    from earmark_evaluation.outputs import ScoreFiles, report_bad_files

    files = ScoreFiles(_path(out), format, overwrite)
    if distributed and out is None:
        raise EarmarkError("processes share their work beside `out`, so name that file")

    from earmark_audio.channels import Channel
    from earmark_evaluation.inputs import Inputs

    through, clips = Channel(channel) if channel else None, Inputs(inputs)
    files.check(clips.table)

    from earmark_data.parts import join_ranks
    from earmark_evaluation.scoring import score_in_parts, score_inputs

    with join_ranks(distributed) as ranks:
        job = (open_bundle(bundle, ranks.device(device)), clips, through, calibration)
        if files.work is None:
            table = score_inputs(*job, precision=precision)
        else:
            with score_in_parts(files.work, *job, precision, ranks) as table:
                if ranks.rank == 0:
                    files.write(table)
    if ranks.rank == 0:
        report_bad_files(table, clips, skip_bad, files.paths)
    return table


def evaluate(
    scores: PathLike | pl.DataFrame,
    keys: PathLike | None = None,
    higher_is: Polarity | None = None,
    spoof_is: int | None = None,
    asv_scores: PathLike | None = None,
    asv_keys: PathLike | None = None,
    subset: str | None = None,
    by: Sequence[str] | None = None,
    resolution: float | None = None,
    threshold: float | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    notices: Sequence[str] = (),
    frame_threshold: float | None = None,
) -> Summary:
    """Every figure that the scores support. `notices` head the HTML `report`."""
    from earmark_evaluation.evaluating import evaluate_scores

    if report:
        check_new_file(Path(report), overwrite)
    source = local_path(scores) if isinstance(scores, PathLike) else scores
    summary, table = evaluate_scores(
        source,
        keys=_path(keys),
        higher_is=higher_is,
        spoof_is=spoof_is,
        asv_scores=_path(asv_scores),
        asv_keys=_path(asv_keys),
        subset=subset,
        by=[by] if isinstance(by, str) else by,
        resolution=resolution,
        threshold=threshold,
        frame_threshold=frame_threshold,
    )
    if report:
        from earmark_evaluation.report.evaluation import write_evaluation

        name = f": {source.name}" if isinstance(source, Path) else ""
        write_evaluation(Path(report), f"Earmark evaluation{name}", table, summary, notices)
    return summary


def detect(
    bundle: PathLike | Bundle,
    files: PathLike | Sequence[PathLike],
    calibration: str | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: Precision = "float32",
) -> list[Detection]:
    """Judge all of each file. One that cannot be judged has a `status` and no verdict."""
    return list(detect_each(bundle, files, calibration, report, overwrite, device, precision))


def detect_each(
    bundle: PathLike | Bundle,
    files: PathLike | Sequence[PathLike],
    calibration: str | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: Precision = "float32",
) -> Iterator[Detection]:
    """As `detect`, yielding each result when it is ready."""
    from earmark_evaluation.detecting import detect_files

    opened, paths, notices = open_for_verdicts(bundle, files, report, overwrite, device)
    found = []
    for detection in detect_files(opened, paths, calibration, precision):
        if report:
            found.append(detection)
        yield detection
    if report:
        from earmark_evaluation.report.detections import write_detections

        write_detections(Path(report), found, notices)


def import_frames(
    frames: PathLike,
    data: PathLike | Dataset,
    higher_is: Polarity,
    out: PathLike | None = None,
    **options: Any,
) -> pl.DataFrame:
    """A score table from another system's frame scores for the clips of `data`.

    `options` are those of `earmark_evaluation.exchange.import_frames`.
    """
    from earmark_evaluation import exchange

    return exchange.import_frames(frames, data, higher_is, out, **options)


def export(
    scores: PathLike | pl.DataFrame,
    format: SpanFormat,
    out: PathLike,
    frame_threshold: float | None = None,
    proposals: bool = False,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Write the predicted spoof spans, and return them as `id`, `start` and `end`."""
    from earmark_evaluation.exchange import export_spans

    return export_spans(scores, format, out, frame_threshold, proposals, overwrite)


def audit(
    bundles: PathLike | Bundle | Sequence[PathLike | Bundle],
    data: PathLike | Dataset,
    out: PathLike,
    config: PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run or resume an audit, and return what its `results.json` holds.

    The first bundle is the one that the others are compared with. `settings` are the fields of
    `earmark_audit.settings.Settings`, and replace the keys of `config`.
    """
    dataset = open_dataset(data)

    from earmark_audit.run import run_audit
    from earmark_audit.settings import read_settings
    from earmark_models.bundle import Bundle

    chosen = read_settings(Path(config) if config else None, settings)
    given = [bundles] if isinstance(bundles, PathLike | Bundle) else bundles
    opened = [open_bundle(bundle, device) for bundle in given]
    return run_audit(opened, dataset, Path(out), chosen, overwrite)


def study(
    config: PathLike, out: PathLike, options: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Run or resume a study, and return what its `results.json` holds."""
    from earmark_studies.runner import run_study

    return run_study([str(config), *as_arguments({**(options or {}), "out": out})])[1]


def open_bundle(bundle: PathLike | Bundle, device: str | None = None) -> Bundle:
    from earmark_models.bundle import Bundle

    if isinstance(bundle, Bundle):
        return bundle if device is None else Bundle(bundle.path, device)
    return Bundle(bundle, device)


def open_for_verdicts(
    bundle: PathLike | Bundle,
    files: PathLike | Sequence[PathLike],
    report: PathLike | None,
    overwrite: bool,
    device: str | None,
) -> tuple[Bundle, list[Path], list[str]]:
    """The bundle, the files to judge, and its caveats, which are logged. Paths fail first."""
    from earmark_evaluation.detecting import caveats
    from earmark_evaluation.inputs import as_list, media_files

    if report:
        check_new_file(Path(report), overwrite)
    paths = media_files([local_path(file) for file in as_list(files)])
    opened = open_bundle(bundle, device)
    notices = caveats(opened)
    for notice in notices:
        log.warning("%s", notice)
    return opened, paths, notices


def open_dataset(dataset: PathLike | Url | Dataset) -> Dataset:
    import earmark_data.dataset

    return earmark_data.dataset.open_dataset(dataset)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else local_path(path)
