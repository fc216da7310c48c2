"""The released checkpoints' names for things, and ours."""

import inspect
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor

from earmark_core.errors import EarmarkError, some
from earmark_models.importer import Importer
from earmark_models.records import read_json
from earmark_models.tts.bigvgan import BigVGAN
from earmark_models.tts.f5 import F5TTS, Variant
from earmark_models.tts.text import read_vocabulary
from earmark_models.tts.vocos import Vocos
from earmark_models.weights import read_weights, rename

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
    return rename(_without(state, r"^(initted|step)$|mel_spec\.mel_stft\."), _F5)


def adapt_bigvgan(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = _without(state, r"\.filter$")
    for name in [name.removesuffix("_v") for name in state if name.endswith(".weight_v")]:
        if f"{name}_g" in state:
            length, direction = state.pop(f"{name}_g").float(), state.pop(f"{name}_v").float()
            norm = torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True)
            state[name] = direction * (length / norm)
    return rename(state, _BIGVGAN)


def adapt_vocos(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return rename(_without(state, r"^feature_extractor\.mel_spec\.|istft\.window$"), _VOCOS)


def _without(state: Mapping[str, Tensor], pattern: str) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in state.items() if not re.search(pattern, name)}


def _f5_arguments(variant: Variant, checkpoint: Path, vocabulary: Path | None) -> dict[str, Any]:
    name, found = _F5_RELEASES.get(checkpoint.absolute().parent.name, ("", variant))
    if found != variant:
        raise EarmarkError(f"{checkpoint} is in the folder of another variant; import it as {name}")
    tokens = read_vocabulary(vocabulary or checkpoint.with_name("vocab.txt"))
    return {"variant": variant, "vocabulary": tokens}


def _bigvgan_arguments(checkpoint: Path) -> dict[str, Any]:
    path = checkpoint.with_name("config.json")
    if not path.is_file():
        return {}
    try:
        config = read_json(path)
        strides, dilations = config["upsample_rates"], config["resblock_dilation_sizes"]
        rate, n_fft = config["sampling_rate"], config["n_fft"]
        supported = {"resblock": "1", "activation": "snakebeta", "snake_logscale": True}
        supported |= {"fmin": 0, "fmax": config["fmax"] and rate / 2, "win_size": n_fft}
        supported["upsample_kernel_sizes"] = [2 * stride for stride in strides]
        supported["resblock_dilation_sizes"] = dilations[:1] * len(dilations)
        _require(path, config, supported)
        arguments = {
            "sample_rate": rate,
            "n_fft": n_fft,
            "bands": config["num_mels"],
            "width": config["upsample_initial_channel"],
            "strides": strides,
            "kernels": config["resblock_kernel_sizes"],
            "dilations": dilations[0],
            "final_bias": config.get("use_bias_at_final", True),
            "final_tanh": config.get("use_tanh_at_final", True),
        }
    except (LookupError, TypeError) as error:
        raise EarmarkError(f"{path} is not a BigVGAN config ({error!r})") from None
    return _checked(path, BigVGAN, arguments)


def _vocos_arguments(checkpoint: Path) -> dict[str, Any]:
    path = checkpoint.with_name("config.yaml")
    if not path.is_file():
        return {}
    try:
        config = yaml.safe_load(path.read_bytes())
        mel, body, head = (
            config[k]["init_args"] for k in ("feature_extractor", "backbone", "head")
        )
        frames = {"padding": "center", "n_fft": mel["n_fft"], "hop_length": mel["hop_length"]}
        _require(path, {"padding": "center", **mel}, frames)
        _require(path, {"padding": "same", **head}, frames)
        arguments = {
            "sample_rate": mel["sample_rate"],
            "n_fft": mel["n_fft"],
            "hop": mel["hop_length"],
            "bands": mel["n_mels"],
            "width": body["dim"],
            "inner_width": body["intermediate_dim"],
            "depth": body["num_layers"],
        }
    except (yaml.YAMLError, OSError, LookupError, TypeError, ValueError) as error:
        raise EarmarkError(f"{path} is not the config of a mel Vocos ({error!r})") from None
    return _checked(path, Vocos, arguments)


def _checked(path: Path, model: type, arguments: dict[str, Any]) -> dict[str, Any]:
    """Each must be what its default is: a switch, a positive size, or a list of sizes."""

    def like(value: Any, default: Any) -> bool:
        if isinstance(default, tuple):
            return isinstance(value, list) and bool(value) and all(like(own, 1) for own in value)
        return type(value) is type(default) and (isinstance(value, bool) or value > 0)

    known = inspect.signature(model).parameters
    if bad := [f"{k}={own!r}" for k, own in arguments.items() if not like(own, known[k].default)]:
        raise EarmarkError(f"{path} is damaged: it gives {some(bad)}")
    return arguments


def _require(path: Path, config: Mapping[str, Any], supported: Mapping[str, Any]) -> None:
    """Such settings leave the weights' shapes alone, and would only spoil the audio."""
    if others := [f"{key}={config[key]}" for key in supported if config[key] != supported[key]]:
        raise EarmarkError(f"{path} has settings that are not supported: {some(others)}")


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
        arguments=_bigvgan_arguments,
    ),
    "vocos": Importer(Vocos, adapt_vocos, arguments=_vocos_arguments),
}
