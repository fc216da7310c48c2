"""Changes to a clip that must mind its label. Each gives None for a clip that it cannot serve."""

from collections import defaultdict
from dataclasses import replace
from threading import Lock

import numpy as np
import torch
from numpy.random import Generator

from earmark_audio import effects
from earmark_audio.decode import resample
from earmark_audio.splice import cut, speech_starts, splice
from earmark_core.clip import Clip
from earmark_core.labels import Label
from earmark_core.units import Samples, Seconds, to_samples
from earmark_data.dataset import Dataset
from earmark_models.tts.interfaces import Vocoder

_TRIES = 8


def excerpt(clip: Clip, start: Samples, stop: Samples) -> Clip | None:
    """None if that leaves a partial fake with nothing fake in it."""
    begin, end, spans = start / clip.sample_rate, stop / clip.sample_rate, clip.info.spans
    if spans and not any(span.start < end and span.end > begin for span in spans):
        return None
    return Clip(replace(clip.info, spans=None, edits=()), clip.audio[start:stop], clip.sample_rate)


def trimmed(clip: Clip, rng: Generator) -> Clip | None:
    return excerpt(clip, *effects.speech_bounds(clip.audio, clip.sample_rate))


def first(
    clip: Clip, rng: Generator, seconds: Seconds, of_speech: bool = False, fill: Seconds = 0
) -> Clip | None:
    """Zeros follow, up to the time `fill`."""
    rate = clip.sample_rate
    start = effects.speech_bounds(clip.audio, rate)[0] if of_speech else 0
    part = excerpt(clip, start, start + to_samples(seconds, rate))
    if part is None or not fill:
        return part
    return part.with_audio(np.pad(part.audio, (0, max(int(fill * rate) + 2 - len(part.audio), 0))))


def levelled(clip: Clip, rng: Generator, level: float) -> Clip:
    power = float(np.mean(np.square(clip.audio), dtype=np.float64))
    return clip.with_audio(effects.gain(clip.audio, level - 10 * np.log10(power + 1e-12)))


class Donors:
    """Gives a genuine host a stretch of another clip of its speaker, within its first `reach`."""

    def __init__(self, dataset: Dataset, reach: Seconds) -> None:
        self.dataset, self.reach = dataset, reach
        self.pools: dict[tuple[str | None, str], list[int]] = defaultdict(list)
        for position, (speaker, label) in enumerate(dataset.index["speaker", "label"].iter_rows()):
            # A fake in another voice could be caught by the change of voice alone.
            if speaker is not None or label == Label.BONAFIDE:
                self.pools[speaker, label].append(position)

    def lacking(self, label: Label) -> str | None:
        """Why no host can get an insert of this class."""
        hosts = [speaker for speaker, own in self.pools if own == Label.BONAFIDE]
        fewest = 2 if label == Label.BONAFIDE else 1
        if any(len(self.pools.get((speaker, label), ())) >= fewest for speaker in hosts):
            return None
        if label == Label.BONAFIDE:
            return "no speaker has two genuine clips"
        return "no genuine clip has spoofs of the same speaker to take an insert from"

    def spliced(
        self, host: Clip, rng: Generator, label: Label, seconds: Seconds, fade: Seconds
    ) -> Clip | None:
        rate, pool = host.sample_rate, self.pools.get((host.info.speaker, label), [])
        size = to_samples(seconds, rate)
        places = speech_starts(host.with_audio(host.audio[: to_samples(self.reach, rate)]), size)
        for position in rng.choice(pool, min(len(pool), _TRIES), replace=False).tolist():
            if len(places) and self.dataset.index["id"][position] != host.info.id:
                donor = self.dataset.clip(position, rate)
                if len(starts := speech_starts(donor, size, donor.info.spans or None)):
                    source, place = int(rng.choice(starts)), int(rng.choice(places))
                    return splice(host, cut(donor, source, host, place, size), fade)
        return None


class Reconstruction:
    def __init__(self, vocoder: Vocoder) -> None:
        self.vocoder, self._turn = vocoder.eval(), Lock()

    def __call__(self, clip: Clip, rng: Generator) -> Clip:
        rate = self.vocoder.sample_rate
        audio = torch.tensor(resample(clip.audio, clip.sample_rate, rate))
        with self._turn, torch.inference_mode():  # torch spreads one clip over the cores
            rebuilt = self.vocoder.reconstruct(audio).float().cpu().numpy()
        return clip.with_audio(resample(rebuilt, rate, clip.sample_rate).clip(-1, 1))
