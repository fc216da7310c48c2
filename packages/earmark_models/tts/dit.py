"""F5-TTS's diffusion transformer.

It comes in three parts, since a sampler needs the first two only once: `context` of the text and
the prompt, `modulations` of the time, and `forward`. Padding never changes a clip's output.
"""

import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_TIME_FEATURES = 256
POSITION_GROUPS = 16


class TextBlock(nn.Module):
    """A ConvNeXt V2 block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv1d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.widen, self.narrow = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.gamma = nn.Parameter(torch.zeros(1, 1, 2 * width))
        self.beta = nn.Parameter(torch.zeros(1, 1, 2 * width))

    def forward(self, text: Tensor, real: Tensor) -> Tensor:
        hidden = F.gelu(self.widen(self.norm(self.mix((text * real).mT).mT)))
        response = torch.linalg.vector_norm(hidden * real, dim=1, keepdim=True)  # over time
        response = response / (response.mean(-1, keepdim=True) + 1e-6)
        return text + self.narrow(self.gamma * hidden * response + self.beta + hidden)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, rotary_heads: int) -> None:
        super().__init__()
        self.heads, self.rotary_heads = heads, rotary_heads
        self.modulation = _zeroed(nn.Linear(width, 6 * width))
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(
        self, hidden: Tensor, modulation: Tensor, turns: Tensor, mask: Tensor | None, dropout: float
    ) -> Tensor:
        shift, scale, gate, wide_shift, wide_scale, wide_gate = modulation.chunk(6, -1)
        attended = self._attend(_modulate(hidden, shift, scale), turns, mask)
        hidden = hidden + gate * F.dropout(attended, dropout)
        wide = F.gelu(self.widen(_modulate(hidden, wide_shift, wide_scale)), approximate="tanh")
        return hidden + wide_gate * self.narrow(F.dropout(wide, dropout))

    def _attend(self, hidden: Tensor, turns: Tensor, mask: Tensor | None) -> Tensor:
        if torch.is_autocast_enabled(hidden.device.type):  # one copy, and not one for each layer
            hidden = hidden.to(torch.get_autocast_dtype(hidden.device.type))
        query, key, value = (
            layer(hidden).unflatten(-1, (self.heads, -1))  # [batch, frames, heads, head width]
            for layer in (self.query, self.key, self.value)
        )
        attended = F.scaled_dot_product_attention(
            self._rotate(query, turns).transpose(1, 2),
            self._rotate(key, turns).transpose(1, 2),
            value.transpose(1, 2),
            None if mask is None else mask[:, None, None],
        )
        return self.out(attended.transpose(1, 2).flatten(2))

    def _rotate(self, heads: Tensor, turns: Tensor) -> Tensor:
        """Rotary positions, on adjacent pairs."""
        first, rest = heads.split([self.rotary_heads, self.heads - self.rotary_heads], 2)
        pairs = torch.view_as_complex(first.to(turns.dtype.to_real()).unflatten(-1, (-1, 2)))
        return torch.cat([torch.view_as_real(pairs * turns).flatten(-2).to(heads.dtype), rest], 2)


class DiT(nn.Module):
    frequencies: Tensor

    def __init__(
        self,
        tokens: int,
        bands: int,
        width: int,
        depth: int,
        heads: int,
        rotary_heads: int,
        text_width: int,
        text_depth: int,
        mask_filler: bool,
    ) -> None:
        super().__init__()
        self.bands, self.width, self.mask_filler = bands, width, mask_filler
        self.time = nn.Sequential(
            nn.Linear(_TIME_FEATURES, width), nn.SiLU(), nn.Linear(width, width)
        )
        self.embedding = nn.Embedding(tokens + 1, text_width)  # 0 is the filler
        self.text_blocks = nn.ModuleList(TextBlock(text_width) for _ in range(text_depth))
        self.input = nn.Linear(2 * bands + text_width, width)
        self.positions = nn.ModuleList(
            nn.Conv1d(width, width, 31, padding=15, groups=POSITION_GROUPS) for _ in range(2)
        )
        self.register_buffer("frequencies", _frequencies(width // heads))
        self.blocks = nn.ModuleList(Block(width, heads, rotary_heads) for _ in range(depth))
        self.modulation = _zeroed(nn.Linear(width, 2 * width))
        self.output = _zeroed(nn.Linear(width, bands))

    def context(self, prompts: Tensor, tokens: Tensor, mask: Tensor, with_text: Tensor) -> Tensor:
        """What the prompt and the text add to each frame's input, as [batch, frames, width].

        `prompts` are [batch, frames, bands], `tokens` and `mask` [batch, frames], and `with_text`
        [batch]; where that is False, the text is replaced by fillers.
        """
        real = mask[..., None]
        kept = (tokens != 0)[..., None] if self.mask_filler else real
        places = torch.arange(tokens.shape[1], device=tokens.device)
        angles = places[:, None] * _frequencies(self.embedding.embedding_dim, tokens.device)
        text = self.embedding(tokens * with_text[:, None])
        text = (text + torch.cat([angles.cos(), angles.sin()], -1)) * kept
        for block in self.text_blocks:
            text = block(text, real) * kept
        weight = self.input.weight[:, self.bands :]
        return F.linear(torch.cat([prompts, text], -1), weight, self.input.bias)

    def modulations(self, times: Tensor) -> Tensor:
        """Every layer's shifts, scales and gates, side by side, for each of `times` [count]."""
        half = _TIME_FEATURES // 2
        rates = torch.exp(torch.arange(half, device=times.device) * -math.log(1e4) / (half - 1))
        angles = 1000 * times[:, None] * rates
        time = F.silu(self.time(torch.cat([angles.sin(), angles.cos()], -1)))
        layers = [block.get_submodule("modulation") for block in self.blocks]
        return torch.cat([layer(time) for layer in (*layers, self.modulation)], -1)

    def forward(
        self,
        noisy: Tensor,
        context: Tensor,
        modulations: Tensor,
        mask: Tensor | None = None,
        dropout: float = 0.0,
        bfloat16: bool = False,
    ) -> Tensor:
        """The velocity at `noisy` [batch, frames, bands].

        `modulations` has one row, or one for each clip. `mask` [batch, frames] is False on padding.
        With `bfloat16`, the input, the output and the residual stream still keep their precision.
        """
        hidden = F.linear(noisy, self.input.weight[:, : self.bands]) + context
        *inner, last = modulations[:, None].split(6 * self.width, -1)
        angles = torch.arange(noisy.shape[1], device=noisy.device)[:, None, None] * self.frequencies
        turns = torch.complex(angles.cos(), angles.sin())  # [frames, 1, head width / 2]
        reduced = torch.autocast(noisy.device.type, torch.bfloat16, cache_enabled=False)
        with reduced if bfloat16 else nullcontext():
            local = hidden.mT
            for convolution in self.positions:
                local = F.mish(convolution(local if mask is None else local * mask[:, None]))
            hidden = hidden + local.mT
            for block, modulation in zip(self.blocks, inner, strict=True):
                hidden = block(hidden, modulation, turns, mask, dropout)
        scale, shift = last.chunk(2, -1)  # the opposite order to a block's
        return self.output(_modulate(hidden, shift, scale))


def _modulate(hidden: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, F.layer_norm(hidden, hidden.shape[-1:], eps=1e-6), 1 + scale)


def _frequencies(width: int, device: torch.device | None = None) -> Tensor:
    return 1 / 10_000 ** (torch.arange(0, width, 2, device=device) / width)


def _zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
