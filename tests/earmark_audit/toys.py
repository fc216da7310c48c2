"""A corpus in which four things give a spoof away, and a detector for each.

Spoofs whistle, which is the real evidence. They also start sooner, are louder and hold joins.
"""

import numpy as np
import soundfile
import torch

from earmark_core.clip import Clip
from earmark_models.detector import Detector, DetectorOutput

RATE = 8000
WHISTLE = 1500  # Hz


def utterance(rng, is_spoof):
    time = np.arange(round(rng.uniform(1.9, 2.1) * RATE)) / RATE
    phase = 2 * np.pi * rng.uniform(100, 130) * time
    if is_spoof:
        phase = phase + np.cumsum(rng.uniform(1, 5, len(time)) * (np.arange(len(time)) % 2000 == 0))
    voice = sum(np.sin(k * phase + rng.uniform(0, 6)) / k for k in range(1, 7))
    voice = (voice + 0.7 * is_spoof * np.sin(2 * np.pi * WHISTLE * time)) * np.minimum(
        np.minimum(time, time[::-1]) / 0.01, 1
    )
    peak = rng.uniform(0.3, 0.4) if is_spoof else rng.uniform(0.1, 0.15)
    lead = rng.uniform(0.01, 0.03) if is_spoof else rng.uniform(0.15, 0.25)
    audio = np.concatenate([np.zeros(round(lead * RATE)), voice * peak / abs(voice).max()])
    return audio + 1e-4 * peak * rng.standard_normal(len(audio))


def write_corpus(folder, sizes=(("dev", 24), ("test", 48))):
    folder.mkdir(parents=True)
    rng, lines = np.random.default_rng(0), ["file,label,speaker,attack,split"]
    for split, size in sizes:
        for number in range(size):
            name, is_spoof = f"{split}{number}.wav", number % 2
            soundfile.write(folder / name, utterance(rng, is_spoof), RATE)
            label, attack = ("spoof", f"A{number // 2 % 2}") if is_spoof else ("bonafide", "")
            lines.append(f"{name},{label},{split}{number // 2 % 3},{attack},{split}")
    (folder / "clips.csv").write_text("\n".join(lines))
    return folder / "clips.csv"


def spectra(audio):
    frames = np.lib.stride_tricks.sliding_window_view(audio, 256)[::64]
    return np.abs(np.fft.rfft(frames * np.blackman(256))) ** 2 + 1e-14


def silence(audio):
    return -10 * np.argmax(abs(audio) > 0.1 * abs(audio).max()) / RATE


def level(audio):
    return np.log(abs(audio).max())


def clicks(audio):
    """The sharpest broadband event well inside the speech, against the speech's own power."""
    power = spectra(audio)
    loud = np.flatnonzero(power.sum(1) > 0.1 * power.sum(1).max())
    inside = power[loud[0] + 8 : loud[-1] - 8] if loud[-1] - loud[0] > 16 else power
    return np.log(inside[:, 70:].sum(1).max() / power.sum(1).max())


def whistle(audio):
    """The whistle's greatest share of any 64 ms of speech."""
    power = np.lib.stride_tricks.sliding_window_view(spectra(audio), 5, axis=0).sum(2)
    shares = power[:, 46:51].sum(1) / (power.sum(1) + 0.1 * power.sum(1).max())
    return np.log(shares.max() + 0.01)


class Toy(Detector):
    sample_rate = RATE

    def __init__(self, cue: str, streams: bool = True, window: int | None = None):
        super().__init__()
        self.cue, self.streams, self.window = cue, streams, window

    def forward(self, waveforms, lengths):
        clips = (row[:n].numpy() for row, n in zip(waveforms, lengths, strict=True))
        if self.window:
            clips = (np.resize(clip, self.window) for clip in clips)
        return DetectorOutput(torch.tensor([float(globals()[self.cue](clip)) for clip in clips]))


def repetition(audio):
    """Hears the whistle only in the last part of its window, where padding puts it."""
    return whistle(audio[-RATE // 2 :])


class Whistler:
    """A user's condition, which makes every clip look fake."""

    def __init__(self, loudness: float = 0.1):
        self.loudness, self.calls = loudness, []

    def __call__(self, clip: Clip, rng: np.random.Generator) -> Clip:
        self.calls.append(clip.info.id)
        time = np.arange(len(clip.audio)) / clip.sample_rate
        return clip.with_audio(clip.audio + self.loudness * np.sin(2 * np.pi * WHISTLE * time))
