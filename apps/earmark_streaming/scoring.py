"""Scoring the growing prefixes of clips, once, into a table."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import polars as pl
import torch

from earmark_audio.channels import Channel
from earmark_core.errors import EarmarkError
from earmark_core.labels import Status
from earmark_core.progress import progress
from earmark_core.units import Samples, Waveform
from earmark_evaluation.inputs import Inputs, Loaded
from earmark_evaluation.judging import inference, status_of
from earmark_models.detector import Detector
from earmark_streaming.onset import from_onset
from earmark_streaming.schedule import Schedule

_CLIPS_PER_CORE = 8
_SCHEMA = {
    "prefix_samples": pl.Int64,
    "score": pl.Float64,
    "status": pl.String,
    "scheduled_samples": pl.Int64,  # the step that the prefix counts as, if the clip ends early
    "onset_samples": pl.Int64,
    "error": pl.String,
}


class Call(NamedTuple):
    """The audio from the moment that the clock starts, if it ever does."""

    audio: Waveform | None
    onset: Samples | None = None
    error: str | None = None


def score_prefixes(
    detector: Detector, clips: Sequence[Waveform], ends: Sequence[Sequence[Samples]]
) -> list[list[tuple[float | None, Status]]]:
    """For each clip, the score and status of each of its prefixes."""
    statuses = [
        [status_of(detector, c[:end]) for end in own] for c, own in zip(clips, ends, strict=True)
    ]
    wanted = {
        number: [
            end for end, status in zip(own, statuses[number], strict=True) if status == Status.OK
        ]
        for number, own in enumerate(ends)
        if Status.OK in statuses[number]
    }
    with inference(detector.device, "float32"):
        found = detector.score_prefixes(
            [torch.from_numpy(clips[number]).to(detector.device) for number in wanted],
            [torch.tensor(own, device=detector.device) for own in wanted.values()],
        )
    if not all(scores.isfinite().all() for scores in found):
        raise EarmarkError(f"{type(detector).__name__} gave a score that is NaN or infinite")
    scores = (score for clip in found for score in clip.tolist())
    return [[(next(scores) if s == Status.OK else None, s) for s in own] for own in statuses]


def prefix_table(
    detector: Detector,
    inputs: Inputs,
    schedule: Schedule,
    channel: Channel | None = None,
    onset: bool = False,
) -> pl.DataFrame:
    """A row for each prefix. With `onset`, prefixes begin where speech does."""
    loaded = inputs.load(detector.sample_rate, None if onset else schedule.ends[-1], channel)
    started = (start_call(clip, schedule, onset) for clip in loaded)
    parts = []
    with progress(f"Prefixes, {channel or 'clean'}", len(inputs)) as advance:
        for clips in inputs.table.iter_slices(_CLIPS_PER_CORE * torch.get_num_threads()):
            calls = list(islice(started, len(clips)))
            parts.append(prefix_rows(detector, clips, calls, schedule, str(channel or "clean")))
            advance(len(clips))
    return pl.concat(parts)


def prefix_rows(
    detector: Detector, clips: pl.DataFrame, calls: Sequence[Call], schedule: Schedule, channel: str
) -> pl.DataFrame:
    """The part of a prefix table for a few calls, which the rows of `clips` describe."""
    ends = [[] if call.audio is None else schedule.for_clip(len(call.audio)) for call in calls]
    scored = score_prefixes(detector, [call.audio for call in calls], ends)  # type: ignore[misc]
    rows: list[tuple[Any, ...]] = []
    for call, own, results in zip(calls, ends, scored, strict=True):
        steps = zip(own, results, schedule.ends, strict=False)
        rows += [(end, *result, step, call.onset, None) for end, result, step in steps]
        if not own:
            status = Status.UNREADABLE if call.error else Status.SILENT
            rows.append((0, None, status, schedule.ends[0], None, call.error))
    known = [name for name in ("id", "label", "speaker", "attack") if name in clips.columns]
    repeated = [row for row, own in enumerate(ends) for _ in range(max(len(own), 1))]
    table = clips.select(known)[repeated].hstack(pl.DataFrame(rows, _SCHEMA, orient="row"))
    return table.select(
        *("id", *_SCHEMA, *known[1:]),
        sample_rate=pl.lit(detector.sample_rate),
        channel=pl.lit(channel),
    )


def start_call(clip: Loaded, schedule: Schedule, onset: bool) -> Call:
    if clip.audio is None or not onset:
        return Call(clip.audio, None, clip.error)
    found = from_onset(clip.audio, schedule.sample_rate)
    return Call(found[1][: schedule.ends[-1]].copy(), found[0]) if found else Call(None)
