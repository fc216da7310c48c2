"""Transforms that keep a detector from leaning on silence, duration or a quiet background."""

from dataclasses import dataclass

import numpy as np

from earmark_audio.effects import add_noise, speech_bounds
from earmark_audio.windows import excerpt, random_crop
from earmark_core.clip import Clip
from earmark_core.errors import EarmarkError
from earmark_core.units import Seconds, to_samples


@dataclass(frozen=True)
class RandomExcerpt:
    """Takes a stretch of random length. That of a partial fake holds some of the fake.

    Args:
        shortest: Seconds.
        longest: Seconds.
        trimmed: The share of clips that first lose the silence at both ends.
        prefixes: The share of stretches that begin where the clip then does.
    """

    shortest: Seconds = 0.5
    longest: Seconds = 2.0
    trimmed: float = 0.0
    prefixes: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.shortest <= self.longest:
            raise EarmarkError(f"no excerpt lasts from {self.shortest} to {self.longest} s")

    def __call__(self, clip: Clip, rng: np.random.Generator) -> Clip:
        rate = clip.sample_rate
        size = to_samples(rng.uniform(self.shortest, self.longest), rate)
        if rng.random() < self.trimmed:
            start, stop = speech_bounds(clip.audio, rate)
            speech = excerpt(clip, start, stop - start)
            if speech.duration >= self.shortest and speech.info.label == clip.info.label:
                clip = speech
        if rng.random() < self.prefixes:
            prefix = excerpt(clip, 0, size)
            if prefix.info.label == clip.info.label:
                return prefix
        return random_crop(clip, size, rng)


@dataclass(frozen=True)
class RandomNoise:
    """Adds noise between white and pink.

    Args:
        probability: The share of clips that are changed.
        snr: The range of the signal-to-noise ratio, in dB.
    """

    probability: float = 0.3
    snr: tuple[float, float] = (20, 50)

    def __call__(self, clip: Clip, rng: np.random.Generator) -> Clip:
        if rng.random() >= self.probability:
            return clip
        snr, colour = rng.uniform(*self.snr), rng.random()
        return clip.with_audio(add_noise(clip.audio, clip.sample_rate, snr, rng, colour))
