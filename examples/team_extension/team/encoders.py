"""A frozen encoder for a probe."""

from collections.abc import Sequence

import torch
from torch import Tensor

from earmark_core.grid import FrameGrid
from earmark_models.encoders.encoder import Encoder


class Bands(Encoder):
    sample_rate = 16_000
    frame_grid = FrameGrid(first_centre=0.016, step=0.01)  # 512 samples, every 160

    def __init__(self, bands: int = 32) -> None:
        super().__init__()
        self.width = bands

    def forward(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        spectra = (torch.fft.rfft(audio.unfold(0, 512, 160)).abs() for audio in waveforms)
        return [torch.adaptive_avg_pool1d(item, self.width).add(1e-5).log() for item in spectra]
