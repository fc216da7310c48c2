"""Judging all of a recording, window by window."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from earmark_audio.decode import UnreadableAudioError
from earmark_audio.windows import cover
from earmark_core.spans import Span
from earmark_core.units import Samples, Waveform, to_samples
from earmark_evaluation.judging import Judgement, Precision, judge
from earmark_models.detector import Detector

_WHOLE_FILE = sys.maxsize


@dataclass(frozen=True)
class Scan:
    windows: list[tuple[Span, Judgement]]
    error: str | None = None


def window_size(detector: Detector) -> Samples:
    """A detector whose `scan_duration` is infinite takes each recording whole."""
    if not detector.window and math.isinf(detector.scan_duration):
        return _WHOLE_FILE
    return detector.window or to_samples(detector.scan_duration, detector.sample_rate)


def scan(
    detector: Detector, recordings: Iterable[Iterable[Waveform]], precision: Precision = "float32"
) -> Iterator[Scan]:
    """One scan for each recording, which comes as blocks at the detector's sample rate.

    Windows of neighbouring recordings share batches, and none is held longer than its batch.
    """
    rate = detector.sample_rate

    def windows() -> Iterator[tuple[tuple[int, Span | str], Waveform | None]]:
        for number, blocks in enumerate(recordings):
            try:
                for start, audio in _cut(blocks, window_size(detector)):
                    yield (number, Span(start / rate, (start + len(audio)) / rate)), audio
            except UnreadableAudioError as error:
                yield (number, error.cause), None
            else:
                yield (number, ""), None  # so that a recording with no window has a scan too

    for _, group in groupby(judge(detector, windows(), precision), key=lambda item: item[0][0]):
        *judged, (error, _) = [(place, judgement) for (_, place), judgement in group]
        found = [(place, judgement) for place, judgement in judged if isinstance(place, Span)]
        yield Scan([], str(error)) if error else Scan(found)


def _cut(blocks: Iterable[Waveform], size: Samples) -> Iterable[tuple[Samples, Waveform]]:
    if size != _WHOLE_FILE:
        return cover(blocks, size)
    held = bytearray()  # grows in place, where joining the blocks would need room for two copies
    for block in blocks:
        held += block.tobytes()
    return [(0, np.frombuffer(held, np.float32))] if held else []
