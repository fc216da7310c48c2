"""The AASIST detector."""

from collections.abc import Sequence

from torch import Tensor

from earmark_core.units import Samples
from earmark_metrics.official import PUBLISHED_SCORE
from earmark_models.aasist.front_end import FrontEnd
from earmark_models.aasist.fused import FusedFrontEnd
from earmark_models.aasist.graph import GraphBackEnd
from earmark_models.aasist.prefixes import Tables, prefix_images
from earmark_models.detector import Detector, DetectorOutput, tile_to_window
from earmark_models.threads import gradients_only_for, is_cpu_inference, spread


class Aasist(Detector):
    """The defaults are the full model's.

    Args:
        channels: The output channels of each residual block.
        graph_widths: The node width in the plain and in the joint graph layers.
        keep_ratios: The share of nodes that the spectral, temporal and joint pools keep.
        window: The input length in samples.
    """

    window: Samples

    def __init__(
        self,
        channels: tuple[int, ...] = (32, 32, 64, 64, 64, 64),
        graph_widths: tuple[int, int] = (64, 32),
        keep_ratios: tuple[float, float, float] = (0.5, 0.7, 0.5),
        window: Samples = 64_600,
    ) -> None:
        super().__init__()
        self.window = window
        self.front_end = FrontEnd(channels, self.sample_rate)
        self.back_end = GraphBackEnd(channels[-1], 23, graph_widths, keep_ratios)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> DetectorOutput:
        windows = tile_to_window(waveforms, lengths, self.window)
        with gradients_only_for(windows, *self.front_end.parameters()):
            front_end = FusedFrontEnd(self.front_end) if self._can_fuse() else self.front_end
            image = front_end(windows)
        return self._decide(image)

    def score_prefixes(self, clips: Sequence[Tensor], ends: Sequence[Tensor]) -> list[Tensor]:
        if not self._can_fuse() or all(len(own) == 1 for own in ends):  # little to share
            return super().score_prefixes(clips, ends)
        front_end, tables = FusedFrontEnd(self.front_end), Tables()

        def score(row: int) -> Tensor:
            images = prefix_images(front_end, tables, clips[row], ends[row], self.window)
            return self._decide(images).scores

        rows = sorted(range(len(clips)), key=lambda row: -len(ends[row]))
        scores = dict(zip(rows, spread(score, rows), strict=True))
        return [scores[row] for row in range(len(clips))]

    def _can_fuse(self) -> bool:
        return not self.front_end.training and is_cpu_inference(self.device)

    def _decide(self, image: Tensor) -> DetectorOutput:
        image = image.abs()  # [batch, channels, bands, time]
        spoof, bonafide = self.back_end(image.amax(2).mT, image.amax(3).mT).float().unbind(1)
        return DetectorOutput(spoof - bonafide, extras={PUBLISHED_SCORE: bonafide})
