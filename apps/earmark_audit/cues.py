"""What one plain measurement of a clip achieves as a detector, with no model."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy.signal import welch

from earmark_audio.effects import speech_bounds
from earmark_audit.estimates import Draws, figure
from earmark_core.clip import Clip
from earmark_data.dataset import Dataset

CUES = {
    "leading_silence": ("Leading silence", "s"),
    "trailing_silence": ("Trailing silence", "s"),
    "duration": ("Duration", "s"),
    "level": ("Level", "dBFS"),
    "peak": ("Peak level", "dBFS"),
    "bandwidth": ("Bandwidth", "kHz"),
}
_BAND_EDGE = 1e-5  # of the strongest frequency's power


def measure_cues(clip: Clip) -> list[float]:
    """In the order of `CUES`."""
    audio, rate = clip.audio, clip.sample_rate
    start, stop = speech_bounds(audio, rate)
    hertz, power = welch(audio, rate, nperseg=min(rate // 32, len(audio)))
    squares = np.square(audio, dtype=np.float64) + 1e-12
    return [
        start / rate,
        (len(audio) - stop) / rate,
        clip.duration,
        10 * np.log10(squares.mean()),
        10 * np.log10(squares.max()),
        hertz[power >= _BAND_EDGE * power.max()][-1] / 1000,
    ]


def cue_figures(dataset: Dataset, sample: Sequence[int], draws: Draws) -> dict[str, Any]:
    """Each cue is read in its better direction, which `spoofs_have` names. Needs both classes."""
    is_spoof, found = draws.is_spoof, {}
    if is_spoof.all() or not is_spoof.any():
        return {}
    with ThreadPoolExecutor(8) as pool:
        cues = np.array(list(pool.map(lambda p: measure_cues(dataset.clip(p)), sample)))
    for name, values in zip(CUES, cues.T, strict=True):
        classes = np.where([~is_spoof, is_spoof], values, np.nan)
        eers = {"more": draws.eer(*classes), "less": draws.eer(*-classes)}
        direction = min(eers, key=lambda key: eers[key].value)  # type: ignore[union-attr]
        medians = dict(zip(("bonafide", "spoof"), np.nanmedian(classes, 1).tolist(), strict=True))
        found[name] = {"eer": figure(eers[direction]), "spoofs_have": direction, "median": medians}
    return found
