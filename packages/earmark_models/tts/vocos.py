"""The Vocos vocoder."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark_models.tts.interfaces import MelVocoder
from earmark_models.tts.mel import MelKind

_LOUDEST = math.log(100)


class ConvNeXtBlock(nn.Module):
    def __init__(self, width: int, inner_width: int, gain: float) -> None:
        super().__init__()
        self.mix = nn.Conv1d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.widen, self.narrow = nn.Linear(width, inner_width), nn.Linear(inner_width, width)
        self.gamma = nn.Parameter(torch.full((width,), gain))

    def forward(self, frames: Tensor) -> Tensor:
        mixed = self.norm(self.mix(frames.mT).mT)
        return frames + self.gamma * self.narrow(F.gelu(self.widen(mixed)))


class Vocos(MelVocoder):
    """Vocos, by default as `vocos-mel-24khz`.

    Args:
        sample_rate: Of the audio.
        n_fft: The window's length in samples.
        hop: Samples between frames.
        bands: Mel bands.
        width: Of the blocks.
        inner_width: Of their feed-forward layers.
        depth: How many there are.
    """

    def __init__(
        self,
        sample_rate: int = 24_000,
        n_fft: int = 1024,
        hop: int = 256,
        bands: int = 100,
        width: int = 512,
        inner_width: int = 1536,
        depth: int = 8,
    ) -> None:
        super().__init__(MelKind("vocos", sample_rate, n_fft, hop, bands), floor=1e-7)
        self.input = nn.Conv1d(bands, width, 7, padding=3)
        self.first_norm, self.last_norm = (nn.LayerNorm(width, eps=1e-6) for _ in range(2))
        self.blocks = nn.Sequential(
            *(ConvNeXtBlock(width, inner_width, 1 / depth) for _ in range(depth))
        )
        self.output = nn.Linear(width, n_fft + 2)

    def forward(self, mels: Tensor) -> Tensor:
        frames = self.last_norm(self.blocks(self.first_norm(self.input(mels.mT).mT)))
        levels, phases = self.output(frames).to(self.mel.window.dtype).mT.chunk(2, 1)
        spectra = torch.polar(levels.clamp(max=_LOUDEST).exp(), phases)
        return torch.istft(spectra, self.mel_kind.n_fft, self.mel_kind.hop, window=self.mel.window)
