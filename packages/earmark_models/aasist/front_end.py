"""AASIST's fixed filter bank and residual blocks, as they are trained."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


def sinc_filters(count: int, taps: int, sample_rate: int) -> Tensor:
    """Hamming-windowed band-pass filters [count, taps] with edges evenly spaced in mel."""
    top = np.log10(1 + sample_rate / 2 / 700)
    edges = 700 * (10 ** np.linspace(0, top, count + 1) - 1)[:, None] * 2 / sample_rate
    low_passes = edges * np.sinc(edges * (np.arange(taps) - taps // 2))
    return torch.from_numpy(np.diff(low_passes, axis=0) * np.hamming(taps)).float()


class ResidualBlock(nn.Module):
    """Two convolutions over [batch, channels, bands, time] and a skip, pooled by 3 in time."""

    def __init__(self, inputs: int, outputs: int, pooled: bool = True) -> None:
        super().__init__()
        self.pooled = pooled
        self.first = nn.Conv2d(inputs, outputs, (2, 3), padding=(1, 1))
        self.norm = nn.BatchNorm2d(outputs)
        self.second = nn.Conv2d(outputs, outputs, (2, 3), padding=(0, 1))
        self.skip = (
            nn.Conv2d(inputs, outputs, (1, 3), padding=(0, 1)) if inputs != outputs else None
        )

    def forward(self, image: Tensor) -> Tensor:
        residual = self.second(F.selu(self.norm(self.first(image))))
        summed = residual + (self.skip(image) if self.skip else image)
        return F.max_pool2d(summed, (1, 3)) if self.pooled else summed


class FrontEnd(nn.Module):
    """From waveforms [batch, samples] to an image [batch, channels, 23 bands, time]."""

    filters: Tensor

    def __init__(self, channels: tuple[int, ...], sample_rate: int) -> None:
        super().__init__()
        self.register_buffer("filters", sinc_filters(70, 129, sample_rate), persistent=False)
        self.norm = nn.BatchNorm2d(1)
        self.blocks = nn.Sequential(*map(ResidualBlock, (1, *channels), channels))

    def forward(self, waveforms: Tensor) -> Tensor:
        bands = F.conv1d(waveforms[:, None], self.filters[:, None])  # [batch, 70, time]
        return self.blocks(F.selu(self.norm(F.max_pool2d(bands[:, None].abs(), 3))))
