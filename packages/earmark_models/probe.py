"""Detectors that score every 20 ms from a frozen encoder's features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from earmark_core.grid import FrameGrid
from earmark_core.partition import Edges, Units
from earmark_core.units import Seconds
from earmark_models.anchors import TIERS, Anchors, Tier, average, unit_edges
from earmark_models.detector import Detector, DetectorOutput, valid_mask
from earmark_models.encoders.encoder import Encoder
from earmark_models.heads import Head
from earmark_models.threads import gradients_only_for

Alignments = Sequence[Units | None]
Pooling = Literal["odds", "logits"]

LONGEST_SHIFT = 0.2  # seconds
ALIGNED = "aligned"  # a column of the score table: 0 where the grid stood in for an alignment


@dataclass
class ProbeOutput(DetectorOutput):
    """`values` are the head's outputs for the pieces between `edges`: cells, or units."""

    values: Tensor = field(kw_only=True)  # [batch, pieces, outputs]; the first is the logit
    edges: list[Edges] = field(kw_only=True)


class Probe(Detector):
    """A clip's score is the log of its cells' mean odds.

    That follows the strongest cells, as a short fake needs, without growing with duration as
    their maximum would.
    """

    frame_grid: FrameGrid = FrameGrid.cells(0.02)
    pooling: Pooling = "odds"

    def __init__(self, encoder: Encoder, head: Head, anchors: str | None) -> None:
        super().__init__()
        self.encoder, self.head = encoder.requires_grad_(False).eval(), head
        self.sample_rate = encoder.sample_rate
        self.tier: Tier | None = TIERS.get(anchors or "")

    def forward(self, waveforms: Tensor, lengths: Tensor, units: Alignments = ()) -> ProbeOutput:
        samples = lengths.tolist()
        features = self.encode([row[:n] for row, n in zip(waveforms, samples, strict=True)])
        return self.from_encoded(features, [n / self.sample_rate for n in samples], units)

    def encode(self, clips: Sequence[Tensor]) -> list[Tensor]:
        with gradients_only_for(*clips, *self.encoder.parameters()):
            return self.encoder(clips)

    def from_encoded(
        self, features: list[Tensor], durations: Sequence[Seconds], units: Alignments = ()
    ) -> ProbeOutput:
        """Score each clip's features [frames, width]."""
        padded = pad_sequence(features, batch_first=True)
        counts = torch.tensor([len(own) for own in features], device=padded.device)
        return self.from_features(padded, counts, durations, units)

    def from_features(
        self, features: Tensor, counts: Tensor, durations: Sequence[Seconds], units: Alignments = ()
    ) -> ProbeOutput:
        """Score the encoder's output [batch, frames, width], of which `counts` frames are real."""
        units = units or [None] * len(durations)
        cells = [self.frame_grid.edges(duration) for duration in durations]
        values, edges, frame_scores, shifts = self._predict(features, counts, cells, units)
        frame_counts = counts.new_tensor([len(own) - 1 for own in cells])
        real = valid_mask(frame_counts, frame_scores.shape[1])
        extras = {ALIGNED: torch.tensor([int(u is not None) for u in units])} if self.tier else {}
        if self.pooling == "logits":
            scores = frame_scores.where(real, 0).sum(1) / frame_counts
        else:
            scores = frame_scores.where(real, -torch.inf).logsumexp(1) - frame_counts.log()
        return ProbeOutput(
            scores, frame_scores, frame_counts, extras, shifts, values=values, edges=edges
        )

    def _predict(
        self, features: Tensor, counts: Tensor, cells: list[Edges], units: Alignments
    ) -> tuple[Tensor, list[Edges], Tensor, Tensor | None]:
        """The head's values and their edges, then each cell's score and shifts."""
        raise NotImplementedError

    def _frames(self, counts: Tensor) -> list[Edges]:
        grid = self.encoder.frame_grid
        return [grid.centres(count + 1) - grid.step / 2 for count in counts.tolist()]


class FrameProbe(Probe):
    """A logit for each frame, which reaches the cells by its physical centre.

    Args:
        context: Joins to each frame the mean of its unit, or as a control its own copy.
        boundaries: Adds an output that training may use to mark splices.
        pooling: `logits` scores a clip by its mean logit, which is steadier for whole fakes.
    """

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        context: Anchors | Literal["duplicate"] | None = None,
        boundaries: bool = False,
        pooling: Pooling = "odds",
    ) -> None:
        super().__init__(encoder, head, context)
        self.context, self.pooling = context, pooling
        head.build(encoder.width * (2 if context else 1), 1 + boundaries)

    def _predict(
        self, features: Tensor, counts: Tensor, cells: list[Edges], units: Alignments
    ) -> tuple[Tensor, list[Edges], Tensor, None]:
        if self.context == "duplicate":
            features = torch.cat([features, features], dim=2)
        elif self.context:
            frames = self._frames(counts)
            edges = [unit_edges(self.context, u, c[-1]) for u, c in zip(units, cells, strict=True)]
            pooled = average(average(features, frames, edges), edges, frames)
            features = torch.cat([features, pooled], dim=2)
        values = self.head(features, valid_mask(counts, features.shape[1])).float()
        positions = self.encoder.frame_grid.positions(self.frame_grid, max(map(len, cells)) - 1)
        values = _interpolate(values, counts, positions)
        return values, cells, values[..., 0], None


class UnitProbe(Probe):
    """A probability for each unit, from its mean features; a cell gets its units' mean.

    Args:
        anchors: The units.
        offsets: Also predicts how far the nearest start and end of a fake lie from each unit's.
    """

    def __init__(
        self, encoder: Encoder, head: Head, anchors: Anchors = "phones", offsets: bool = False
    ) -> None:
        super().__init__(encoder, head, anchors)
        self.anchors, self.offsets = anchors, offsets
        head.build(encoder.width, 1 + 2 * offsets)

    def _predict(
        self, features: Tensor, counts: Tensor, cells: list[Edges], units: Alignments
    ) -> tuple[Tensor, list[Edges], Tensor, Tensor | None]:
        edges = [unit_edges(self.anchors, u, c[-1]) for u, c in zip(units, cells, strict=True)]
        pooled = average(features, self._frames(counts), edges)
        mask = valid_mask(counts.new_tensor([len(own) - 1 for own in edges]), pooled.shape[1])
        values = self.head(pooled, mask).float()
        logits, shifts = values[..., :1], LONGEST_SHIFT * values[..., 1:].tanh()
        # Both probabilities are averaged, since 1 - p would round to zero for a sure spoof.
        means = average(torch.cat([logits.sigmoid(), (-logits).sigmoid(), shifts], 2), edges, cells)
        spoof, bonafide = means[..., :2].clamp(min=1e-30).log().unbind(2)
        cell_shifts = means[..., 2:] if self.offsets else None
        return torch.cat([logits, shifts], dim=2), edges, spoof - bonafide, cell_shifts


def _interpolate(values: Tensor, counts: Tensor, positions: np.ndarray) -> Tensor:
    """Each row at fractional `positions`, constant beyond its own first and last frame."""
    last = counts[:, None] - 1
    before = torch.from_numpy(np.floor(positions)).long().to(values.device)
    share = torch.from_numpy(positions % 1).to(values.dtype).to(values.device)
    places = ((before + step).clamp(min=0).minimum(last)[..., None] for step in (0, 1))
    left, right = (values.take_along_dim(place, dim=1) for place in places)
    return torch.lerp(left, right, share[:, None])  # [batch, positions, outputs]
