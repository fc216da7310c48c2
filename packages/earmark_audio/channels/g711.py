"""G.711 mu-law and A-law: one byte for each sample, with no state."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from earmark_audio.channels.codec import Lost, Pcm
from earmark_audio.channels.concealment import PitchConcealedCodec
from earmark_audio.pcm import from_pcm, to_pcm
from earmark_core.units import Waveform


class _Law:
    """Tables from the law's 128 magnitudes: where each one's interval starts, and its width."""

    def __init__(self, starts: NDArray[np.int_], widths: NDArray[np.int_], inverted: int) -> None:
        levels = starts + widths // 2
        self.samples: Pcm = np.r_[-levels, levels][np.arange(256) ^ inverted].astype(np.int16)
        every = np.arange(2**16, dtype=np.uint16).view(np.int16)
        magnitudes = np.searchsorted(starts, np.where(every < 0, ~every, every), "right") - 1
        self._codes = ((magnitudes + 128 * (every >= 0)) ^ inverted).astype(np.uint8)

    def encode(self, pcm: Pcm) -> NDArray[np.uint8]:
        return self._codes[pcm.view(np.uint16)]


_SEGMENT, _STEP = np.divmod(np.arange(128), 16)
_U_WIDTHS, _A_WIDTHS = 8 << _SEGMENT, 8 << np.maximum(_SEGMENT, 1)
_ULAW = _Law((16 + _STEP) * _U_WIDTHS - 132, _U_WIDTHS, inverted=0x7F)
_ALAW = _Law((16 * (_SEGMENT > 0) + _STEP) * _A_WIDTHS, _A_WIDTHS, inverted=0x55)


def encode_ulaw(audio: Waveform) -> bytes:
    return _ULAW.encode(to_pcm(audio)).tobytes()


def decode_ulaw(data: bytes) -> Waveform:
    return from_pcm(_ULAW.samples[np.frombuffer(data, np.uint8)])


def encode_alaw(audio: Waveform) -> bytes:
    return _ALAW.encode(to_pcm(audio)).tobytes()


def decode_alaw(data: bytes) -> Waveform:
    return from_pcm(_ALAW.samples[np.frombuffer(data, np.uint8)])


class _G711(PitchConcealedCodec):
    _law: ClassVar[_Law]

    @classmethod
    def settings(cls) -> Mapping[str, int]:
        return {"": 64000}

    def deliver(self, packets: Pcm, lost: Lost) -> Pcm:
        return self._law.samples[self._law.encode(packets)]


class G711Ulaw(_G711):
    _law = _ULAW


class G711Alaw(_G711):
    _law = _ALAW
