"""Models whose output shows what they were given, and a small transcribed corpus."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
import torch

import earmark
from earmark_models.quality.measures import Item
from earmark_models.tts.interfaces import Synthesiser, Vocoder
from tests.factories import RATE, faked, noise


def write_speech(folder, speakers=("ann", "bob", "cy"), each=4, rate=RATE, seed=0):
    folder.mkdir(parents=True)
    lines = ["file,label,speaker,text"]
    for speaker in speakers:
        for number in range(each):
            name, seed = f"{speaker}{number}", seed + 1
            soundfile.write(folder / f"{name}.wav", noise(0.5 + 0.05 * number, seed, rate), rate)
            lines.append(f"{name}.wav,bonafide,{speaker},{name} says{'.' * number}")
    (folder / "clips.csv").write_text("\n".join(lines))
    return earmark.prepare("table", folder / "clips.csv", folder / "data")[""]


class Scaler(Vocoder):
    def __init__(self, gain: float = 1.0, sample_rate: int = RATE):
        super().__init__()
        self.gain, self.sample_rate = gain, sample_rate

    def reconstruct(self, waveform):
        return self.gain * waveform


class Whistler(Synthesiser):
    """Seeded noise with a whistle, 50 ms for each character. It logs its calls to $CALLS."""

    sample_rate = RATE

    def __init__(self, whistle: float = 0.1, gain: float = 1.0):
        super().__init__()
        self.whistle, self.gain = whistle, gain

    def speak(self, text, prompt, prompt_text, seed):
        name = text.split()[0]
        if name == os.environ.get("KILL_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        if calls := os.environ.get("CALLS"):
            with Path(calls).open("a") as file:
                file.write(f"{name} {prompt_text.split()[0]} {len(prompt)} {os.getpid()}\n")
        return self.gain * torch.from_numpy(
            faked(noise(0.05 * len(text), seed), level=self.whistle)
        )


class Loudness:
    name, higher_is_better, method = "Loudness", True, "the mean RMS"

    def measure(self, items: Sequence[Item]) -> float:
        return float(np.mean([item.audio.std() for item in items]))


class Peak:
    name, higher_is_better, method = "Peak", False, "the highest sample"

    def measure(self, items: Sequence[Item]) -> float:
        return float(max(item.audio.max() for item in items))
