"""What a channel asks of a codec."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from earmark_audio.pcm import Pcm
from earmark_core.errors import EarmarkError
from earmark_core.units import Samples

Lost: TypeAlias = NDArray[np.bool_]


class MissingCodecError(EarmarkError):
    """A codec's library or program is not installed."""


class Codec(ABC):
    """An encoder and its decoder. The constructor's typed parameters are a spec's options.

    One object serves every clip and thread, so all coding state belongs inside `round_trip`.
    """

    sample_rate: int
    delay: Samples = 0  # by which the decoded audio lags; the channel removes it
    conceals: ClassVar[bool] = False  # if not, `loss` is refused

    @property
    def packet_size(self) -> Samples:
        return self.sample_rate // 50

    @classmethod
    def settings(cls) -> Mapping[str, int]:
        """The options that select each quality on offer, and its bits per second."""
        return {}

    def check_concealment(self) -> None:  # noqa: B027
        """Raise `MissingCodecError` if concealment needs something that is not installed."""

    @abstractmethod
    def round_trip(self, packets: Pcm, lost: Lost) -> Pcm:
        """Encode each row of `packets`, drop the `lost` ones, and decode as many samples.

        `packets` is contiguous and may be overwritten.
        """


def kilo(number: int) -> str:
    """12650 as `12.65k`."""
    return f"{number / 1000:.15g}k" if number >= 1000 else str(number)


def bitrate_settings(bitrates: Collection[int]) -> dict[str, int]:
    return {f"bitrate={kilo(bitrate)}": bitrate for bitrate in bitrates}


def require(option: str, value: int, allowed: Collection[int], when: str = "") -> None:
    if value in allowed:
        return
    if isinstance(allowed, range):
        choices = f"from {kilo(allowed[0])} to {kilo(allowed[-1])}"
    else:
        choices = "one of " + ", ".join(map(kilo, allowed))
    raise EarmarkError(f"{option} must be {choices}{when}, not {kilo(value)}")
