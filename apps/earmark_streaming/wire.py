"""A call's audio as bytes."""

from dataclasses import dataclass

import numpy as np

from earmark_audio.channels import decode_alaw, decode_ulaw, encode_alaw, encode_ulaw
from earmark_audio.pcm import from_pcm, to_pcm
from earmark_core.errors import EarmarkError
from earmark_core.units import Waveform

_MOST_CHANNELS = 8
_ENCODINGS = {  # bytes in a sample, then the decoder and the encoder
    "pcm16": (
        2,
        lambda data: from_pcm(np.frombuffer(data, "<i2")),
        lambda audio: to_pcm(audio).astype("<i2").tobytes(),
    ),
    "ulaw": (1, decode_ulaw, encode_ulaw),
    "alaw": (1, decode_alaw, encode_alaw),
}


@dataclass
class CallFormat:
    """Interleaved channels, of which `leg`, counted from 0, is the speaker to judge."""

    encoding: str
    sample_rate: int
    channels: int = 1
    leg: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.encoding, str) or self.encoding not in _ENCODINGS:
            raise EarmarkError(f"the encoding must be one of {', '.join(_ENCODINGS)}")
        if {type(self.sample_rate), type(self.channels), type(self.leg or 0)} != {int}:
            raise EarmarkError("sample_rate, channels and leg are whole numbers")
        if not 1 <= self.channels <= _MOST_CHANNELS:
            raise EarmarkError(f"a call has 1 to {_MOST_CHANNELS} channels, not {self.channels}")
        if self.leg not in range(self.channels) and (self.channels, self.leg) != (1, None):
            raise EarmarkError(
                f"pick the channel to judge with `leg`, from 0 to {self.channels - 1}"
            )
        self._width, self._decode, self.encode = _ENCODINGS[self.encoding]
        self._partial = b""

    def decode(self, data: bytes) -> Waveform:
        """The leg's samples. A message may end anywhere, even within a sample."""
        data = self._partial + data
        whole = len(data) - len(data) % (self._width * self.channels)
        self._partial = data[whole:]
        return self._decode(data[:whole])[self.leg or 0 :: self.channels]
