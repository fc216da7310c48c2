"""From a bundle and audio to a score table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from earmark_audio.channels import Channel
from earmark_core.errors import EarmarkError
from earmark_core.files import digest
from earmark_core.progress import progress
from earmark_core.tables import read_parquet
from earmark_data.feature_cache import FeatureCache
from earmark_data.parts import ALONE, Advance, Ranks, WorkPart, in_parts
from earmark_evaluation.evaluating import with_verdicts
from earmark_evaluation.inputs import Inputs, Loaded
from earmark_evaluation.judging import FRAME_STEP, Judgement, Precision, check_precision, judge
from earmark_evaluation.probing import judge_probe, proposals
from earmark_metrics.calibration import Calibration
from earmark_models.bundle import Bundle
from earmark_models.probe import Probe
from earmark_models.provenance import DataSeen

_PARTS = 64
_PART_SECONDS = (240, 4800)  # of audio: enough to fill batches, and little to lose in a kill
_LEAST_CLIP_SECONDS = 1.0  # for the work that any clip takes
_SCHEMA = {
    "score": pl.Float64,
    "status": pl.String,
    "duration": pl.Float64,
    "error": pl.String,
    "digest": pl.String,
}


def score_inputs(
    bundle: Bundle,
    inputs: Inputs,
    channel: Channel | None = None,
    calibration: str | None = None,
    features: FeatureCache | None = None,
    precision: Precision = "float32",
) -> pl.DataFrame:
    """A row for every clip. One that cannot be judged has a status, and no score.

    `features` holds a probe's features of the one dataset in `inputs`, and saves its encoder.
    """
    job = _Job(bundle, inputs, channel, calibration, features, precision)
    with progress("Scoring", len(inputs)) as advance:
        return job.table([job.score(rows, advance) for rows in job.parts])


@contextmanager
def score_in_parts(
    work: Path,
    bundle: Bundle,
    inputs: Inputs,
    channel: Channel | None = None,
    calibration: str | None = None,
    precision: Precision = "float32",
    ranks: Ranks = ALONE,
) -> Iterator[pl.DataFrame]:
    """Yield the table of `score_inputs`. Its parts stay in `work` until the block succeeds."""
    job = _Job(bundle, inputs, channel, calibration, None, precision)

    def make(number: int, path: Path, advance: Advance) -> None:
        job.score(job.parts[number], advance).write_parquet(path)

    with in_parts(work, job.keyed_parts(), make, "Scoring", ranks) as paths:
        yield job.table([read_parquet(path)[0] for path in paths])


class _Job:
    """Batches never span parts, so neither resuming nor more processes can change a score."""

    def __init__(
        self,
        bundle: Bundle,
        inputs: Inputs,
        channel: Channel | None,
        calibration: str | None,
        features: FeatureCache | None,
        precision: Precision,
    ) -> None:
        check_precision(precision)
        self.bundle, self.inputs, self.channel = bundle, inputs, channel
        self.features, self.precision = features, precision
        self.detector = detector = bundle.detector
        self.fitted, self.seen = bundle.calibration(calibration), bundle.data_seen(calibration)
        self.frame_threshold = self.fitted.frame_threshold if self.fitted else None
        if features and (channel or not isinstance(detector, Probe)):
            raise EarmarkError("cached features serve only a probe, and only without a channel")
        seconds = inputs.stamps["seconds"].to_numpy().clip(min=_LEAST_CLIP_SECONDS)
        if detector.window:
            seconds = np.full(len(seconds), detector.window / detector.sample_rate)
        numbers = (seconds.cumsum() - seconds) // np.clip(seconds.sum() / _PARTS, *_PART_SECONDS)
        edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(seconds)]
        self.parts = [range(start, end) for start, end in pairwise(edges)]

    def keyed_parts(self) -> list[WorkPart]:
        settings = digest(
            *(version("earmark"), self.bundle.manifest, self.frame_threshold),
            *(str(self.channel), self.precision, self.detector.device.type),
        )
        tier = self.detector.tier if isinstance(self.detector, Probe) else None

        def key(rows: slice) -> str:
            clips = [self.inputs.table["id"][rows], self.inputs.stamps["stamp"][rows]]
            units = self.inputs.units(tier)[rows] if tier else []
            aligned = [None if own is None else own.tobytes() for own in units]
            return digest(settings, *map(pl.Series.to_list, clips), *aligned)

        return [WorkPart(key(slice(rows.start, rows.stop)), len(rows)) for rows in self.parts]

    def score(self, rows: range, advance: Advance) -> pl.DataFrame:
        detector, inputs = self.detector, self.inputs
        loaded = inputs.load(detector.sample_rate, detector.window, self.channel, rows)
        if isinstance(detector, Probe) and (self.features or detector.tier):
            judged = judge_probe(
                detector, inputs, loaded, self.features, rows.start, self.precision
            )
        else:
            items = ((replace(item, audio=None), item.audio) for item in loaded)
            judged = judge(detector, items, self.precision)
        pairs = []
        for pair in judged:
            pairs.append(pair)
            advance(1)
        return _to_frame(pairs, self.frame_threshold)

    def table(self, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        table = self.inputs.beside(pl.concat(parts, how="diagonal"))
        table = with_decisions(table, self.fitted) if self.fitted else table
        table = with_overlap(table, self.seen).with_columns(precision=pl.lit(self.precision))
        if self.channel:
            table = table.with_columns(channel=pl.lit(str(self.channel)))
        first, last = ["id", "score", "status"], ["error", "source"]
        return table.select(*first, pl.exclude(*first, *last), *last)


def with_decisions(table: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
    scores = table["score"].to_numpy()
    with np.errstate(invalid="ignore"):  # clips with no score
        llrs, probabilities = calibration.platt.llr(scores), calibration.probability(scores)
    table = with_verdicts(table, calibration.threshold).with_columns(
        pl.Series("llr", llrs, nan_to_null=True),
        pl.Series("probability", probabilities, nan_to_null=True),
    )
    if "frame_scores" in table.columns and calibration.frame_threshold is not None:
        table = table.with_columns(frame_threshold=pl.lit(calibration.frame_threshold))
    return table


def with_overlap(table: pl.DataFrame, seen: Sequence[DataSeen]) -> pl.DataFrame:
    """Replace `digest` by `seen`: whether the model has met this clip, or its speaker."""
    clips = [clip for data in seen for clip in data.clips]
    speakers = [speaker for data in seen for speaker in data.speakers]
    overlap = pl.when(pl.col("digest").is_in(clips)).then(pl.lit("clip"))
    if "speaker" in table.columns:
        by_speaker = overlap.when(pl.col("speaker").is_in(speakers)).then(pl.lit("speaker"))
        return table.with_columns(seen=by_speaker).drop("digest")
    return table.with_columns(seen=overlap).drop("digest")


def _to_frame(
    rows: Sequence[tuple[Loaded, Judgement]], frame_threshold: float | None
) -> pl.DataFrame:
    cells = [(j.score, j.status.value, clip.duration, clip.error, clip.digest) for clip, j in rows]
    frame = pl.DataFrame(cells, _SCHEMA, orient="row")
    for name in {name: None for _, judgement in rows for name in judgement.extras}:
        frame = frame.with_columns(pl.Series(name, [j.extras.get(name) for _, j in rows]))
    if any(judgement.frame_scores is not None for _, judgement in rows):
        frames = [None if j.frame_scores is None else pl.Series(j.frame_scores) for _, j in rows]
        frame = frame.with_columns(
            pl.Series("frame_scores", frames, pl.List(pl.Float32)), frame_step=pl.lit(FRAME_STEP)
        )
    if frame_threshold is not None and any(j.frame_shifts is not None for _, j in rows):
        found = [proposals(j, clip.duration or 0.0, frame_threshold) for clip, j in rows]
        frame = frame.with_columns(pl.Series("proposals", found, pl.String))
    return frame
