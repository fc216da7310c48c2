"""Any audio or video file as mono samples, through FFmpeg."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import soxr
from av.container import InputContainer

from earmark_audio.containers import find_damage
from earmark_core.errors import EarmarkError
from earmark_core.media import Part
from earmark_core.units import Seconds, Waveform

MAX_HOURS = 24
SAMPLE_RATES = range(1_000, 768_001)
_LOUDEST = 2.0**32  # times full scale; some writers store 32-bit integers as floats, unscaled
_BLOCK = 2**18  # samples
# Playlists and concat scripts name other files and addresses; this lets them open none.
_OPTIONS = {"protocol_whitelist": "none"}
# By default FFmpeg searches each 16-bit WAV for a disguised DTS stream longer than it decodes.
_OPTIONS |= {"max_probe_packets": "8"}
_COUNTED = ("flac", "nistsphere", "wv")  # their headers state the number of samples


class UnreadableAudioError(EarmarkError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}"


class AudioReader:
    """One audio stream of an open file. `open_audio` describes the arguments."""

    def __init__(self, container: InputContainer, name: str, stream: int, stored: bool) -> None:
        if stream >= len(streams := container.streams.audio):
            cause = f"it has only {len(streams)} audio stream(s)"
            raise UnreadableAudioError(name, cause if streams else "it has no audio stream")
        self._container, self._stream, self._name = container, streams[stream], name
        self._stored = stored
        codec = self._stream.codec_context
        if codec is None or not codec.sample_rate:
            raise UnreadableAudioError(name, "not audio that FFmpeg can decode")
        self.sample_rate: int = codec.sample_rate
        if self.sample_rate not in SAMPLE_RATES and not stored:
            limits = f"{SAMPLE_RATES[0]:,} to {SAMPLE_RATES[-1]:,} Hz"
            raise UnreadableAudioError(name, f"its rate of {self.sample_rate} Hz is not {limits}")
        self._check_length((container.duration or 0) / av.time_base)
        self.channels: int = codec.layout.nb_channels
        self.channel: int | None = None  # set it to read one channel, and not their mean
        self._kind = container.format.name.partition(",")[0]
        self._bit_rate = codec.bit_rate  # the header's; decoding changes it
        if self._kind == "flac" and not stored:  # or a frame that fails its checksum is played
            codec.options = {"err_detect": "crccheck+explode"}
        self.has_video = any(
            not stream.disposition & av.stream.Disposition.attached_pic
            for stream in container.streams.video
        )

    def blocks(self, sample_rate: int | None = None) -> Iterator[Waveform]:
        """The channels' mean in pieces of bounded size, resampled if a rate is given."""
        if sample_rate in (None, self.sample_rate):
            yield from self._native_blocks()
            return
        resampler = soxr.ResampleStream(self.sample_rate, sample_rate, 1, dtype="float32")
        for block in self._native_blocks():
            yield resampler.resample_chunk(block)
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)

    def _native_blocks(self) -> Iterator[Waveform]:
        held, total, end = av.AudioFifo(), 0, 0.0
        for frame in self._frames():
            total += frame.samples
            end = (frame.time or 0) + frame.samples / self.sample_rate
            if frame.rate != self.sample_rate:
                raise UnreadableAudioError(self._name, "its sample rate changes part-way")
            if held.samples >= _BLOCK or (held.samples and frame.layout != held.layout):
                self._check_length(total / self.sample_rate)  # a header may state none
                yield self._mono(held)
                held = av.AudioFifo()
            frame.pts = None  # the queue would insist on gapless timestamps
            held.write(frame)
        if not total:
            raise UnreadableAudioError(self._name, "it holds no samples")
        heard = total / self.sample_rate
        if not self._stored:
            self._check_whole(heard if self._kind in (*_COUNTED, "mp3") else max(end, heard))
        yield self._mono(held)

    def _frames(self) -> Iterator[av.AudioFrame]:
        """Taggers leave padding at the end of an MP3, so there only a fault mid-way counts."""
        fault = None
        for packet in self._container.demux(self._stream):
            if packet.is_corrupt and self._kind == "mpeg" and not self._stored:
                raise UnreadableAudioError(self._name, "it is truncated: a packet is cut short")
            try:
                frames = self._stream.decode(packet)
            except av.InvalidDataError as error:
                if self._kind != "mp3":
                    raise
                fault, frames = error, []
            if fault and frames:
                raise fault
            yield from frames

    def _mono(self, held: av.AudioFifo) -> Waveform:
        frame = held.read()
        assert frame is not None
        stored = frame.to_ndarray()
        if not frame.format.is_planar:
            stored = stored.reshape(frame.samples, -1).T
        if self.channel is not None:
            stored = stored[[min(self.channel, len(stored) - 1)]]  # the layout may shrink part-way
        if stored.dtype.kind == "f":
            self._check_values(stored)
        samples = stored.mean(axis=0, dtype=np.float32) if len(stored) > 1 else stored[0]
        if stored.dtype.kind != "f":
            full_scale = 2.0 ** (8 * stored.itemsize - 1)
            scaled = np.multiply(samples, 1 / full_scale, dtype=np.float32)
            return scaled - 1 if stored.dtype.kind == "u" else scaled
        return samples.astype(np.float32, copy=False)

    def _check_values(self, samples: np.ndarray) -> None:
        peak = float(np.abs(samples).max())
        if not np.isfinite(peak):
            raise UnreadableAudioError(self._name, "it holds NaN or infinite samples")
        if peak > _LOUDEST and not self._stored:
            raise UnreadableAudioError(self._name, f"it holds a sample of {peak:.3g}, not audio")

    def _check_length(self, seconds: Seconds) -> None:
        if seconds > MAX_HOURS * 3600 and not self._stored:
            cause = f"it lasts more than the limit of {MAX_HOURS} hours; split it"
            raise UnreadableAudioError(self._name, cause)

    def _check_whole(self, decoded: Seconds) -> None:
        """Compare with the header, in the formats whose duration is stated and not estimated."""
        stream, kind = self._stream, self._kind
        stated = 0.0
        if kind in (*_COUNTED, "mov") or (kind == "mp3" and stream.start_time):  # a LAME header
            stated = float((stream.duration or 0) * (stream.time_base or 0))
            if kind == "mp3" and (self._container.size or 0) * 8 >= stated * (self._bit_rate or 0):
                return  # padding after the audio makes FFmpeg estimate from the size after all
        elif kind == "matroska" and len(self._container.streams) == 1:
            stated = (self._container.duration or 0) / av.time_base
        slack = {**dict.fromkeys(_COUNTED, 0.001), "mp3": 3 * 576 / min(self.sample_rate, 22050)}
        if stated - decoded > slack.get(kind, 0.25):
            cause = f"it is truncated or damaged: {decoded:.2f} s of a stated {stated:.2f} s"
            raise UnreadableAudioError(self._name, cause)


