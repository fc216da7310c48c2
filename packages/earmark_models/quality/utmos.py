"""The strong learner of UTMOS (Saeki et al., 2022), without its phoneme encoder."""

import torch
from torch import Tensor, nn

from earmark_models.component import Component
from earmark_models.encoders.tunable import TunableEncoder

_CONDITION, _RECURRENT, _HIDDEN = 128, 512, 2048


class UtmosNetwork(Component):
    """Predicts listeners' mean opinion of naturalness, on their scale of 1 to 5."""

    kind = "quality"

    def __init__(self, encoder: TunableEncoder) -> None:
        super().__init__()
        self.encoder, self.sample_rate = encoder, encoder.sample_rate
        self.domain = nn.Parameter(torch.zeros(1, _CONDITION))
        self.judge = nn.Parameter(torch.zeros(1, _CONDITION))
        self.lstm = nn.LSTM(encoder.width + 2 * _CONDITION, _RECURRENT, bidirectional=True)
        self.output = nn.Sequential(
            nn.Linear(2 * _RECURRENT, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1)
        )

    def forward(self, waveform: Tensor) -> Tensor:
        """One clip [samples] at a time, since padding would change its score."""
        frames = self.encoder(waveform[None])[0]
        conditions = torch.cat([self.domain, self.judge], 1).expand(len(frames), -1)
        return 2 * self.output(self.lstm(torch.cat([frames, conditions], 1))[0]).mean() + 3
