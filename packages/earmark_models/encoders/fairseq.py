"""wav2vec 2.0 as fairseq stores it inside other networks' checkpoints."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from earmark_models.weights import rename

_FRONT_END = {"sampling_rate": 16_000, "do_normalize": False}
BASE: dict[str, Any] = {"model": {"model_type": "wav2vec2"}, "front_end": _FRONT_END}
XLSR_300M: dict[str, Any] = {
    "model": {
        "model_type": "wav2vec2",
        "hidden_size": 1024,
        "num_hidden_layers": 24,
        "num_attention_heads": 16,
        "intermediate_size": 4096,
        "do_stable_layer_norm": True,
        "feat_extract_norm": "layer",
        "conv_bias": True,
    },
    "front_end": _FRONT_END,
}

_PRETRAINING = re.compile(r"mask_emb$|(quantizer|project_q|final_proj)\.")
_RENAMES = [
    (r"(conv_layers\.\d+)\.0\.", r"\1.conv."),
    (r"(conv_layers\.\d+)\.2\.(1\.)?", r"\1.layer_norm."),
    (r"^layer_norm", "feature_projection.layer_norm"),
    (r"^post_extract_proj", "feature_projection.projection"),
    (r"\.pos_conv\.0\.", ".pos_conv_embed.conv."),
    (r"\.weight_g$", ".parametrizations.weight.original0"),
    (r"\.weight_v$", ".parametrizations.weight.original1"),
    (r"\.self_attn\.", ".attention."),
    (r"\.self_attn_layer_norm\.", ".layer_norm."),
    (r"\.fc1\.", ".feed_forward.intermediate_dense."),
    (r"\.fc2\.", ".feed_forward.output_dense."),
    (r"^", "encoder.model."),
]


def split_encoder(
    released: Mapping[str, Tensor], prefix: str
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The tensors under `prefix`, named for a `TunableEncoder` called `encoder`; and the rest."""
    inside = {k.removeprefix(prefix): v for k, v in released.items() if k.startswith(prefix)}
    used = {k: v for k, v in inside.items() if not _PRETRAINING.match(k)}
    return rename(used, _RENAMES), {k: v for k, v in released.items() if not k.startswith(prefix)}
