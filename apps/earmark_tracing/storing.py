"""Generated audio as a dataset, in which both classes have one rate and are 16-bit FLAC."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from earmark_audio.decode import SAMPLE_RATES, resample
from earmark_audio.encode import encode
from earmark_audio.pcm import to_pcm
from earmark_core.clip import ClipInfo
from earmark_core.errors import EarmarkError
from earmark_core.files import check_new_folder, digest
from earmark_core.labels import Label
from earmark_core.units import Waveform
from earmark_data.corpora.reader import WHOLE_CLIP, Entry
from earmark_data.dataset import Dataset, is_dataset
from earmark_data.parts import Advance, Ranks, WorkPart, in_parts
from earmark_data.prepare import write_datasets
from earmark_tracing.makers import Maker
from earmark_tracing.plan import Plan, Segment

DETECTOR_RATE = 16_000
TURNED_DOWN = "turned_down"  # an extra column: the decibels that kept a clip from clipping
_KEY = "made_from"
_SCALE = 32768
_SEGMENTS_IN_A_PART = 8

Rendered = Callable[[], Iterator[tuple[Segment, list[Waveform]]]]
Together = list[tuple[ClipInfo, Waveform]]  # clips that are turned down alike


@dataclass(frozen=True)
class Job:
    """`render` is the slow step. `finish` may go through all of its results more than once."""

    plan: Plan
    key: str
    rate: int
    render: Callable[[Segment], list[Waveform]]
    finish: Callable[[Rendered], Iterable[Together]]

    def run(self, out: Path, ranks: Ranks) -> Dataset:
        """Make the dataset, go on with it, or find it finished."""
        if ranks.gather(is_dataset(out))[0]:
            if Dataset(out).info(0).extra.get(_KEY) != self.key:
                raise EarmarkError(
                    f"{out} was made from other clips, models or settings; choose another --out"
                )
            return Dataset(out)
        check_new_folder(out)
        every, size = self.plan.segments, _SEGMENTS_IN_A_PART
        batches = [every[start : start + size] for start in range(0, len(every), size)]

        def make(number: int, path: Path, advance: Advance) -> None:
            results = []
            for segment in batches[number]:
                results.append([torch.tensor(audio) for audio in self.render(segment)])
                advance(1)
            torch.save(results, path)

        def rendered() -> Iterator[tuple[Segment, list[Waveform]]]:
            for batch, path in zip(batches, paths, strict=True):
                for segment, own in zip(batch, torch.load(path, weights_only=True), strict=True):
                    yield segment, [audio.numpy() for audio in own]

        work = out.resolve().with_name(f"{out.resolve().name}.parts")
        parts = [WorkPart(self.key, len(batch)) for batch in batches]
        with in_parts(work, parts, make, f"Generating {out.name}", ranks) as paths:
            if ranks.rank == 0:
                with TemporaryDirectory(".partial", ".", work) as scratch:
                    entries = list(self._files(self.finish(rendered), Path(scratch)))
                    write_datasets(entries, out, workers=1)
        return Dataset(out)

    def _files(self, groups: Iterable[Together], folder: Path) -> Iterator[Entry]:
        for number, clips in enumerate(groups):
            peak = max(max(own.max() / (1 - 1 / _SCALE), -own.min(), 1) for _, own in clips)
            about = {_KEY: self.key, TURNED_DOWN: f"{20 * np.log10(peak):.2f}"}
            for place, (info, audio) in enumerate(clips):
                integers = to_pcm(audio / peak)
                path = folder / f"{number}-{place}.flac"
                path.write_bytes(encode(integers, self.rate, "flac", "flac"))
                yield Entry(path, replace(info, extra={**info.extra, **about}))


def describe(segment: Segment, name: str, attack: str | None = None, **extra: str) -> ClipInfo:
    """The segment's clip in the condition or role `name`. One with an attack is a spoof."""
    label, spans = (Label.SPOOF, WHOLE_CLIP) if attack else (Label.BONAFIDE, ())
    about = (segment.speaker, attack, segment.text, segment.id, name)
    return ClipInfo(f"{name}/{segment.id}", label, spans, (), *about, extra)


def generate(
    maker: Maker, plan: Plan, segment: Segment, seed: int | None, rates: Iterable[int]
) -> list[Waveform]:
    """Each utterance made apart, and then resampled to each of the rates in turn."""
    prompt = None if segment.prompt is None else plan.source.clip(segment.prompt)
    made = []
    for target in plan.source.clips(segment.utterances):
        try:
            audio, rate = maker.make(target, prompt, seed)
            if audio.ndim != 1 or len(audio) < 0.01 * rate or not np.isfinite(audio).all():
                raise EarmarkError(f"the result {audio.shape} is not 10 ms of finite mono audio")
        except EarmarkError as error:
            raise EarmarkError(f"{maker.name}, for the clip {target.info.id}: {error}") from None
        made.append(through(audio, rate, rates))
    return made


def through(audio: Waveform, rate: int, rates: Iterable[int]) -> Waveform:
    for following in rates:
        audio, rate = resample(audio, rate, following), following
    return audio


def check_bandwidth(rate: int, name: object, lowest: int) -> None:
    if rate not in SAMPLE_RATES:
        raise EarmarkError(f"{rate} Hz is no sample rate")
    if lowest < rate:
        raise EarmarkError(
            f"{name} has audio at {lowest} Hz, so at {rate} Hz its bandwidth could tell the "
            f"classes apart; pass --rate {lowest}"
        )


def decibels(audio: Waveform) -> float:
    """The RMS level against full scale. Digital silence has the level of 16-bit rounding."""
    return 10 * float(np.log10(max(np.square(audio, dtype=np.float64).mean(), _SCALE**-2 / 12)))


def amplify(audio: Waveform, gain: float, name: str) -> Waveform:
    """A gain in dB. Dither comes first, or 16-bit input would leave gaps among the values."""
    dither = np.random.default_rng(int(digest(name), 16)).uniform(-0.5, 0.5, len(audio)) / _SCALE
    return ((audio + dither) * 10 ** (gain / 20)).astype(np.float32)
