"""MS-CLAP 2023's audio encoder, and its released file's names for things."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark_core.errors import EarmarkError
from earmark_models.clap.encoder import ClapEncoder, Precision
from earmark_models.clap.htsat import Htsat
from earmark_models.importer import Importer
from earmark_models.weights import load_strictly, rename, without

HUB_FILE = ("microsoft/msclap", "CLAP_weights_2023.pth")

_FFT, _HOP, _BANDS = 1024, 320, 64
_CROP, _CROP_STARTS = 689, (0, 344)  # frames; 7 s at 48 kHz is more than the model takes at once


class MsClap(ClapEncoder):
    """The path on which the temporal-coherence experts were trained.

    Audio at 48 kHz is repeated to 7 s and not resampled, although the `msclap` package reads
    files at 44.1 kHz. `config` overrides fields of transformers' `ClapAudioConfig`.
    """

    mel: Tensor

    def __init__(
        self, precision: Precision = "auto", width: int = 1024, config: dict[str, Any] | None = None
    ) -> None:
        import transformers  # slow, and every `earmark import` loads this module

        super().__init__(7.0, precision)
        settings = transformers.ClapAudioConfig(**(config or {}), enable_fusion=False)
        self.model, self.width = transformers.ClapAudioModel(settings), width
        self.linear1 = nn.Linear(self.swin().num_features, width, bias=False)
        self.linear2 = nn.Linear(width, width, bias=False)
        self.layer_norm = nn.LayerNorm(width)
        self.register_buffer("mel", torch.zeros(_FFT // 2 + 1, _BANDS))  # in the released file
        self.requires_grad_(False).eval()

    def swin(self) -> Any:
        return self.model.audio_encoder

    def embed(self, pieces: Sequence[Tensor], htsat: Htsat) -> Tensor:
        log_mels = [self._log_mel(piece) for piece in pieces]
        crops = [frames[start : start + _CROP] for frames in log_mels for start in _CROP_STARTS]
        first = self.linear1(htsat(torch.stack(crops)).unflatten(0, (len(pieces), -1)).mean(1))
        return self.layer_norm(first + self.linear2(F.gelu(first)))

    def _log_mel(self, piece: Tensor) -> Tensor:
        """The frames that the crops need. Those of a repeated piece repeat too."""
        frames = torch.arange(_CROP_STARTS[-1] + _CROP, device=piece.device)
        edge = -(-_FFT // 2 // _HOP)  # frames that reach into the reflected start
        if len(piece) % _HOP == 0:
            frames = torch.where(
                frames < edge, frames, (frames - edge) % (len(piece) // _HOP) + edge
            )
        samples = int(frames.max()) * _HOP + _FFT // 2
        tiled = piece.repeat(-(-samples // len(piece)))[:samples]
        windows = F.pad(tiled[None], (_FFT // 2, 0), "reflect")[0].unfold(0, _FFT, _HOP)
        spectra = torch.fft.rfft(windows * torch.hann_window(_FFT, device=piece.device))
        power = spectra.real.square() + spectra.imag.square()
        return 10 * (power @ self.mel).clamp(min=1e-10).log10()[frames]


_UNUSED = r"^(?!audio_encoder\.)|attn_mask$|htsat\.(tscam_conv|head|spectrogram_extractor)\."
_RENAMES = [
    (r"^audio_encoder\.projection\.", ""),
    (r"^audio_encoder\.base\.htsat\.logmel_extractor\.melW", "mel"),
    (r"^audio_encoder\.base\.htsat\.", "model.audio_encoder."),
    (r"\.bn0\.", ".batch_norm."),
    (r"\.norm1\.", ".layernorm_before."),
    (r"\.norm2\.", ".layernorm_after."),
    (r"\.attn\.proj\.", ".attention.output.dense."),
    (r"\.attn\.", ".attention.self."),
    (r"\.mlp\.fc1\.", ".intermediate.dense."),
    (r"\.mlp\.fc2\.", ".output.dense."),
]


def download() -> MsClap:
    """The released encoder, from the Hugging Face hub or its cache."""
    from huggingface_hub import hf_hub_download

    try:
        path = Path(hf_hub_download(*HUB_FILE))
    except OSError as error:
        raise EarmarkError(
            f"cannot fetch {'/'.join(HUB_FILE)} ({type(error).__name__}); give a copy to "
            "`earmark import msclap`, and pass the result as --embedder"
        ) from None
    encoder = MsClap()
    load_strictly(encoder, adapt(read_released(path)), path)
    return encoder


def read_released(path: Path) -> dict[str, Tensor]:
    """The released file holds its state dict under `model`."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True)["model"])
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise EarmarkError(
            f"{path} is not {HUB_FILE[1]}, or holds more than tensors ({type(error).__name__})"
        ) from None


def adapt(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = rename(without(released, _UNUSED), _RENAMES)
    for name in [name for name in state if ".qkv." in name]:
        for role, part in zip(("query", "key", "value"), state.pop(name).chunk(3), strict=True):
            state[name.replace("qkv", role)] = part
    return state


IMPORTERS = {"msclap": Importer(MsClap, adapt, read=read_released)}
