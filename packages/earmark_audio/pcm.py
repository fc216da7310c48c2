"""Between waveforms and 16-bit samples."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from earmark_core.units import Waveform

Pcm: TypeAlias = NDArray[np.int16]


def to_pcm(audio: Waveform) -> Pcm:
    return np.rint(audio.clip(-1, 32767 / 32768) * 32768).astype(np.int16)


def from_pcm(pcm: Pcm) -> Waveform:
    return np.divide(pcm, 32768, dtype=np.float32)
