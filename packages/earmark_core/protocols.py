"""What a lower package may ask of a part that is supplied from above."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from earmark_core.clip import Clip
from earmark_core.units import Waveform


@runtime_checkable
class Transform(Protocol):
    """Changes a clip's audio, and keeps its spans true. Unit probes need its timing kept too."""

    def __call__(self, clip: Clip, rng: np.random.Generator) -> Clip:
        """All randomness comes from `rng`, which the caller seeds for each clip."""
        ...


class FeatureExtractor(Protocol):
    """A frozen model whose outputs can be cached."""

    sample_rate: int

    def fingerprint(self) -> str:
        """Changes whenever the features would."""
        ...

    def extract(self, waveforms: Sequence[Waveform]) -> list[NDArray[np.float32]]:
        """One [frames, width] array for each waveform."""
        ...


@runtime_checkable
class LayeredExtractor(FeatureExtractor, Protocol):
    """One whose features are layers of equal width, side by side."""

    def layer_fingerprints(self) -> list[str]:
        """A layer's fingerprint does not depend on which others are taken with it."""
        ...
