"""What every vocoder and synthesiser offers. Audio is a mono tensor at the model's rate."""

from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from earmark_core.errors import EarmarkError
from earmark_models.component import Component
from earmark_models.tts.mel import MelKind, MelSpectrogram


class Vocoder(Component):
    """Rebuilds a waveform from its own features. A subclass supplies `reconstruct`."""

    kind = "vocoder"
    sample_rate: int = 24_000
    mel_kind: MelKind | None = None  # None if its features are no mels that others can make

    def reconstruct(self, waveform: Tensor) -> Tensor:
        """From [samples] on any device to as many samples, the same on every call."""
        raise NotImplementedError


class MelVocoder(Vocoder):
    """A vocoder that a synthesiser can use. A subclass supplies `forward`."""

    mel_kind: MelKind

    def __init__(self, mel_kind: MelKind, floor: float = 1e-5) -> None:
        super().__init__()
        self.mel_kind, self.sample_rate = mel_kind, mel_kind.sample_rate
        self.mel = MelSpectrogram(mel_kind, floor)

    def forward(self, mels: Tensor) -> Tensor:
        """From [batch, frames, bands], with no padding, to [batch, samples], with gradients."""
        raise NotImplementedError

    @torch.no_grad()
    def reconstruct(self, waveform: Tensor) -> Tensor:
        samples, kind = len(waveform), self.mel_kind
        whole = -(-max(samples, kind.n_fft) // kind.hop) * kind.hop
        return self(self.mel(F.pad(waveform, (0, whole - samples)))[None])[0, :samples]


class Synthesiser(Component):
    """Speaks a text in a prompt's voice. A subclass supplies `speak`.

    One that sets `mel_kind` makes mels, and speaks once `use_vocoder` has given it a vocoder.
    The vocoder is no part of its weights or its bundle.
    """

    kind = "synthesiser"
    sample_rate: int = 24_000
    mel_kind: MelKind | None = None  # None if it makes the waveform itself
    vocoder: MelVocoder | None = None

    def speak(self, text: str, prompt: Tensor, prompt_text: str, seed: int) -> Tensor:
        """`text` alone as [samples], given the audio [samples] and transcript of a prompt."""
        raise NotImplementedError

    def use_vocoder(self, vocoder: Vocoder) -> Self:
        own, other = type(self).__name__, type(vocoder).__name__
        if self.mel_kind is None:
            raise EarmarkError(f"{own} makes its own waveforms, and takes no vocoder")
        if not isinstance(vocoder, MelVocoder) or vocoder.mel_kind != self.mel_kind:
            takes = vocoder.mel_kind or "features of its own"
            raise EarmarkError(f"this {own} makes {self.mel_kind}, but {other} takes {takes}")
        self.__dict__["vocoder"] = vocoder  # not as a submodule
        return self
