"""Judging with a probe from what a waveform alone does not give: cached features and units."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from earmark_core.grid import FrameGrid
from earmark_core.labels import Status
from earmark_core.spans import Span, format_spans
from earmark_core.units import Seconds
from earmark_data.batching import pad
from earmark_data.feature_cache import FeatureCache
from earmark_evaluation.inputs import Inputs, Loaded
from earmark_evaluation.judging import (
    FRAME_STEP,
    Judgement,
    Precision,
    inference,
    status_of,
    unbatch,
)
from earmark_models.probe import Probe

_POOL, _BATCH = 32, 8  # clips


def judge_probe(
    probe: Probe,
    inputs: Inputs,
    loaded: Iterator[Loaded],
    features: FeatureCache | None,
    first: int = 0,
    precision: Precision = "float32",
) -> Iterator[tuple[Loaded, Judgement]]:
    """`loaded` starts at the row `first`. Any `features` are those of the inputs' one dataset."""
    units = inputs.units(probe.tier) if probe.tier else None
    numbered = (
        (row, (clip, units[row] if units else None)) for row, clip in enumerate(loaded, first)
    )
    while pool := dict(islice(numbered, _POOL)):
        judgements = {row: Judgement(status_of(probe, pool[row][0].audio)) for row in pool}
        heard = {
            row: clip.audio
            for row, (clip, _) in pool.items()
            if clip.audio is not None and judgements[row].status == Status.OK
        }
        with inference(probe.device, precision):
            encoded = (
                [features[row] for row in heard]
                if features
                else probe.encoder.extract([*heard.values()])
            )
        waiting = sorted(zip(heard, encoded, strict=True), key=lambda pair: len(pair[1]))
        for start in range(0, len(waiting), _BATCH):
            rows, frames = zip(*waiting[start : start + _BATCH], strict=True)
            durations = [pool[row][0].duration or 0.0 for row in rows]
            batch, counts = (tensor.to(probe.device) for tensor in pad(frames))
            with inference(probe.device, precision):
                output = probe.from_features(batch, counts, durations, [pool[r][1] for r in rows])
            judgements.update(zip(rows, unbatch(probe, output, durations), strict=True))
        yield from ((replace(pool[row][0], audio=None), judgements[row]) for row in pool)


def proposals(judgement: Judgement, duration: Seconds, threshold: float) -> str | None:
    """The predicted events with their ends shifted. One that would vanish stays as it is."""
    if judgement.frame_scores is None or judgement.frame_shifts is None:
        return None
    cells = FrameGrid.cells(FRAME_STEP)
    events = np.reshape(cells.spans(judgement.frame_scores >= threshold, duration), (-1, 2))
    ends = np.stack([cells.cell_at(events[:, 0]), cells.counts(events[:, 1]) - 1], axis=1)
    moved = (
        events + judgement.frame_shifts[ends.clip(max=len(judgement.frame_shifts) - 1), [0, 1]]
    ).clip(0, duration)
    moved = np.where(moved[:, :1] < moved[:, 1:], moved, events)
    return format_spans(Span(*pair) for pair in moved.tolist())
