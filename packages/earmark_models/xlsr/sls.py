"""XLS-R with sensitive layer selection (Zhang et al., 2024)."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark_core.units import Samples
from earmark_models.encoders.tunable import TunableEncoder
from earmark_models.xlsr.detector import POOL, XlsrDetector


class XlsrSls(XlsrDetector):
    """Gates each layer's raw output, and classifies their sum as an image.

    Args:
        encoder: The pretrained model to tune.
        width: The size of the hidden layer.
        window: The input length in samples.
    """

    def __init__(
        self, encoder: TunableEncoder, width: int = 1024, window: Samples = 64_600
    ) -> None:
        super().__init__(encoder, window)
        encoder.drop_final_norm()
        self.gate = nn.Linear(encoder.width, 1)
        self.norm = nn.BatchNorm2d(1)
        self.hidden = nn.Linear((encoder.frames(window) // POOL) * (encoder.width // POOL), width)
        self.output = nn.Linear(width, 2)

    def encode(self, windows: Tensor) -> Tensor:
        layers = self.encoder.layer_outputs(windows)
        gated = (h * self.gate(h.mean(1, keepdim=True)).float().sigmoid() for h in layers)
        return reduce(torch.add, gated)

    def classify(self, features: Tensor) -> Tensor:
        image = F.max_pool2d(F.selu(self.norm(features[:, None])), POOL)
        logits = self.output(F.selu(self.hidden(image.flatten(1))))
        return F.selu(logits.float()).log_softmax(1)
