"""Edits that leave speech what it is: silence, level, noise, rooms, bandwidth and dynamics.

None changes its input, and all randomness comes from `rng`. Only the two for silence change
the length or the timing.
"""

import numpy as np
from numpy.typing import NDArray

from earmark_audio.decode import resample
from earmark_core.errors import EarmarkError
from earmark_core.units import Samples, Seconds, Waveform, to_samples

_FRAME = 0.01  # seconds
_FLOOR = 1e-12  # of power
_LOWEST = 50  # Hz, below which coloured noise grows no further
_RELEASE = 0.05  # seconds over which a compressor's gain is smoothed


def frame_levels(audio: Waveform, sample_rate: int) -> NDArray[np.float64]:
    """The power of each 10 ms, in dB against full scale. The last frame may be shorter."""
    if not len(audio):
        return np.empty(0)
    starts = np.arange(0, len(audio), to_samples(_FRAME, sample_rate))
    energy = np.add.reduceat(np.square(audio - audio.mean(dtype=np.float64)), starts)
    return 10 * np.log10(energy / np.diff(starts, append=len(audio)) + _FLOOR)


def speech_bounds(audio: Waveform, sample_rate: int, below: float = 30) -> tuple[Samples, Samples]:
    """The stretch from the first to the last 10 ms that is within `below` dB of the loudest."""
    levels, size = frame_levels(audio, sample_rate), to_samples(_FRAME, sample_rate)
    if not len(levels):
        return 0, 0
    loud = np.flatnonzero(levels >= levels.max() - below)
    return int(loud[0]) * size, min(int(loud[-1] + 1) * size, len(audio))


def trim_silence(audio: Waveform, sample_rate: int, below: float = 30) -> Waveform:
    """Cut both ends down to `speech_bounds`. Pauses stay."""
    return audio[slice(*speech_bounds(audio, sample_rate, below))]


def add_silence(
    audio: Waveform,
    sample_rate: int,
    before: Seconds,
    after: Seconds,
    rng: np.random.Generator,
    level: float | None = None,
) -> Waveform:
    """Pad with white noise at `level` dB against full scale, or with zeros."""
    sizes = [to_samples(time, sample_rate) for time in (before, after)]
    scale = 0.0 if level is None else 10 ** (level / 20)
    start, end = (scale * rng.standard_normal(size) for size in sizes)
    return np.concatenate([start, audio, end], dtype=np.float32)


def gain(audio: Waveform, decibels: float) -> Waveform:
    """A gain goes only as far as it can without clipping."""
    peak = float(np.abs(audio).max(initial=_FLOOR))
    return audio * np.float32(min(10 ** (decibels / 20), max(1 / peak, 1)))


def add_noise(
    audio: Waveform, sample_rate: int, snr: float, rng: np.random.Generator, colour: float = 1
) -> Waveform:
    """Noise `snr` dB below the clip. Its power falls as 1 / f^colour: 0 is white, and 1 pink."""
    from scipy.fft import next_fast_len

    if not len(audio):
        return audio
    size = next_fast_len(len(audio), real=True)
    slope = np.fft.rfftfreq(size, 1 / sample_rate).clip(_LOWEST) ** (-colour / 2)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(size)) * slope, size)[: len(audio)]
    return _within_full_scale(audio + _as_loud_as(audio, noise) * 10 ** (-snr / 20))


def room_response(
    sample_rate: int, rt60: Seconds, rng: np.random.Generator, direct: float = 3
) -> NDArray[np.float64]:
    """An impulse, `direct` dB above a tail of noise that falls by 60 dB in `rt60`."""
    size = to_samples(rt60, sample_rate)
    if size < 1:
        raise EarmarkError(f"a reverberation time must be positive, not {rt60}")
    tail = rng.standard_normal(size) * 10 ** (-3 * np.arange(size) / size)
    return np.append(1.0, tail / np.linalg.norm(tail) * 10 ** (-direct / 20))


def reverberate(
    audio: Waveform, sample_rate: int, rt60: Seconds, rng: np.random.Generator, direct: float = 3
) -> Waveform:
    """Play the clip in a synthetic room, at its own level."""
    from scipy.signal import oaconvolve

    if not len(audio):
        return audio
    heard = oaconvolve(audio, room_response(sample_rate, rt60, rng, direct))[: len(audio)]
    return _within_full_scale(_as_loud_as(audio, heard))


def resample_round_trip(audio: Waveform, sample_rate: int, via: int) -> Waveform:
    """To the rate `via` and back."""
    back = resample(resample(audio, sample_rate, via), via, sample_rate)[: len(audio)]
    return np.pad(back, (0, len(audio) - len(back)))


def compress(audio: Waveform, sample_rate: int, ratio: float = 4, below: float = 20) -> Waveform:
    """Narrow the top `below` dB of the clip's dynamics by `ratio`, and restore its level."""
    if ratio < 1:
        raise EarmarkError(f"a compressor's ratio is at least 1, not {ratio}")
    if not len(audio):
        return audio
    levels, size = frame_levels(audio, sample_rate), to_samples(_FRAME, sample_rate)
    cuts = (levels - levels.max() + below).clip(0) * (1 - 1 / ratio)
    width = round(_RELEASE / _FRAME)
    smooth = np.convolve(np.pad(cuts, width // 2, "edge"), np.full(width, 1 / width), "valid")
    decibels = np.interp(np.arange(len(audio)), (np.arange(len(smooth)) + 0.5) * size, smooth)
    return _within_full_scale(_as_loud_as(audio, audio * 10 ** (-decibels / 20)))


def _as_loud_as(model: Waveform, audio: NDArray[np.floating]) -> NDArray[np.floating]:
    return audio * (np.linalg.norm(model) / max(float(np.linalg.norm(audio)), _FLOOR))


def _within_full_scale(audio: NDArray[np.floating]) -> Waveform:
    return (audio / max(float(np.abs(audio).max()), 1)).astype(np.float32)
