"""What the three detectors share."""

import torch
from torch import Tensor

from earmark_core.errors import EarmarkError
from earmark_core.units import Samples
from earmark_metrics.official import PUBLISHED_SCORE
from earmark_models.detector import Detector, DetectorOutput, tile_to_window
from earmark_models.encoders.tunable import TunableEncoder
from earmark_models.threads import is_cpu_inference, spread

POOL = 3
_CLIPS_PER_CORE = 2


class XlsrDetector(Detector):
    """An encoder that hears a fixed window, and a back end that judges its features."""

    window: Samples

    def __init__(self, encoder: TunableEncoder, window: Samples) -> None:
        super().__init__()
        if encoder.frames(window) < POOL:
            raise EarmarkError(f"a window of {window} samples is too short for {encoder.name}")
        self.encoder, self.window, self.sample_rate = encoder, window, encoder.sample_rate

    def forward(self, waveforms: Tensor, lengths: Tensor) -> DetectorOutput:
        windows = tile_to_window(waveforms, lengths, self.window)
        if is_cpu_inference(windows.device):
            size = min(_CLIPS_PER_CORE, max(len(windows) // torch.get_num_threads(), 1))
            features = torch.cat(spread(self.encode, windows.split(size)))
        else:
            features = self.encode(windows)
        spoof, bonafide = self.classify(features).float().unbind(1)
        return DetectorOutput(spoof - bonafide, extras={PUBLISHED_SCORE: bonafide})

    def encode(self, windows: Tensor) -> Tensor:
        """Features [batch, frames, width]."""
        return self.encoder(windows)

    def classify(self, features: Tensor) -> Tensor:
        """The released model's two outputs (spoof, bona fide)."""
        raise NotImplementedError
