"""XLS-R with the AASIST back end (Tak et al., 2022)."""

from torch import Tensor, nn
from torch.nn import functional as F

from earmark_core.units import Samples
from earmark_models.aasist.front_end import ResidualBlock
from earmark_models.aasist.graph import GraphBackEnd
from earmark_models.encoders.tunable import TunableEncoder
from earmark_models.xlsr.detector import POOL, XlsrDetector

_BANDS = 128


class XlsrAasist(XlsrDetector):
    """Reads projected features as an image, and pools it into graph nodes by attention.

    Args:
        encoder: The pretrained model to tune.
        channels: The output channels of each residual block.
        window: The input length in samples.
    """

    def __init__(
        self,
        encoder: TunableEncoder,
        channels: tuple[int, ...] = (32, 32, 64, 64, 64, 64),
        window: Samples = 64_600,
    ) -> None:
        super().__init__(encoder, window)
        last, sizes = channels[-1], zip((1, *channels), channels, strict=False)
        self.projection = nn.Linear(encoder.width, _BANDS)
        self.norm = nn.BatchNorm2d(1)
        self.blocks = nn.Sequential(*(ResidualBlock(*size, pooled=False) for size in sizes))
        self.last_norm = nn.BatchNorm2d(last)
        self.attention = nn.Sequential(
            nn.Conv2d(last, 128, 1), nn.SELU(), nn.BatchNorm2d(128), nn.Conv2d(128, last, 1)
        )
        self.back_end = GraphBackEnd(last, _BANDS // POOL, (64, 32), (0.5, 0.5, 0.5))

    def classify(self, features: Tensor) -> Tensor:
        image = F.max_pool2d(self.projection(features).mT[:, None], POOL)
        image = F.selu(self.last_norm(self.blocks(F.selu(self.norm(image)))))
        relevance = self.attention(image)  # like the image, [batch, channels, bands, time]
        temporal, spectral = ((image * relevance.softmax(axis)).sum(axis).mT for axis in (2, 3))
        return self.back_end(temporal, spectral)
