"""A clip's round trip through each codec: `Channel` against the ffmpeg command.

Both sides read a 16 kHz WAV file and end with samples in memory, under the same codec settings.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import correlate

from earmark_audio.channels import Channel
from earmark_audio.decode import read_audio
from earmark_audio.encode import encode
from earmark_audio.pcm import to_pcm
from earmark_core.clip import Clip, ClipInfo
from earmark_core.units import Waveform

RATE, SAMPLES = 16000, 56000
LEAST_CORRELATION = 0.9
_OPUS = "-c:a libopus -application voip -vbr constrained -b:a 12k -compression_level"
_SPEEX = "-c:a libspeex -compression_level 3 -cbr_quality"
# A spec, then ffmpeg's container, and its options for encoding and for decoding.
CASES = {
    "opus:bitrate=12k": ("ogg", f"{_OPUS} 9", "-c:a libopus"),
    "opus:bitrate=12k,complexity=5": ("ogg", f"{_OPUS} 5", "-c:a libopus"),
    "speex-wb:quality=3": ("ogg", f"{_SPEEX} 3", "-c:a libspeex"),
    "speex-wb:quality=8": ("ogg", f"{_SPEEX} 8", "-c:a libspeex"),
    "gsm": ("gsm", "-ar 8000 -c:a libgsm", "-c:a libgsm"),
    "g711-ulaw": ("wav", "-ar 8000 -c:a pcm_mulaw", ""),
    "g711-alaw": ("wav", "-ar 8000 -c:a pcm_alaw", ""),
    "g722:bitrate=64k": ("g722", "-c:a g722", ""),
    "mp3:bitrate=32k": ("mp3", "-c:a libmp3lame -b:a 32k", ""),
    "aac:bitrate=32k": ("adts", "-c:a aac -aac_coder fast -b:a 32k", ""),
}


def through_channel(channel: Channel, source: Path) -> Waveform:
    return channel.apply(Clip(ClipInfo(source.stem), *read_audio(source))).audio


def through_ffmpeg(spec: str, source: Path) -> Waveform:
    container, encoding, decoding = CASES[spec]
    coded, ffmpeg = source.with_name(f"coded.{container}"), ["ffmpeg", "-v", "error", "-nostdin"]
    subprocess.run(
        [*ffmpeg, "-y", "-i", source, *encoding.split(), "-f", container, coded], check=True
    )
    output = ["-ar", str(RATE), "-f", "f32le", "-"]
    decoded = subprocess.check_output([*ffmpeg, *decoding.split(), "-i", coded, *output])
    return np.frombuffer(decoded, np.float32)


def agreement(ours: Waveform, theirs: Waveform) -> float:
    """The correlation at the best lag, since ffmpeg leaves some codecs' delay in."""
    return float(correlate(ours, theirs).max() / np.linalg.norm(ours) / np.linalg.norm(theirs))


def milliseconds(job: Callable[[], Waveform]) -> float:
    start = time.perf_counter()
    job()
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a recording, cut or repeated to 3.5 s")
    parser.add_argument("--repeats", type=int, default=21)
    arguments = parser.parse_args()
    audio = np.resize(read_audio(arguments.speech, RATE)[0], SAMPLES)
    print(f"{'channel':32}{'ours ms':>9}{'ffmpeg ms':>11}{'speed-up':>10}{'correlation':>13}")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "speech.wav")
        source.write_bytes(encode(to_pcm(audio), RATE, "wav", "pcm_s16le"))
        for spec in CASES:
            jobs: list[Callable[[], Waveform]] = [
                partial(through_channel, Channel(spec), source),
                partial(through_ffmpeg, spec, source),
            ]
            correlation = agreement(*(job() for job in jobs))
            times = [[milliseconds(job) for job in jobs] for _ in range(arguments.repeats)]
            ours, theirs = map(statistics.median, zip(*times, strict=True))
            print(f"{spec:32}{ours:9.1f}{theirs:11.1f}{theirs / ours:9.1f}x{correlation:13.4f}")
            if correlation < LEAST_CORRELATION:
                raise SystemExit(f"{spec}: the two outputs disagree")


if __name__ == "__main__":
    main()
