"""A vocoder's arguments, from the config beside its released weights. With none, the defaults."""

import inspect
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from earmark_core.errors import EarmarkError, some
from earmark_core.files import read_json
from earmark_models.tts.bigvgan import BigVGAN
from earmark_models.tts.vocos import Vocos

log = logging.getLogger(__name__)


def bigvgan_arguments(checkpoint: Path) -> dict[str, Any]:
    if not (path := _beside(checkpoint, "config.json")):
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


def vocos_arguments(checkpoint: Path) -> dict[str, Any]:
    if not (path := _beside(checkpoint, "config.yaml")):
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
    except (yaml.YAMLError, OSError) as error:
        raise EarmarkError(f"cannot read {path}: {error}") from None
    except (LookupError, TypeError, ValueError) as error:
        raise EarmarkError(f"{path} is not the config of a mel Vocos ({error!r})") from None
    return _checked(path, Vocos, arguments)


def _beside(checkpoint: Path, name: str) -> Path | None:
    found = (path for path in checkpoint.parent.iterdir() if path.name.casefold() == name)
    if (path := max(found, default=None)) is None:  # of several, the one in lower case
        log.warning("there is no %s beside %s, so the 24 kHz release is assumed", name, checkpoint)
    return path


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
    if others := [f"{key}={config[key]!r}" for key in supported if config[key] != supported[key]]:
        raise EarmarkError(f"{path} has settings that are not supported: {some(others)}")
