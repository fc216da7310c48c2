"""A wav2vec 2.0 model as a part of a network that trains it."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, Self

from torch import Tensor, nn

from earmark_core.errors import EarmarkError
from earmark_core.units import Samples
from earmark_models.component import Component
from earmark_models.encoders.families import Wav2Vec2, family_of
from earmark_models.encoders.packed import is_pre_norm, stacked_states
from earmark_models.encoders.pretrained import build_empty, load_pretrained, plain_settings


class TunableEncoder(Component):
    """Every weight trains, with no masking, layer drop or dropout. Audio is not standardised.

    Args:
        name: A Hugging Face model id or a local folder.
        layers: How many of the layers to keep, from the first; by default all.
        architecture: Set by bundles, which hold the weights and so need no download.
    """

    model: Any

    def __init__(
        self, name: str, layers: int | None = None, architecture: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        if layers is not None and layers < 1:
            raise EarmarkError(f"the encoder needs at least one layer, not {layers}")
        if architecture is None:
            self.model, architecture = load_pretrained(name, layers)
        else:
            self.model = build_empty(architecture)
        config, front_end = self.model.config, architecture["front_end"]
        self.family = family_of(config, front_end)
        if not isinstance(self.family, Wav2Vec2) or getattr(config, "add_adapter", False):
            kinds = ", ".join(Wav2Vec2.model_types)
            raise EarmarkError(f"{name} cannot be tuned; use one of {kinds}, without adapters")
        self.name, self.layers = name, layers
        self.architecture = {"model": plain_settings(config), "front_end": front_end}
        self.sample_rate: int = front_end["sampling_rate"]
        self.width: int = config.hidden_size
        self.eval()

    def init_args(self) -> dict[str, Any]:
        return {"name": self.name, "layers": self.layers, "architecture": self.architecture}

    def train(self, mode: bool = True) -> Self:
        """Gradients flow in eval mode too, and the projection's dropout stays off."""
        return super().train(False)

    def frames(self, samples: Samples) -> int:
        return self.family.frames(samples)

    def layer_outputs(self, waveforms: Tensor) -> Iterator[Tensor]:
        """From [batch, samples] to each layer's raw output [batch, frames, width]."""
        return islice(stacked_states(self.model, waveforms), 1, None)

    def forward(self, waveforms: Tensor) -> Tensor:
        """The last layer's output, after any final norm."""
        (hidden,) = deque(self.layer_outputs(waveforms), maxlen=1)
        return self.model.encoder.layer_norm(hidden) if is_pre_norm(self.model) else hidden

    def drop_final_norm(self) -> None:
        """For a network that reads only raw outputs: weights with no gradient would stop DDP."""
        if is_pre_norm(self.model):
            self.model.encoder.layer_norm = nn.Identity()
