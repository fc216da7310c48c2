"""The log-mel spectrograms that join an acoustic model to its vocoder."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark_core.errors import EarmarkError
from earmark_core.units import Samples

MelStyle = Literal["bigvgan", "vocos"]


@dataclass(frozen=True)
class MelKind:
    """Two models fit together only if these are equal.

    `bigvgan` has Slaney's filters and uncentred frames; `vocos` has HTK's and centred ones.
    """

    style: MelStyle
    sample_rate: int = 24_000
    n_fft: Samples = 1024
    hop: Samples = 256
    bands: int = 100

    def __str__(self) -> str:
        sizes = f"{self.sample_rate} Hz, FFT {self.n_fft}, hop {self.hop}, {self.bands} bands"
        return f"{self.style} mels ({sizes})"


class MelSpectrogram(nn.Module):
    filters: Tensor  # [bins, bands]
    window: Tensor

    def __init__(self, kind: MelKind, floor: float = 1e-5) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__()
        self.kind, self.floor, self.centred = kind, floor, kind.style == "vocos"
        norm, scale = (None, "htk") if self.centred else ("slaney", "slaney")
        rate = kind.sample_rate
        bank = mel_filter_bank(kind.n_fft // 2 + 1, kind.bands, 0, rate / 2, rate, norm, scale)
        self.register_buffer("filters", torch.tensor(bank, dtype=torch.float32), persistent=False)
        self.register_buffer("window", torch.hann_window(kind.n_fft), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        """From [samples] to [frames, bands]."""
        n_fft, hop = self.kind.n_fft, self.kind.hop
        if len(waveform) < n_fft:
            raise EarmarkError(f"a mel spectrogram needs {n_fft} samples, not {len(waveform)}")
        margin = (n_fft if self.centred else n_fft - hop) // 2
        padded = F.pad(waveform.to(self.window)[None], (margin, margin), "reflect")[0]
        spectra = torch.fft.rfft(padded.unfold(0, n_fft, hop) * self.window)
        power = torch.view_as_real(spectra).square().sum(-1)
        magnitudes = (power if self.centred else power + 1e-9).sqrt()
        with torch.autocast(padded.device.type, enabled=False):
            return (magnitudes @ self.filters).clamp(min=self.floor).log()
