"""XLS-R with two columns of Mamba blocks (Xiao and Das, 2025)."""

from math import ceil, log

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark_core.units import Samples
from earmark_models.encoders.tunable import TunableEncoder
from earmark_models.xlsr.detector import XlsrDetector
from earmark_models.xlsr.scan import linear_scan

_STATES, _TAPS, _EPSILON = 16, 4, 1e-5


class MambaBlock(nn.Module):
    """A residual selective state-space layer (Gu and Dao, 2023) over [batch, time, width]."""

    def __init__(self, width: int, output_scale: float = 1.0) -> None:
        super().__init__()
        inner, self.rank = 2 * width, ceil(width / 16)
        self.norm = nn.RMSNorm(width, _EPSILON)
        self.input = nn.Linear(width, 2 * inner, bias=False)
        self.convolution = nn.Conv1d(inner, inner, _TAPS, groups=inner)
        self.selection = nn.Linear(inner, self.rank + 2 * _STATES, bias=False)
        self.step = nn.Linear(self.rank, inner)
        self.log_rates = nn.Parameter(torch.arange(1.0, _STATES + 1).log().repeat(inner, 1))
        self.skip = nn.Parameter(torch.ones(inner))
        self.output = nn.Linear(inner, width, bias=False)
        with torch.no_grad():
            self.step.bias.uniform_(log(1e-3), log(0.1)).exp_().expm1_().log_()  # before softplus
            self.output.weight.mul_(output_scale)

    def forward(self, hidden: Tensor) -> Tensor:
        values, gates = self.input(self.norm(hidden)).chunk(2, -1)
        values = F.silu(self.convolution(F.pad(values.mT, (_TAPS - 1, 0)))).permute(2, 0, 1)
        with torch.autocast(hidden.device.type, enabled=False):  # decays lie very close to 1
            mixed = self._state_space(values.to(self.skip.dtype).contiguous())
        return hidden + self.output(mixed.transpose(0, 1) * F.silu(gates))

    def _state_space(self, values: Tensor) -> Tensor:
        """Both `values` and the result are [time, batch, channels]."""
        steps, write, read = self.selection(values).split([self.rank, _STATES, _STATES], -1)
        steps = F.softplus(self.step(steps))
        decays = (steps[..., None] * -self.log_rates.exp()).exp()
        states = linear_scan(decays, (steps * values)[..., None] * write[:, :, None])
        return (states @ read[..., None])[..., 0] + self.skip * values


class XlsrMamba(XlsrDetector):
    """Reads the features forwards and backwards, and pools each reading by attention.

    Args:
        encoder: The pretrained model to tune.
        width: The width of the blocks.
        blocks: In each direction. The release has a sixth, whose output it never uses.
        window: The input length in samples.
    """

    def __init__(
        self, encoder: TunableEncoder, width: int = 144, blocks: int = 5, window: Samples = 66_800
    ) -> None:
        super().__init__(encoder, window)
        self.projection = nn.Linear(encoder.width, width)
        self.norm = nn.BatchNorm2d(1)
        self.dropout = nn.Dropout(0.1)
        self.columns = nn.ModuleList(
            nn.Sequential(*(MambaBlock(width, (blocks + 1) ** -0.5) for _ in range(blocks)))
            for _ in range(2)
        )
        self.last_norm = nn.RMSNorm(width, _EPSILON)
        self.pools = nn.ModuleList(nn.Linear(width, 1) for _ in range(2))
        self.join = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, 2)

    def classify(self, features: Tensor) -> Tensor:
        start = self.dropout(F.selu(self.norm(self.projection(features)[:, None])))[:, 0]
        start, pooled = start.to(self.join.weight.dtype), []  # autocast must not round residuals
        for column, pool, own in zip(self.columns, self.pools, (start, start.flip(1)), strict=True):
            # As released, the backward column too is added to the start in forward order.
            hidden = self.last_norm(start + column(own))
            pooled.append((pool(hidden).softmax(1) * hidden).sum(1))
        return self.output(self.dropout(self.join(torch.cat(pooled, 1))))
