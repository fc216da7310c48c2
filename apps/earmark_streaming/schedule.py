"""The prefix lengths at which a call is scored."""

from dataclasses import dataclass

from earmark_core.errors import EarmarkError
from earmark_core.units import Samples, Seconds, to_samples
from earmark_models.detector import Detector

_LIMIT = 4.0375  # seconds: the window of the ASVspoof baselines
_MOST_STEPS = 256


@dataclass(frozen=True)
class Schedule:
    sample_rate: int
    ends: tuple[Samples, ...]

    @classmethod
    def of(
        cls, detector: Detector, step: Seconds = 0.25, limit: Seconds | None = None
    ) -> "Schedule":
        """Every `step` up to `limit`, which is by default the detector's window, or 4.04 s."""
        if not detector.streams:
            raise EarmarkError(
                f"{type(detector).__name__} judges whole clips, and cannot be streamed: "
                "a short or tiled prefix would give it false evidence"
            )
        rate = detector.sample_rate
        last = to_samples(limit, rate) if limit else detector.window or to_samples(_LIMIT, rate)
        if last > (detector.window or last):
            raise EarmarkError(f"the detector hears only {detector.window} samples, not {last}")
        size = to_samples(step, rate)
        if not 0 < size <= last <= _MOST_STEPS * size:
            raise EarmarkError(
                f"a step of {step} s must go into the limit 1 to {_MOST_STEPS} times"
            )
        return cls(rate, (*range(size, last - size // 2, size), last))

    @property
    def seconds(self) -> list[Seconds]:
        return [end / self.sample_rate for end in self.ends]

    def for_clip(self, samples: Samples) -> list[Samples]:
        """A clip that ends early takes the next step with the audio that it has."""
        return [end for end in self.ends[:-1] if end < samples] + [min(samples, self.ends[-1])]
