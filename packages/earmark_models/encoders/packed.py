"""The forward pass of wav2vec 2.0 and its kin, over transformers' own modules.

Clips lie end to end as [frames, width]. Matrix products then see no padding and no transposes,
and only group norm, the positional convolution and attention go clip by clip. There is no masking,
layer drop or dropout in the layers, also when gradients flow.
"""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark_core.units import Samples
from earmark_models.threads import is_cpu_inference

_STRETCH = 80  # frames


def hidden_states(model: Any, waveforms: Sequence[Tensor], layers: int) -> Iterator[list[Tensor]]:
    """Yield each clip's input to the first layer, and then its output from each layer."""
    frames = [clip[None] for clip in _convolutions(model.feature_extractor, waveforms)]
    for stacks in _transformer(model, frames, layers):
        yield [stack[0] for stack in stacks]


def stacked_states(model: Any, waveforms: Tensor) -> Iterator[Tensor]:
    """The same for clips of one length [batch, samples], as [batch, frames, width]."""
    if is_cpu_inference(waveforms.device):
        frames = torch.stack([*_convolutions(model.feature_extractor, waveforms.unbind())])
    else:
        frames = model.feature_extractor(waveforms).mT
    return (stack for (stack,) in _transformer(model, [frames], len(model.encoder.layers)))


def _transformer(model: Any, stacks: Sequence[Tensor], layers: int) -> Iterator[list[Tensor]]:
    """Each stack is [clips, frames, channels]."""
    encoder, pre_norm = model.encoder, is_pre_norm(model)
    shapes = [stack.shape[:2] for stack in stacks]
    hidden = model.feature_projection(_pack(stacks))
    hidden = hidden[0] if isinstance(hidden, tuple) else hidden
    hidden = hidden + _pack(map(encoder.pos_conv_embed, _unpack(hidden, shapes)))
    hidden = hidden if pre_norm else encoder.layer_norm(hidden)
    yield _unpack(hidden, shapes)
    first, longest = encoder.layers[0].attention, max(frames for _, frames in shapes)
    bias = first.compute_bias(longest, longest) if hasattr(first, "rel_attn_embed") else None
    for layer in encoder.layers[:layers]:
        if pre_norm:
            hidden = hidden + _attention(layer.attention, layer.layer_norm(hidden), shapes, bias)
            hidden = hidden + _feed_forward(layer.feed_forward, layer.final_layer_norm(hidden))
        else:
            hidden = layer.layer_norm(hidden + _attention(layer.attention, hidden, shapes, bias))
            hidden = layer.final_layer_norm(hidden + _feed_forward(layer.feed_forward, hidden))
        yield _unpack(hidden, shapes)


def is_pre_norm(model: Any) -> bool:
    """Whether the encoder's own norm follows its last layer, and does not precede its first."""
    return getattr(model.config, "do_stable_layer_norm", False)


def _pack(stacks: Iterable[Tensor]) -> Tensor:
    return torch.cat([stack.flatten(0, 1) for stack in stacks])


def _unpack(hidden: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
    parts = hidden.split([shape.numel() for shape in shapes])
    return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]


def _linear(layer: nn.Linear, hidden: Tensor) -> Tensor:
    return _product(hidden, layer.weight, layer.bias)


def _product(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if is_cpu_inference(hidden.device) and torch.backends.mkldnn.is_available():
        # oneDNN is up to a quarter faster than the BLAS behind `F.linear` on AMD processors.
        return torch.ops.mkldnn._linear_pointwise(hidden, weight, bias, "none", [], "")
    return F.linear(hidden, weight, bias)


def _convolutions(encoder: Any, waveforms: Sequence[Tensor]) -> Iterator[Tensor]:
    """On a CPU a stretch of a clip passes all layers at once, so that it stays in the cache."""
    layers = list(encoder.conv_layers)
    weights = [(layer.conv.weight.transpose(1, 2).flatten(1), layer.conv.bias) for layer in layers]
    hop, reach = geometry([(*layer.conv.kernel_size, *layer.conv.stride) for layer in layers])
    for waveform in waveforms:
        if isinstance(norm := getattr(layers[0], "layer_norm", None), nn.GroupNorm):
            patches = _patches(layers[0].conv, waveform)
            weights[0] = _fold_group_norm(patches, layers[0].conv.weight[:, 0], norm)
        frames = (len(waveform) - reach) // hop + 1
        size = hop * (frames if waveform.is_cuda else ceil(frames / ceil(frames / _STRETCH)))
        parts = []
        for start in range(0, frames * hop, size):
            hidden = waveform[start : start + size + reach - hop]
            for layer, (weight, bias) in zip(layers, weights, strict=True):
                hidden = _product(_patches(layer.conv, hidden).contiguous(), weight, bias)
                if isinstance(norm := getattr(layer, "layer_norm", None), nn.LayerNorm):
                    hidden = norm(hidden)
                hidden = layer.activation(hidden)
            parts.append(hidden)
        yield torch.cat(parts)


def geometry(kernels_and_strides: Iterable[tuple[int, ...]]) -> tuple[Samples, Samples]:
    """The step between the frames of stacked convolutions, and the samples that each covers."""
    hop = reach = 1
    for kernel, stride in kernels_and_strides:
        reach += (kernel - 1) * hop
        hop *= stride
    return hop, reach


def _patches(conv: nn.Conv1d, hidden: Tensor) -> Tensor:
    """Consecutive frames lie side by side in memory, so a convolution is a matrix product."""
    (kernel,), (stride,), channels = conv.kernel_size, conv.stride, conv.in_channels
    return hidden.reshape(-1).unfold(0, kernel * channels, stride * channels)


def _fold_group_norm(patches: Tensor, weight: Tensor, norm: nn.GroupNorm) -> tuple[Tensor, Tensor]:
    """Each channel is normalised over time, and its moments follow from the patches' own."""
    samples, exact = patches.double(), weight.double()
    variance = ((exact @ samples.T.cov(correction=0)) * exact).sum(1)
    scaled = exact * (norm.weight / (variance + norm.eps).sqrt())[:, None]
    return scaled.to(weight.dtype), (norm.bias - scaled @ samples.mean(0)).to(weight.dtype)


def _attention(
    module: Any, hidden: Tensor, shapes: list[torch.Size], bias: Tensor | None
) -> Tensor:
    def by_clip(values: Tensor) -> list[Tensor]:  # each [clips, heads, frames, width]
        stacks = _unpack(values.unflatten(1, (module.num_heads, -1)), shapes)
        return [stack.transpose(1, 2) for stack in stacks]

    projected = [by_clip(_linear(p, hidden)) for p in (module.q_proj, module.k_proj, module.v_proj)]
    attended = []
    for query, key, value, heads in zip(*projected, by_clip(hidden), strict=True):
        mask, frames = None, heads.shape[2]
        if bias is not None:  # WavLM gates its relative position bias by each frame's content
            gates = module.gru_rel_pos_linear(heads).unflatten(-1, (2, 4)).sum(-1).sigmoid()
            gate = gates[..., :1] * (gates[..., 1:] * module.gru_rel_pos_const - 1) + 2
            mask = gate * bias[:, :frames, :frames]
        stack = F.scaled_dot_product_attention(query, key, value, mask)
        attended.append(stack.transpose(1, 2).flatten(2))
    return _linear(module.out_proj, _pack(attended))


def _feed_forward(module: Any, hidden: Tensor) -> Tensor:
    wide = module.intermediate_act_fn(_linear(module.intermediate_dense, hidden))
    return _linear(module.output_dense, wide)
