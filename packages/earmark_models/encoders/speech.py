"""Chosen layers of any transformers speech encoder."""

from collections.abc import Iterator, Sequence
from itertools import chain
from math import ceil
from typing import Any

import torch
from torch import Tensor

from earmark_core.errors import EarmarkError
from earmark_core.files import digest
from earmark_core.grid import FrameGrid
from earmark_models.encoders.encoder import Encoder
from earmark_models.encoders.families import family_of
from earmark_models.encoders.skeleton import build_skeleton, has_skeleton
from earmark_models.threads import is_cpu_inference, spread

_LONGEST_PIECE = 30  # seconds: Whisper's limit, and attention's cost grows with the square
_DEPTH_KEYS = ("num_hidden_layers", "encoder_layers")
_BATCH_SECONDS = {"cpu": 8, "cuda": 240}


class SpeechEncoder(Encoder):
    """A frozen pretrained encoder, loaded and run only as far as one layer.

    Args:
        name: A Hugging Face model id or a local folder.
        layer: The layer whose raw output is taken, before any final norm; 0 is the first
            layer's input. Several layers lie side by side, in rising order.
        architecture: Set by bundles, which hold the weights and so need no download.
    """

    def __init__(
        self, name: str, layer: int | list[int], architecture: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.layers = sorted({layer} if isinstance(layer, int) else set(layer))
        if not self.layers or self.layers[0] < 0:
            raise EarmarkError(f"layers count from 0, and there must be one, unlike {layer}")
        if architecture is None:
            from earmark_models.encoders.pretrained import load_pretrained

            self.model, architecture = load_pretrained(name, self.layers[-1])
        elif has_skeleton(architecture["model"]):
            self.model = build_skeleton(architecture["model"])
        else:
            from earmark_models.encoders.pretrained import build_empty

            self.model = build_empty(architecture)
        self.name, self.layer, self.architecture = name, layer, architecture
        config: Any = self.model.config
        self.family = family_of(config, architecture["front_end"])
        self.sample_rate = rate = architecture["front_end"]["sampling_rate"]
        self.frame_grid = FrameGrid(self.family.centre / rate, self.family.hop / rate)
        self.width = config.hidden_size * len(self.layers)
        self.family.attach(self.model, self.layers)
        self.requires_grad_(False).eval()

    def init_args(self) -> dict[str, Any]:
        return {"name": self.name, "layer": self.layer, "architecture": self.architecture}

    def layer_fingerprints(self) -> list[str]:
        names = {module: f"{name}." for name, module in self.named_modules()}
        prefixes, weights = (
            [names[m] for m in self.family.layers(self.model)],
            self.weight_digests(),
        )
        settings = {k: v for k, v in self.architecture["model"].items() if k not in _DEPTH_KEYS}
        return [
            digest(
                *(settings, self.architecture["front_end"], layer),
                {k: v for k, v in weights.items() if not k.startswith(tuple(prefixes[layer:]))},
            )
            for layer in self.layers
        ]

    def forward(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        cut = [self._pieces(waveform) for waveform in waveforms]
        pieces = [piece for clip in cut for piece in clip]
        batches = list(self._batches(pieces))
        inputs = [[pieces[i] for i in batch] for batch in batches]
        each = spread if is_cpu_inference(self.device) else map
        features = dict(zip(chain(*batches), chain(*each(self._encode, inputs)), strict=True))
        in_order = (features.pop(i) for i in range(len(pieces)))
        return [torch.cat([next(in_order) for _ in clip]) for clip in cut]

    def _pieces(self, waveform: Tensor) -> list[Tensor]:
        """Even pieces whose frames, end to end, lie on the same grid as the whole clip's."""
        hop, reach = self.family.hop, self.family.reach
        count = ceil(len(waveform) / (_LONGEST_PIECE * self.sample_rate))
        size = ceil(len(waveform) / count / hop) * hop
        overlap = max(reach - hop, 0)
        starts = range(0, len(waveform) - reach + 1, size)
        return [waveform[start : start + size + overlap] for start in starts]

    def _batches(self, pieces: Sequence[Tensor]) -> Iterator[list[int]]:
        """Indices of pieces, from the longest down, so that the cores finish together."""
        budget = _BATCH_SECONDS.get(self.device.type, 24) * self.sample_rate * self.family.batches
        batch: list[int] = []
        for index in sorted(range(len(pieces)), key=lambda i: -len(pieces[i])):
            if batch and sum(len(pieces[i]) for i in (*batch, index)) > budget:
                yield batch
                batch = []
            batch.append(index)
        if batch:
            yield batch

    def _encode(self, pieces: Sequence[Tensor]) -> list[Tensor]:
        return self.family.encode(self.model, pieces, self.layers)
