"""The interface of an encoder."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earmark_core.files import digest
from earmark_core.grid import FrameGrid
from earmark_core.units import Waveform
from earmark_data.float32 import whole_float32
from earmark_models.component import Component, describe


class Encoder(Component):
    """A frozen model that gives `width` numbers for each frame of `frame_grid`."""

    kind = "embedder"
    sample_rate: int = 16_000
    frame_grid: FrameGrid
    width: int

    def forward(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        """Features [frames, width] of each waveform [samples], whatever else is in the list."""
        raise NotImplementedError

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode, or dropout, masking and layer drop would change the features."""
        return super().train(False)

    @torch.inference_mode()
    @whole_float32()
    def extract(self, waveforms: Sequence[Waveform]) -> list[NDArray[np.float32]]:
        self.eval()
        features = self([torch.from_numpy(audio).to(self.device) for audio in waveforms])
        return [item.float().cpu().numpy() for item in features]

    def fingerprint(self) -> str:
        return digest(describe(self), self.weight_digests())

    def weight_digests(self) -> dict[str, str]:
        return {
            name: digest(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
            for name, tensor in self.state_dict().items()
        }
