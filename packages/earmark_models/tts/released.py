"""The released checkpoints' names for things, and ours."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from earmark_core.errors import EarmarkError
from earmark_models.importer import Importer
from earmark_models.tts.bigvgan import BigVGAN
from earmark_models.tts.f5 import F5TTS, Variant
from earmark_models.tts.text import read_vocabulary
from earmark_models.tts.vocoder_configs import bigvgan_arguments, vocos_arguments
from earmark_models.tts.vocos import Vocos
from earmark_models.weights import read_weights, rename, without

_CONVNEXT = [(r"\.dwconv\.", ".mix."), (r"\.pwconv1\.", ".widen."), (r"\.pwconv2\.", ".narrow.")]
_F5 = [
    (r"^(ema_model\.)?transformer\.", "dit."),
    (r"time_embed\.time_mlp", "time"),
    (r"text_embed\.text_embed", "embedding"),
    (r"text_embed\.|grn\.", ""),
    (r"input_embed\.proj", "input"),
    (r"input_embed\.conv_pos_embed\.conv1d\.0", "positions.0"),
    (r"input_embed\.conv_pos_embed\.conv1d\.2", "positions.1"),
    (r"rotary_embed\.inv_freq", "frequencies"),
    (r"transformer_blocks", "blocks"),
    (r"(attn_norm|norm_out)\.linear", "modulation"),
    (r"attn\.to_q\.", "query."),
    (r"attn\.to_k\.", "key."),
    (r"attn\.to_v\.", "value."),
    (r"attn\.to_out\.0", "out"),
    (r"ff\.ff\.0\.0", "widen"),
    (r"ff\.ff\.2", "narrow"),
    (r"proj_out", "output"),
    *_CONVNEXT,
]
_BIGVGAN = [
    (r"^conv_pre", "input"),
    (r"^ups\.(\d+)\.0", r"upsamplers.\1"),
    (r"^resblocks", "blocks"),
    (r"convs1", "dilated"),
    (r"convs2", "plain"),
    (r"\.act\.", "."),
    (r"^activation_post", "activation"),
    (r"^conv_post", "output"),
]
_VOCOS = [
    (r"^backbone\.embed", "input"),
    (r"^backbone\.norm", "first_norm"),
    (r"^backbone\.convnext", "blocks"),
    (r"^backbone\.final_layer_norm", "last_norm"),
    (r"^head\.out", "output"),
    *_CONVNEXT,
]
# The three have the same keys and shapes, so only the folder's name can tell them apart.
_F5_RELEASES: dict[str, tuple[str, Variant]] = {
    "F5TTS_Base_bigvgan": ("f5-tts-bigvgan", "bigvgan"),
    "F5TTS_Base": ("f5-tts-vocos", "vocos"),
    "F5TTS_v1_Base": ("f5-tts-v1", "v1"),
}


def adapt_f5(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return rename(without(state, r"^(initted|step)$|mel_spec\.mel_stft\."), _F5)


def adapt_bigvgan(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = without(state, r"\.filter$")
    for name in [name.removesuffix("_v") for name in state if name.endswith(".weight_v")]:
        if f"{name}_g" in state:
            length, direction = state.pop(f"{name}_g").float(), state.pop(f"{name}_v").float()
            norm = torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True)
            state[name] = direction * (length / norm)
    return rename(state, _BIGVGAN)


def adapt_vocos(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return rename(without(state, r"^feature_extractor\.mel_spec\.|istft\.window$"), _VOCOS)


def _f5_arguments(variant: Variant, checkpoint: Path, vocabulary: Path | None) -> dict[str, Any]:
    name, found = _F5_RELEASES.get(checkpoint.absolute().parent.name, ("", variant))
    if found != variant:
        raise EarmarkError(f"{checkpoint} is in the folder of another variant; import it as {name}")
    tokens = read_vocabulary(vocabulary or checkpoint.with_name("vocab.txt"))
    return {"variant": variant, "vocabulary": tokens}


IMPORTERS = {
    **{
        name: Importer(
            F5TTS,
            adapt_f5,
            "Emilia, English and Chinese",
            read=partial(read_weights, inside="ema_model_state_dict"),
            arguments=partial(_f5_arguments, variant),
            files=("vocabulary",),
        )
        for name, variant in _F5_RELEASES.values()
    },
    "bigvgan": Importer(
        BigVGAN,
        adapt_bigvgan,
        read=partial(read_weights, inside="generator"),
        arguments=bigvgan_arguments,
    ),
    "vocos": Importer(Vocos, adapt_vocos, arguments=vocos_arguments),
}
