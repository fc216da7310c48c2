"""Data for adapting a detector: genuine clips, each grouped with what was generated from it."""

import logging
from collections.abc import Iterator
from math import isfinite
from statistics import fmean
from typing import Literal

from earmark_core.errors import EarmarkError
from earmark_core.files import digest
from earmark_core.units import Waveform
from earmark_data.dataset import Dataset
from earmark_tracing.makers import Maker
from earmark_tracing.plan import Segment, plan_pairs
from earmark_tracing.selection import Selection
from earmark_tracing.storing import (
    DETECTOR_RATE,
    Job,
    Rendered,
    Together,
    amplify,
    check_bandwidth,
    decibels,
    describe,
    generate,
    through,
)

log = logging.getLogger(__name__)

Level = float | Literal["match"] | None
GAIN, LEVEL_GAP = "level_correction", "level_gap"  # extra columns, in dB


def pairs_job(
    source: Dataset,
    maker: Maker,
    selection: Selection,
    round_trip: int | None = None,
    level: Level = None,
    seed: int = 1234,
    rate: int = DETECTOR_RATE,
) -> Job:
    """A genuine clip is the prompt and the text of its counterpart.

    Both pass through the rate `round_trip`, so that the resampler marks neither class alone. By
    default that is 1.5 times `rate` if any audio needs resampling; 0 means never. `level` is one
    gain in dB for all genuine clips, and `match` is the one that equals the classes' mean levels.
    """
    if level not in (None, "match") and (isinstance(level, str) or not isfinite(level or 0)):
        raise EarmarkError(f"the level must be match or a number of dB, not {level}")
    plan = plan_pairs(source, selection, maker.needs(source.index["id"].to_list()))
    (run,) = maker.runs([seed])
    key, own_rate = maker.key(plan, run), maker.rate(plan, run)
    source_rates = set(plan.utterances["sample_rate"])
    check_bandwidth(rate, source.path, min(source_rates))
    check_bandwidth(rate, maker.name, own_rate)
    if round_trip is None and {own_rate, *source_rates} != {rate}:
        round_trip = rate * 3 // 2
    if round_trip and not rate <= round_trip <= 192_000:
        raise EarmarkError(f"the round trip must be at {rate} to 192000 Hz, not {round_trip}")
    rates = [round_trip, rate] if round_trip else [rate]

    def render(segment: Segment) -> list[Waveform]:
        clip = source.clip(segment.utterances[0])
        genuine = through(clip.audio, clip.sample_rate, rates)
        return [genuine, *generate(maker, plan, segment, run, rates)]

    def finish(rendered: Rendered) -> Iterator[Together]:
        gap = fmean(decibels(fake) - decibels(real) for _, (real, fake) in rendered())
        gain = gap if level == "match" else float(level or 0)
        log.info("generated clips are %+.2f dB from genuine ones, which get %+.2f dB", gap, gain)
        about = {GAIN: f"{gain:.2f}", LEVEL_GAP: f"{gap:.2f}"}
        for segment, (real, fake) in rendered():
            if gain:
                real, fake = amplify(real, gain, segment.id), amplify(fake, 0, segment.id)
            yield [
                (describe(segment, "genuine", None, **about), real),
                (describe(segment, "generated", maker.name, **about), fake),
            ]

    return Job(plan, digest(plan.key, key, rates, level), rate, render, finish)
