"""Building a transformers model with only the layers that are needed."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch import nn
from transformers.initialization import no_init_weights

from earmark_core.errors import EarmarkError, some

log = logging.getLogger(__name__)

# transformers would otherwise ask a web service to convert any repository without safetensors.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

_TRAINING_ONLY = "masked_spec_embed"
# These can name code to fetch and run, or only say where the model came from.
_UNSAFE_KEYS = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config")


def load_pretrained(name: str, layers: int | None) -> tuple[nn.Module, dict[str, Any]]:
    """The first layers of a hub or local model, or all, and an architecture that rebuilds them."""
    try:
        with quiet():
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            depth = config.num_hidden_layers
            layers = depth if layers is None else layers
            if not 0 <= layers <= depth:
                raise EarmarkError(f"{name} has the layers 0 to {depth}, and no layer {layers}")
            config.num_hidden_layers = max(layers, 1)
            if config.is_encoder_decoder:
                config.decoder_layers = 0
            architecture = {"model": plain_settings(config), "front_end": _front_end(name, config)}
            model, report = transformers.AutoModel.from_pretrained(
                name,
                config=_config(architecture["model"]),
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
            )
    except (OSError, ValueError, RuntimeError) as error:
        raise EarmarkError(f"cannot load the encoder {name!r}: {error}") from None
    if missing := sorted(key for key in report["missing_keys"] if _TRAINING_ONLY not in key):
        raise EarmarkError(f"{name} lacks {len(missing)} of the encoder's weights: {some(missing)}")
    return _encoder_of(model), architecture


def build_empty(architecture: dict[str, Any]) -> nn.Module:
    """The same model, for a bundle to fill with its weights."""
    with quiet(), no_init_weights():
        config = _config(architecture["model"])
        return _encoder_of(transformers.AutoModel.from_config(config, trust_remote_code=False))


def _config(settings: dict[str, Any]) -> Any:
    return transformers.AutoConfig.for_model(**safe_settings(settings))


def plain_settings(settings: Any) -> dict[str, Any]:
    return safe_settings(json.loads(json.dumps(settings.to_dict(), default=str)))


def safe_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in settings.items()
        if not key.startswith("_") and key not in (*_UNSAFE_KEYS, "transformers_version", "dtype")
    }


def _front_end(name: str, config: Any) -> dict[str, Any]:
    try:
        return plain_settings(
            transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
        )
    except OSError:
        if not (os.path.isdir(name) and hasattr(config, "conv_kernel")):  # noqa: PTH112
            raise
    # Models whose convolutions use layer norm are by convention trained on standardised audio.
    standardise = getattr(config, "feat_extract_norm", "layer") == "layer"
    log.warning("%s has no preprocessor_config.json; assuming do_normalize=%s", name, standardise)
    return {"sampling_rate": 16_000, "do_normalize": standardise}


def _encoder_of(model: Any) -> nn.Module:
    if hasattr(model, _TRAINING_ONLY):  # often absent from the file, and then random
        delattr(model, _TRAINING_ONLY)
    return model.get_encoder() if model.config.is_encoder_decoder else model


@contextmanager
def quiet() -> Iterator[None]:
    """Leaving out layers is intended, and missing weights are checked here."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