@contextmanager
def open_audio(
    source: Path | Part | bytes, name: str | None = None, *, stream: int = 0, stored: bool = False
) -> Iterator[AudioReader]:
    """Open a file, or a file's bytes. Faults, also while reading, are `UnreadableAudioError`.

    `stream` counts the audio streams. `stored` is for the bytes of a dataset, which were accepted
    once and have a checksum: limits and signs of truncation are not tested again.
    """
    name = name or ("audio" if isinstance(source, bytes) else str(source))
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            if not stored and (damage := find_damage(file)):
                raise UnreadableAudioError(name, damage)
            file.seek(0)
            if isinstance(file, io.BytesIO):
                file.name = name  # formats with no header are known by their suffix
            with av.open(file, "r", options=_OPTIONS) as container:
                yield AudioReader(container, name, stream, stored)
    except av.FFmpegError as error:
        raise UnreadableAudioError(name, f"damaged, or not audio ({error.strerror})") from None
    except OSError as error:
        raise UnreadableAudioError(name, error.strerror or str(error)) from None


def read_audio(
    source: Path | Part | bytes,
    sample_rate: int | None = None,
    name: str | None = None,
    *,
    stream: int = 0,
    stored: bool = False,
) -> tuple[Waveform, int]:
    """A whole file as mono samples and their rate, which is its own unless one is given."""
    with open_audio(source, name, stream=stream, stored=stored) as reader:
        return np.concatenate(list(reader.blocks(sample_rate))), sample_rate or reader.sample_rate


def resample(audio: Waveform, from_rate: int, to_rate: int) -> Waveform:
    return audio if from_rate == to_rate else soxr.resample(audio, from_rate, to_rate)
