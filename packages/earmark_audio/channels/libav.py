"""G.722, MP3 and AAC, through the FFmpeg libraries inside PyAV."""

from collections.abc import Mapping
from typing import ClassVar, Literal, cast

import av
import numpy as np

from earmark_audio.channels.codec import (
    Codec,
    Lost,
    MissingCodecError,
    Pcm,
    bitrate_settings,
    kilo,
    require,
)
from earmark_audio.pcm import to_pcm

_MPEG_1 = tuple(1000 * k for k in (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320))
_MPEG_2 = tuple(1000 * k for k in (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160))
_MP3_BITRATES = {
    **dict.fromkeys((8000, 11025, 12000), _MPEG_2[:8]),
    **dict.fromkeys((16000, 22050, 24000), _MPEG_2),
    **dict.fromkeys((32000, 44100, 48000), _MPEG_1),
}


class _LibavCodec(Codec):
    _encoder: ClassVar[str]
    _decoder: ClassVar[str]
    _sample_format: ClassVar[str]

    def __init__(
        self, rate: int, encoder_options: dict[str, str], decoder_options: dict[str, str]
    ) -> None:
        if self._encoder not in av.codecs_available:
            raise MissingCodecError(f"this PyAV has no {self._encoder}; install the `av` wheel")
        self.sample_rate = rate
        self._encoder_options, self._decoder_options = encoder_options, decoder_options

    def round_trip(self, packets: Pcm, lost: Lost) -> Pcm:
        encoder = self._context(self._encoder, "w", self._encoder_options)
        encoder.format = self._sample_format
        encoder.open()
        decoder = self._context(self._decoder, "r", self._decoder_options)
        decoder.extradata = encoder.extradata
        decoded, pcm, position = av.AudioFifo(), packets.reshape(1, -1), 0
        while decoded.samples < packets.size:
            frame = av.AudioFrame.from_ndarray(pcm, "s16", "mono")
            frame.sample_rate, frame.pts = self.sample_rate, position
            position += frame.samples
            for payload in encoder.encode(frame):
                # Bare bytes carry no request to skip samples, so the delay is always the same.
                for piece in decoder.decode(av.Packet(bytes(payload))):
                    piece.pts = None
                    decoded.write(piece)
            # Silence pushes out the rest. A flush can hold more than FFmpeg's buffer for LAME.
            pcm = np.zeros((1, 1152), np.int16)
        whole = decoded.read()
        assert whole is not None
        samples = whole.to_ndarray()[0, : packets.size]
        if samples.dtype == np.int16:
            return cast(Pcm, samples)
        return to_pcm(samples.astype(np.float32, copy=False))

    def _context(
        self, name: str, mode: Literal["r", "w"], options: dict[str, str]
    ) -> av.AudioCodecContext:
        context = cast(av.AudioCodecContext, av.CodecContext.create(name, mode))
        context.sample_rate, context.layout = self.sample_rate, "mono"
        context.options = dict(options)
        return context


class G722(_LibavCodec):
    """At 56k and 48k, the decoder does without the lowest one or two bits of each byte."""

    _encoder, _decoder, _sample_format = "g722", "g722", "s16"
    _BITRATES = (48000, 56000, 64000)
    delay = 22

    def __init__(self, bitrate: int = 64000) -> None:
        require("bitrate", bitrate, self._BITRATES)
        super().__init__(16000, {}, {"bits_per_codeword": str(bitrate // 8000)})

    @classmethod
    def settings(cls) -> Mapping[str, int]:
        return bitrate_settings(cls._BITRATES)


class Mp3(_LibavCodec):
    """LAME at a constant bitrate."""

    _encoder, _decoder, _sample_format = "libmp3lame", "mp3float", "s16p"
    delay = 1105

    def __init__(self, bitrate: int = 32000, rate: int = 16000) -> None:
        require("rate", rate, _MP3_BITRATES)
        require("bitrate", bitrate, _MP3_BITRATES[rate], f" at rate={kilo(rate)}")
        super().__init__(rate, {"b": str(bitrate)}, {})

    @classmethod
    def settings(cls) -> Mapping[str, int]:
        return bitrate_settings(_MPEG_2)


class Aac(_LibavCodec):
    """AAC-LC. FFmpeg's default search differs between versions, so it is always named."""

    _encoder, _decoder, _sample_format = "aac", "aac", "fltp"
    delay = 1024

    def __init__(
        self, bitrate: int = 32000, rate: int = 16000, coder: Literal["fast", "twoloop"] = "fast"
    ) -> None:
        require("rate", rate, _MP3_BITRATES)
        # A frame of 1,024 samples holds 6,144 bits at most.
        require("bitrate", bitrate, range(8000, 6 * rate + 1), f" at rate={kilo(rate)}")
        super().__init__(rate, {"b": str(bitrate), "aac_coder": coder}, {})

    @classmethod
    def settings(cls) -> Mapping[str, int]:
        return bitrate_settings([1000 * k for k in (16, 24, 32, 48, 64)])
