"""How each family of transformers speech models takes its input and spaces its frames."""

from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils import parametrize

from earmark_core.errors import EarmarkError
from earmark_core.units import Samples
from earmark_models.encoders.packed import geometry, hidden_states

_captured: ContextVar[list[Tensor]] = ContextVar("captured")  # each thread has its own


class _LayerReached(Exception):
    """Ends a forward pass, since nothing after the last chosen layer is needed."""


def _capture(is_last: bool, _layer: object, inputs: Any, output: Any = None) -> None:
    hidden = inputs if output is None else output
    _captured.get().append(hidden[0] if isinstance(hidden, tuple) else hidden)
    if is_last:
        raise _LayerReached


class Family:
    """Frame k is centred on sample `centre + k * hop`, and ends at `reach + k * hop`."""

    hop: Samples
    reach: Samples
    centre: float
    batches = False  # whether `encode` takes several waveforms

    def layers(self, model: Any) -> Any:
        return model.encoder.layers

    def frames(self, samples: Samples) -> int:
        return (samples - self.reach) // self.hop + 1

    def attach(self, model: Any, layers: Sequence[int]) -> None:
        """Collect these layers' outputs, before any final norm, and stop after the last."""
        for layer in layers:
            module = self.layers(model)[max(layer - 1, 0)]
            register = module.register_forward_hook if layer else module.register_forward_pre_hook
            register(partial(_capture, layer == layers[-1]))

    def encode(
        self, model: Any, waveforms: Sequence[Tensor], layers: Sequence[int]
    ) -> list[Tensor]:
        (waveform,), token = waveforms, _captured.set(states := list[Tensor]())
        with suppress(_LayerReached):
            self.run(model, waveform)
        _captured.reset(token)
        return [torch.cat(states, dim=-1)[0, : self.frames(len(waveform))]]

    def run(self, model: Any, waveform: Tensor) -> None:
        raise NotImplementedError


class RawAudio(Family):
    """Any model that starts with wav2vec 2.0's convolutions, one clip at a time.

    Padding would leak through the stacked or depthwise convolutions that some of them have.
    """

    def __init__(self, config: Any, front_end: dict[str, Any]) -> None:
        self.standardise = front_end["do_normalize"]
        pooling = getattr(config, "squeeze_factor", 1)  # SEW's layers run at a lower rate
        convolutions = zip(config.conv_kernel, config.conv_stride, strict=True)
        self.hop, self.reach = geometry([*convolutions, (pooling, pooling)])
        self.centre = self.reach / 2

    def layers(self, model: Any) -> Any:
        encoder = model.encoder
        return encoder.layers if hasattr(encoder, "layers") else encoder.encoder.layer  # SEW-D

    def scaled(self, waveform: Tensor) -> Tensor:
        return F.layer_norm(waveform, waveform.shape, eps=1e-7) if self.standardise else waveform

    def run(self, model: Any, waveform: Tensor) -> None:
        model(self.scaled(waveform)[None])


class Wav2Vec2(RawAudio):
    """The models whose layers are wav2vec 2.0's own, or WavLM's."""

    model_types = ("wav2vec2", "wavlm", "hubert", "unispeech", "unispeech-sat")
    batches = True

    def attach(self, model: Any, layers: Sequence[int]) -> None:
        """Work out the positional convolution's normalised weight once.

        In float32 its last bit would vary with the thread count, and the fingerprint with it.
        """
        convolution = model.encoder.pos_conv_embed.conv
        if parametrize.is_parametrized(convolution):
            with torch.enable_grad():  # or the weight would become a buffer
                parametrize.remove_parametrizations(convolution.double().requires_grad_(), "weight")
            convolution.float()

    def encode(
        self, model: Any, waveforms: Sequence[Tensor], layers: Sequence[int]
    ) -> list[Tensor]:
        states = enumerate(hidden_states(model, [*map(self.scaled, waveforms)], layers[-1]))
        chosen = (clips for layer, clips in states if layer in layers)
        return [torch.cat(clip, dim=-1) for clip in zip(*chosen, strict=True)]


class Whisper(Family):
    """Every input is padded to 30 s, as in Whisper's training."""

    def __init__(self, front_end: dict[str, Any]) -> None:
        import transformers

        self.extractor = transformers.WhisperFeatureExtractor(**{**front_end, "dither": 0.0})
        self.hop, self.reach, self.centre = 2 * self.extractor.hop_length, 1, 0

    def layers(self, model: Any) -> Any:
        return model.layers

    def run(self, model: Any, waveform: Tensor) -> None:
        model(_spectrogram(self.extractor, waveform))


class Wav2Vec2Bert(Family):
    """Filter banks of 25 ms every 10 ms, stacked in pairs."""

    def __init__(self, front_end: dict[str, Any]) -> None:
        import transformers

        self.extractor = transformers.SeamlessM4TFeatureExtractor(**front_end)
        self.hop = 160 * self.extractor.stride
        self.reach = 400 + self.hop - 160
        self.centre = self.reach / 2

    def run(self, model: Any, waveform: Tensor) -> None:
        model(_spectrogram(self.extractor, waveform)[:, : self.frames(len(waveform))])


def _spectrogram(extractor: Any, waveform: Tensor) -> Tensor:
    inputs = extractor(waveform.cpu().numpy(), sampling_rate=extractor.sampling_rate)
    return torch.as_tensor(inputs["input_features"][0], device=waveform.device)[None]


def family_of(config: Any, front_end: dict[str, Any]) -> Family:
    kind = config.model_type
    if kind in Wav2Vec2.model_types and not getattr(config, "adapter_attn_dim", None):
        return Wav2Vec2(config, front_end)
    if kind == "whisper":
        return Whisper(front_end)
    if kind == "wav2vec2-bert":
        return Wav2Vec2Bert(front_end)
    if hasattr(config, "conv_kernel") and hasattr(config, "conv_stride"):
        return RawAudio(config, front_end)
    raise EarmarkError(
        f"a {kind} model is not a speech encoder whose frame times are known; "
        "wrap it in a subclass of earmark_models.encoders.encoder.Encoder"
    )
