"""Cutting audio of any length into windows, and telling signal from silence."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from earmark_core.clip import Clip
from earmark_core.labels import Label
from earmark_core.spans import Span
from earmark_core.units import Samples, Waveform, to_samples

_SILENCE = 1e-4  # -80 dB below full scale, which is above 16-bit dither
_BLOCK = 2**20  # samples; `std` would copy all of a long recording


def has_signal(audio: Waveform) -> bool:
    """False for digital silence, dither and a constant offset."""
    mean = audio.mean() if len(audio) else 0
    blocks = (audio[start : start + _BLOCK] - mean for start in range(0, len(audio), _BLOCK))
    return sum(float(np.square(block).sum()) for block in blocks) > _SILENCE**2 * len(audio)


def cover(blocks: Iterable[Waveform], size: Samples) -> Iterator[tuple[Samples, Waveform]]:
    """Yield the start and samples of consecutive windows, holding two windows at most.

    The last window ends with the audio and so overlaps the one before it, which needs no
    padding. Audio shorter than `size` is one short window.
    """
    held = np.empty(0, np.float32)
    held_start = covered = 0
    for block in blocks:
        held = np.concatenate([held, block])
        while held_start + len(held) >= covered + size:
            held, held_start = held[covered - held_start :], covered
            yield covered, held[:size]
            covered += size
    end = held_start + len(held)
    if end > covered:
        yield max(end - size, 0), held[-size:]


def random_crop(clip: Clip, size: Samples, rng: np.random.Generator) -> Clip:
    """A stretch of the clip. That of a partial fake holds some of the fake, so its label holds."""
    if len(clip.audio) <= size:
        return clip
    info, rate = clip.info, clip.sample_rate
    earliest, latest = 0, len(clip.audio) - size
    if info.spans:
        span = info.spans[rng.integers(len(info.spans))]
        first, stop = (to_samples(time, rate) for time in span)
        earliest, latest = np.clip(sorted([first, stop - size]), 0, latest)
    return excerpt(clip, int(rng.integers(earliest, latest + 1)), size)


def excerpt(clip: Clip, start: Samples, size: Samples) -> Clip:
    """Up to `size` samples. A stretch that misses all known spans is genuine."""
    info, rate, audio = clip.info, clip.sample_rate, clip.audio[start : start + size]
    begin, end = start / rate, (start + len(audio)) / rate
    spans = info.spans and tuple(
        Span(max(span.start, begin) - begin, min(span.end, end) - begin)
        for span in info.spans
        if span.start < end and span.end > begin
    )
    edits = tuple(e._replace(time=e.time - begin) for e in info.edits if begin <= e.time <= end)
    label = Label.BONAFIDE if info.spans and not spans else info.label
    return Clip(replace(info, label=label, spans=spans, edits=edits), audio, rate)
