"""Running a detector over a stream of waveforms, in batches and in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Literal, TypeVar, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earmark_audio.windows import has_signal
from earmark_core.errors import EarmarkError
from earmark_core.grid import FrameGrid
from earmark_core.labels import Status
from earmark_core.units import Seconds, Waveform
from earmark_data.batching import pad
from earmark_data.float32 import whole_float32
from earmark_models.detector import Detector, DetectorOutput

Key = TypeVar("Key")
Precision = Literal["float32", "bfloat16"]

FRAME_STEP = 0.02  # of stored frame scores, whatever the detector's own grid
_BATCH_SECONDS = {"cpu": 60, "cuda": 300}
_BATCHES_PER_POOL = 4  # a pool is sorted by length, to save padding
_POOL_CLIPS = 1024


@dataclass(frozen=True)
class Judgement:
    status: Status
    score: float | None = None
    frame_scores: NDArray[np.float32] | None = None  # for the cells of `FRAME_STEP`
    extras: dict[str, float] = field(default_factory=dict)
    frame_shifts: NDArray[np.float32] | None = None  # [cells, 2]; see `DetectorOutput`


def status_of(detector: Detector, audio: Waveform | None) -> Status:
    """Whether the part of a clip that the detector would see can be judged."""
    if audio is None:
        return Status.UNREADABLE
    if len(audio) < detector.min_duration * detector.sample_rate:
        return Status.TOO_SHORT
    return Status.OK if has_signal(audio[: detector.window]) else Status.SILENT


def check_precision(precision: str) -> None:
    if precision not in get_args(Precision):
        raise EarmarkError(f"the precision is float32 or bfloat16, not {precision!r}")


@contextmanager
def inference(device: torch.device, precision: Precision) -> Iterator[None]:
    """In bfloat16, only products and convolutions are rounded; the weights stay as they are."""
    rounding = (
        nullcontext() if precision == "float32" else torch.autocast(device.type, torch.bfloat16)
    )
    with torch.inference_mode(), whole_float32(), rounding:
        yield


def judge(
    detector: Detector,
    items: Iterable[tuple[Key, Waveform | None]],
    precision: Precision = "float32",
) -> Iterator[tuple[Key, Judgement]]:
    """Judge each waveform, in order. None stands for audio that could not be read."""
    budget = _BATCH_SECONDS.get(detector.device.type, 60) * detector.sample_rate
    pool: list[tuple[Key, Waveform | None]] = []
    held = 0
    for key, audio in items:
        pool.append((key, audio))
        held += 0 if audio is None else len(audio)
        if held >= _BATCHES_PER_POOL * budget or len(pool) >= _POOL_CLIPS:
            yield from _judge_pool(detector, pool, budget, precision)
            pool, held = [], 0
    yield from _judge_pool(detector, pool, budget, precision)


def unbatch(
    detector: Detector, output: DetectorOutput, durations: Sequence[Seconds]
) -> list[Judgement]:
    """A judgement for each clip of a batch, given how much of each the detector saw."""
    if not output.scores.isfinite().all():
        raise EarmarkError(f"{type(detector).__name__} gave a score that is NaN or infinite")
    extras = {name: values.tolist() for name, values in output.extras.items()}
    frames, shifts = (
        _cells(detector, output, v, durations) for v in (output.frame_scores, output.frame_shifts)
    )
    return [
        Judgement(
            Status.OK, score, frames[row], {name: extras[name][row] for name in extras}, shifts[row]
        )
        for row, score in enumerate(output.scores.tolist())
    ]


def _cells(
    detector: Detector, output: DetectorOutput, values: Tensor | None, durations: Sequence[Seconds]
) -> Sequence[NDArray[np.float32] | None]:
    """Each clip's frame values, moved from the detector's grid to the stored one."""
    if detector.frame_grid is None or values is None or output.frame_counts is None:
        return [None] * len(durations)
    cells, rows = FrameGrid.cells(FRAME_STEP), values.float().cpu().numpy()
    return [
        np.apply_along_axis(
            detector.frame_grid.project, 0, row[:count], cells, cells.count(duration)
        )
        for row, count, duration in zip(rows, output.frame_counts.tolist(), durations, strict=True)
    ]


def _judge_pool(
    detector: Detector,
    pool: Sequence[tuple[Key, Waveform | None]],
    budget: int,
    precision: Precision,
) -> Iterator[tuple[Key, Judgement]]:
    judgements = [Judgement(status_of(detector, audio)) for _, audio in pool]
    heard = {
        index: audio[: detector.window]
        for index, (_, audio) in enumerate(pool)
        if audio is not None and judgements[index].status == Status.OK
    }
    waiting = sorted(heard, key=lambda index: -len(heard[index]))
    while waiting:
        size = max(1, budget // (detector.window or len(heard[waiting[0]])))
        batch, waiting = waiting[:size], waiting[size:]
        if len(batch) == 1:  # perhaps a very long clip, which padding would copy
            waveforms = torch.from_numpy(heard[batch[0]])[None]
            lengths = torch.tensor([waveforms.shape[1]])
        else:
            waveforms, lengths = pad([heard[index] for index in batch])
        with inference(detector.device, precision):
            output = detector(waveforms.to(detector.device), lengths.to(detector.device))
        durations = [length / detector.sample_rate for length in lengths.tolist()]
        for index, judgement in zip(batch, unbatch(detector, output, durations), strict=True):
            judgements[index] = judgement
    yield from zip((key for key, _ in pool), judgements, strict=True)
