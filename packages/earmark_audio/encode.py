"""Mono samples as the bytes of a file."""

import io

import av
import numpy as np

from earmark_audio.pcm import from_pcm, to_pcm
from earmark_core.units import Waveform


def encode(
    audio: np.ndarray, sample_rate: int, container: str, codec: str, bit_rate: int | None = None
) -> bytes:
    """Encode float32 or int16 samples."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container, options={"fflags": "+bitexact"}) as output:
        stream = output.add_stream(codec, rate=sample_rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        if bit_rate:
            stream.codec_context.bit_rate = bit_rate
        sample_format = "s16" if audio.dtype == np.int16 else "flt"
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(audio[None]), sample_format, "mono")
        frame.sample_rate, frame.pts = sample_rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def encode_lossless(audio: Waveform, sample_rate: int) -> tuple[bytes, str]:
    """Bytes that decode to exactly these samples, and their suffix."""
    integers = to_pcm(audio)
    if np.array_equal(from_pcm(integers), audio):
        return encode(integers, sample_rate, "flac", "flac"), "flac"
    return encode(audio, sample_rate, "wav", "pcm_f32le"), "wav"
