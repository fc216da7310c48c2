"""A file through a channel."""

from pathlib import Path

from earmark_audio.channels.channel import Channel
from earmark_audio.decode import read_audio
from earmark_audio.encode import encode
from earmark_audio.pcm import to_pcm
from earmark_core.clip import Clip, ClipInfo
from earmark_core.errors import EarmarkError
from earmark_core.files import atomic, check_new_file

_LOSSLESS = {".wav": ("wav", "pcm_s16le"), ".flac": ("flac", "flac")}


def send_file(spec: str, source: Path, out: Path, overwrite: bool = False) -> None:
    """Write 16-bit mono at the source's rate. It loses the packets that `score` would lose."""
    channel = Channel(spec)
    if out.suffix.lower() not in _LOSSLESS:
        raise EarmarkError(f"{out}: name a .wav or .flac file, which adds no codec of its own")
    check_new_file(out, overwrite)
    clip = channel.apply(Clip(ClipInfo(source.stem), *read_audio(source)))
    with atomic(out) as scratch:
        scratch.write_bytes(
            encode(to_pcm(clip.audio), clip.sample_rate, *_LOSSLESS[out.suffix.lower()])
        )
