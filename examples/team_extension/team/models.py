"""A detector that learns from waveforms."""

import torch
from torch import Tensor, nn

from earmark_models.detector import Detector, DetectorOutput, tile_to_window


class Spectral(Detector):
    sample_rate = 16_000
    window = 32_000

    def __init__(self, hidden: int = 64) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(257, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, waveforms: Tensor, lengths: Tensor) -> DetectorOutput:
        frames = tile_to_window(waveforms, lengths, self.window).unfold(1, 512, 160)
        spectra = torch.fft.rfft(frames).abs().add(1e-5).log()
        return DetectorOutput(self.layers(spectra).mean(dim=(1, 2)))
