"""Making the dataset of each condition."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from earmark_core.files import digest, write_text
from earmark_core.units import Waveform
from earmark_data.dataset import Dataset
from earmark_data.parts import ALONE, Ranks
from earmark_studies.recipes import check_seeds
from earmark_studies.workspace import Workspace, file_name
from earmark_tracing.conditions import GENUINE, PROMPTS, Conditions, Runs, dataset_name
from earmark_tracing.makers import Maker
from earmark_tracing.plan import Plan, Segment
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
)
from earmark_tracing.systems import Systems

SEEDS = (1234, 42, 913)
_LENGTHS = "lengths"  # an extra column: the samples of each joined utterance

Place = Callable[[str, str], Path]  # from a dataset's name and key


@dataclass(frozen=True)
class Generation:
    """Makes each dataset once, where `place` says."""

    plan: Plan
    place: Place
    seeds: Sequence[int] = SEEDS
    rate: int = DETECTOR_RATE
    ranks: Ranks = ALONE

    def __post_init__(self) -> None:
        check_seeds(tuple(self.seeds))
        check_bandwidth(self.rate, self.plan.source.path, min(self.plan.utterances["sample_rate"]))

    def check(self, systems: Systems) -> None:
        """Refuse now what would otherwise fail after hours."""
        for maker in systems.by_condition().values():
            for seed in maker.runs(self.seeds):
                maker.key(self.plan, seed)
                check_bandwidth(self.rate, maker.name, maker.rate(self.plan, seed))

    def all(self, systems: Systems) -> Conditions:
        self.check(systems)
        genuine, prompts = self.genuine(), self.prompts()
        made = {name: self.condition(name, own) for name, own in systems.by_condition().items()}
        if "T" in made and systems.tuned:
            base, tuned = made["T"], made[systems.tuned_name]
            made["TG"] = {
                seed: self._matched(
                    base.get(seed) or base[None], tuned.get(seed) or tuned[None], seed
                )
                for seed in (base if None in tuned else tuned)
            }
        return Conditions(genuine, prompts, made)

    def genuine(self) -> Dataset:
        return self._dataset(GENUINE, None, "", lambda own: self._source(own.utterances))

    def prompts(self) -> Dataset | None:
        if self.plan.segments[0].prompt is None:
            return None
        return self._dataset(PROMPTS, None, "", lambda own: self._source([own.prompt or 0]))

    def condition(self, name: str, maker: Maker) -> Runs:
        def run(seed: int | None) -> Dataset:
            def render(segment: Segment) -> list[Waveform]:
                return generate(maker, self.plan, segment, seed, [self.rate])

            return self._dataset(name, seed, maker.key(self.plan, seed), render)

        return {seed: run(seed) for seed in maker.runs(self.seeds)}

    def write_requests(self, path: Path) -> None:
        """What a program outside Earmark needs to fill a folder with generated audio."""
        index, lines = self.plan.source.index, []
        for segment in self.plan.segments:
            prompt = {} if segment.prompt is None else index.row(segment.prompt, named=True)
            for name, text in index[list(segment.utterances), ["id", "text"]].rows():
                about = {"prompt": prompt.get("id"), "prompt_text": prompt.get("text")}
                lines.append(json.dumps({"id": name, "text": text, **about}) + "\n")
        write_text(path, "".join(lines))

    def _source(self, positions: Sequence[int]) -> list[Waveform]:
        return [clip.audio for clip in self.plan.source.clips(positions, self.rate)]

    def _matched(self, base: Dataset, tuned: Dataset, seed: int | None) -> Dataset:
        """TG: each utterance of T at the RMS of its counterpart in FT."""
        places = {own.id: number for number, own in enumerate(self.plan.segments)}

        def render(segment: Segment) -> list[Waveform]:
            both = (_utterances(own, places[segment.id]) for own in (base, tuned))
            return [
                amplify(own, decibels(model) - decibels(own), segment.id)
                for own, model in zip(*both, strict=True)
            ]

        return self._dataset("TG", seed, digest(base.fingerprint, tuned.fingerprint), render)

    def _dataset(
        self, name: str, seed: int | None, key: str, render: Callable[[Segment], list[Waveform]]
    ) -> Dataset:
        attack = None if name in (GENUINE, PROMPTS) else name
        full = dataset_name(name, seed)

        def finish(rendered: Rendered) -> Iterator[Together]:
            for segment, parts in rendered():
                about = {_LENGTHS: " ".join(str(len(own)) for own in parts)}
                if name == PROMPTS:
                    segment = self._as_prompt(segment)
                yield [(describe(segment, full, attack, **about), np.concatenate(parts))]

        job = Job(self.plan, digest(self.plan.key, full, key, self.rate), self.rate, render, finish)
        return job.run(self.place(full, job.key), self.ranks)

    def _as_prompt(self, segment: Segment) -> Segment:
        text = self.plan.source.index["text"][segment.prompt or 0]
        return replace(segment, text=text)


def in_workspace(workspace: Workspace, folder: str) -> Place:
    return lambda name, key: workspace.place(f"data/{file_name(folder)}/{name}", {"key": key})


def _utterances(dataset: Dataset, position: int) -> list[Waveform]:
    clip = dataset.clip(position)
    lengths = [int(length) for length in str(clip.info.extra[_LENGTHS]).split()]
    return np.split(clip.audio, np.cumsum(lengths[:-1], dtype=int))
