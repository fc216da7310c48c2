"""wav2vec 2.0's and WavLM's weights under transformers' names, for `packed` to run.

A bundle's frozen encoder needs no more than this, and importing transformers takes seconds.
"""

from math import log
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

_ACTIVATIONS = ("hidden_act", "feat_extract_activation")


def has_skeleton(settings: dict[str, Any]) -> bool:
    return (
        settings.get("model_type") in ("wav2vec2", "wavlm")
        and all(settings.get(key) == "gelu" for key in _ACTIVATIONS)
        and not (settings.get("add_adapter") or settings.get("adapter_attn_dim"))
    )


def build_skeleton(settings: dict[str, Any]) -> nn.Module:
    width, eps = settings["hidden_size"], settings["layer_norm_eps"]
    channels = settings["conv_dim"]
    layers = (
        _holder(
            attention=_Attention(settings, is_first=not number),
            layer_norm=nn.LayerNorm(width, eps),
            feed_forward=_holder(
                intermediate_dense=nn.Linear(width, settings["intermediate_size"]),
                intermediate_act_fn=nn.GELU(),
                output_dense=nn.Linear(settings["intermediate_size"], width),
            ),
            final_layer_norm=nn.LayerNorm(width, eps),
        )
        for number in range(settings["num_hidden_layers"])
    )
    projection = nn.Sequential()
    projection.add_module("layer_norm", nn.LayerNorm(channels[-1], eps))
    projection.add_module("projection", nn.Linear(channels[-1], width))
    convolutions = (_convolution(settings, number) for number in range(len(channels)))
    return _holder(
        config=SimpleNamespace(**settings),
        feature_extractor=_holder(conv_layers=nn.ModuleList(convolutions)),
        feature_projection=projection,
        encoder=_holder(
            pos_conv_embed=_Positions(settings),
            layer_norm=nn.LayerNorm(width, eps),
            layers=nn.ModuleList(layers),
        ),
    )


def _holder(**parts: Any) -> nn.Module:
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def _convolution(settings: dict[str, Any], number: int) -> nn.Module:
    inputs, outputs = [1, *settings["conv_dim"]][number : number + 2]
    shape = settings["conv_kernel"][number], settings["conv_stride"][number]
    layer = _holder(
        conv=nn.Conv1d(inputs, outputs, *shape, bias=settings["conv_bias"]), activation=nn.GELU()
    )
    if settings["feat_extract_norm"] == "layer":
        layer.layer_norm = nn.LayerNorm(outputs)
    elif not number:
        layer.layer_norm = nn.GroupNorm(outputs, outputs)
    return layer


class _Positions(nn.Module):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        width, kernel = settings["hidden_size"], settings["num_conv_pos_embeddings"]
        groups = settings["num_conv_pos_embedding_groups"]
        self.conv = nn.Conv1d(width, width, kernel, padding=kernel // 2, groups=groups)

    def forward(self, hidden: Tensor) -> Tensor:
        return nn.functional.gelu(self.conv(hidden.mT)[..., : hidden.shape[1]]).mT


class _Attention(nn.Module):
    def __init__(self, settings: dict[str, Any], is_first: bool) -> None:
        super().__init__()
        width, self.num_heads = settings["hidden_size"], settings["num_attention_heads"]
        for name in ("k_proj", "v_proj", "q_proj", "out_proj"):
            self.add_module(name, nn.Linear(width, width))
        if settings["model_type"] == "wavlm":
            self.gru_rel_pos_const = nn.Parameter(torch.ones(1, self.num_heads, 1, 1))
            self.gru_rel_pos_linear = nn.Linear(width // self.num_heads, 8)
            if is_first:
                self.rel_attn_embed = nn.Embedding(settings["num_buckets"], self.num_heads)
                self.furthest = settings["max_bucket_distance"]

    def compute_bias(self, queries: int, keys: int) -> Tensor:
        """Each direction has a bucket for each near distance, and logarithmic ones beyond."""
        side = self.rel_attn_embed.num_embeddings // 2
        near, device = side // 2, self.rel_attn_embed.weight.device
        offsets = torch.arange(keys, device=device) - torch.arange(queries, device=device)[:, None]
        distances = offsets.abs()
        beyond = (distances.clamp(min=near).float() / near).log() / log(self.furthest / near)
        far = (near + beyond * (side - near)).long().clamp(max=side - 1)
        buckets = distances.where(distances < near, far) + side * (offsets > 0)
        return self.rel_attn_embed(buckets).permute(2, 0, 1)
